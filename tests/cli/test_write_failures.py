"""Write failures, caused by RLIMIT_FSIZE or /dev/full."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from foretrace.demo import simulation
from tests.support.file_size_limit import FILE_TOO_LARGE, limit_file_size
from tests.support.servers import FORETRACE_EXECUTABLE, run_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires prlimit and /dev/full")


@pytest.fixture
def conform_arguments(tmp_path, claims_csv):
    (tmp_path / "net.pnml").write_bytes(simulation.build_pnml("bad"))
    return ["conform", tmp_path / "net.pnml", claims_csv]


@pytest.mark.parametrize(("option", "name"), [("--report", "r.html"), ("--out", "t.csv"), ("--out", "t.parquet")])
def test_conform_keeps_previous_output_and_reports_cause(conform_arguments, tmp_path, option, name):
    path = tmp_path / "output" / name
    path.parent.mkdir()
    # Load Graphviz first, because its in-memory file also counts against RLIMIT_FSIZE.
    run_command(*conform_arguments, option, path)
    path.write_text("previous")
    with limit_file_size(500):
        result = run_command(*conform_arguments, option, path, exit_code=1)
    assert result.stderr == f"foretrace: {path}: {FILE_TOO_LARGE}.\n"
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "previous"


def test_conform_reports_missing_output_directory(conform_arguments, tmp_path):
    path = tmp_path / "missing" / "t.csv"
    assert f"{path}: No such file or directory" in run_command(*conform_arguments, "--out", path, exit_code=2).stderr


def test_inspect_reports_full_stdout(claims_csv):
    with Path("/dev/full").open("w") as stdout:
        result = subprocess.run(
            [FORETRACE_EXECUTABLE, "inspect", claims_csv, "--json"],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": ""},
        )
    assert (result.returncode, result.stderr) == (1, "foretrace: standard output: No space left on device.\n")


def test_demo_keeps_previous_log(tmp_path):
    path = tmp_path / "claims.csv"
    path.write_text("previous")
    with limit_file_size(500):
        result = run_command("demo", "--folder", tmp_path, exit_code=1)
    assert (path.read_text(), result.stderr) == ("previous", f"foretrace: {path}: {FILE_TOO_LARGE}.\n")
