"""Helpers that run `foretrace` commands and start servers on loopback."""

import contextlib
import io
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import httpx
import psutil
import pytest

from foretrace.cli.main import main

FORETRACE_EXECUTABLE = str(Path(sys.executable).with_name("foretrace"))


def run_command(*arguments, exit_code=0, cwd="."):
    """Run a command in this process, which saves seconds of imports, and assert its exit code."""
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        mock.patch.object(sys, "argv", ["foretrace", *map(str, arguments)]),
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    assert exit_info.value.code == exit_code, stdout.getvalue() + stderr.getvalue()
    return subprocess.CompletedProcess(arguments, exit_code, stdout.getvalue(), stderr.getvalue())


def run_subprocess(*arguments, exit_code=0):
    """Run the installed command in a subprocess, and assert its exit code."""
    result = subprocess.run([FORETRACE_EXECUTABLE, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result


def measure_command(*arguments):
    """Return the wall time in seconds and the peak RSS in megabytes of a command."""
    # A child inherits its parent's peak RSS, so measure from a small intermediate process.
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    script += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", script, FORETRACE_EXECUTABLE, *map(str, arguments)], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - start, float(result.stdout)


def find_free_port():
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` until it returns a truthy value, and return that value. Connection errors are retried."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        with contextlib.suppress(httpx.TransportError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"The condition was not met within timeout_seconds={timeout_seconds}."
        time.sleep(0.05)


@dataclass
class ServerProcess:
    process: subprocess.Popen
    client: httpx.Client
    port: int
    output: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@contextlib.contextmanager
def start_server(command, port, ready_path="/health/ready", environment=None, cwd=None):
    """Run `command` for the duration of the block, which starts once GET `ready_path` succeeds."""
    with (
        tempfile.NamedTemporaryFile() as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        environment = os.environ | (environment or {})
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment, cwd=cwd)

        def is_ready():
            assert process.poll() is None, Path(output.name).read_text()
            return client.get(ready_path).is_success

        try:
            wait_until(is_ready, 400)
            yield ServerProcess(process, client, port, Path(output.name))
        finally:
            descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.terminate()
            process.wait(90)
            for descendant in descendants:  # some servers leave their workers running
                with contextlib.suppress(psutil.NoSuchProcess):
                    descendant.kill()


def start_service(store, *options, ready_path="/health/ready", command_prefix=(), **settings):
    """Run `foretrace serve`. Each keyword in `settings` sets a variable: `poll_seconds` is FORETRACE_POLL_SECONDS."""
    port = find_free_port()
    environment = {f"FORETRACE_{name.upper()}": str(value) for name, value in settings.items()}
    return start_server(
        [*command_prefix, FORETRACE_EXECUTABLE, "serve", "--store", store, "--port", port, *options],
        port,
        ready_path,
        environment,
    )
