import os
import subprocess
import sys

import pytest

KERNEL_SOURCE = """
from foretrace.runtime.jit import compile_kernel
from sample.constants.factors import FACTOR
from sample.kernels.types import {class_name}

@compile_kernel
def scale_value(arguments):
    return arguments.value * FACTOR

print(scale_value({class_name}(10)), sum(scale_value.stats.cache_hits.values()))
"""


def write_package(directory, factor=2, class_name="Arguments"):
    sources = {
        "constants/factors.py": f"FACTOR = {factor}\n",
        "kernels/types.py": f"from typing import NamedTuple\nclass {class_name}(NamedTuple):\n    value: int\n",
        "kernels/scaling.py": KERNEL_SOURCE.format(class_name=class_name),
    }
    for name, source in sources.items():
        (directory / "sample" / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / "sample" / name).write_text(source)


def run_kernel(directory):
    """Return the kernel's result and its cache hit count."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", "import sample.kernels.scaling"]
    return tuple(map(int, subprocess.check_output(command, cwd=directory, env=environment).split()))


@pytest.fixture
def package_directory(tmp_path):
    write_package(tmp_path)
    assert run_kernel(tmp_path) == (20, 0)
    return tmp_path


def test_kernel_cache_misses_after_constant_changes_in_another_package(package_directory):
    write_package(package_directory, factor=3)
    assert run_kernel(package_directory) == (30, 0)
    assert len(list(package_directory.rglob("*.nbi"))) == 1


def test_kernel_cache_ignores_index_that_names_renamed_class(package_directory):
    write_package(package_directory, class_name="Parameters")
    assert run_kernel(package_directory) == (20, 0)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_kernel_cache_replaces_empty_file(package_directory, pattern):
    (path,) = package_directory.rglob(pattern)
    path.write_bytes(b"")
    assert [run_kernel(package_directory), run_kernel(package_directory)] == [(20, 0), (20, 1)]
