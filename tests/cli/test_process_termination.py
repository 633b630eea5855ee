"""No case data remains on disk after SIGTERM or SIGKILL."""

import signal
import subprocess
import sys

import pytest

from tests.support.servers import FORETRACE_EXECUTABLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires POSIX signals and /proc")


@pytest.mark.parametrize(("signal_number", "name"), [(signal.SIGTERM, "list.csv"), (signal.SIGKILL, "list.parquet")])
def test_predict_leaves_only_previous_output_when_terminated(
    trained_store_directory, claims_csv, tmp_path, signal_number, name
):
    path = tmp_path / name
    path.write_text("previous")
    model_options = ["--model", "claims", "--store", trained_store_directory]
    command = [FORETRACE_EXECUTABLE, "predict", claims_csv, *model_options, "--top-k", 50, "--out", path]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("cases"))  # scoring starts after the output is opened
        process.send_signal(signal_number)
    assert process.returncode == -signal_number
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "previous"


def test_command_runs_cleanup_on_sigterm(claims_csv):
    code = """
import signal, foretrace.cli.main, foretrace.cli.inspect

def raise_sigterm(text):
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        print("cleanup", flush=True)

foretrace.cli.inspect.print_message = raise_sigterm
foretrace.cli.main.main()
"""
    result = subprocess.run([sys.executable, "-c", code, "inspect", claims_csv], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (-signal.SIGTERM, "cleanup\n", "")
