"""Side effects of installing, importing and running Foretrace."""

import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.samples import REPOSITORY_ROOT


@pytest.mark.parametrize("module", ["foretrace.service.app", "foretrace.conformance.variants"])
def test_import_disables_telemetry_and_writes_no_files(module, tmp_path):
    code = f"import {module}, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "1"
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_onnxruntime_is_imported_only_by_wrapper_that_disables_telemetry():
    sources = [
        path
        for root in ("models", "training", "service", "benchmarks")
        for path in (REPOSITORY_ROOT / root).rglob("*.py")
    ]
    importing_files = [path.name for path in sources if re.search(r"(import|from) onnxruntime", path.read_text())]
    assert importing_files == ["onnx_runtime.py"]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_cuda_extra_installs_one_onnxruntime_build(machine):
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["cuda"])
    marker_environment = {"sys_platform": "linux", "platform_machine": machine}
    active_requirements = [
        requirement
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate(marker_environment)
    ]
    assert len({requirement.name for requirement in active_requirements if "onnx" in requirement.name}) == 1
