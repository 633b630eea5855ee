import subprocess

from tests.support.servers import FORETRACE_EXECUTABLE


def test_serve_fails_when_cuda_is_unavailable(trained_store_directory):
    environment = {"CUDA_VISIBLE_DEVICES": "", "PATH": ""}
    result = subprocess.run(
        [FORETRACE_EXECUTABLE, "serve", "--store", trained_store_directory, "--device", "cuda"],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode
    assert "CUDA" in result.stderr
