"""The worker process, started directly and through a launcher as in a Windows virtual environment."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

from foretrace.core.errors import LimitError
from foretrace.runtime.worker import SubprocessWorker
from tests.support.servers import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires /bin/sh and /proc")


@pytest.fixture
def launcher(tmp_path):
    path = tmp_path / "python"
    path.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    path.chmod(0o755)
    return str(path)


def has_exited(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_worker_limits_memory_of_interpreter_behind_launcher(launcher, monkeypatch):
    monkeypatch.setattr(sys, "executable", launcher)
    with contextlib.closing(SubprocessWorker(timeout_seconds=60, memory_limit_megabytes=200)) as worker:
        interpreter = psutil.Process(worker.run_job(os.getpid))
        assert interpreter.ppid() != os.getpid()
        with pytest.raises(LimitError, match="200 MB"):
            worker.run_job(exec, "import time; data = b'x' * 300_000_000; time.sleep(5)")
        wait_until(lambda: has_exited(interpreter), 10)
        assert worker.run_job(os.getpid) != interpreter.pid


def test_worker_timeout_kills_interpreter_behind_launcher(launcher, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", launcher)
    with contextlib.closing(SubprocessWorker()) as worker:
        interpreter = psutil.Process(worker.run_job(os.getpid))
        worker.timeout_seconds = 0.2
        with pytest.raises(LimitError, match=r"0\.2 seconds"):
            worker.run_job(exec, f"import time; time.sleep(5); open({str(tmp_path / 'completed')!r}, 'w')")
        wait_until(lambda: has_exited(interpreter), 10)
    assert not (tmp_path / "completed").exists()


def test_worker_does_not_read_stdin_during_job():
    """A byte written to stdin during a job stays in the pipe, since no thread has a read pending."""
    job = (
        "import os, select, time\n"
        "os.write(os.open('/proc/self/fd/0', os.O_WRONLY), b'(')\n"
        "time.sleep(0.5)\n"
        "assert select.select([0], [], [], 0)[0] and os.read(0, 1) == b'('"
    )
    with contextlib.closing(SubprocessWorker()) as worker:
        assert worker.run_job(exec, job) is None


def test_worker_behind_launcher_exits_when_parent_is_killed(launcher, tmp_path):
    pid_file = tmp_path / "pid"
    job = f"import os, pathlib, time; pathlib.Path({str(pid_file)!r}).write_text(str(os.getpid())); time.sleep(100)"
    script = f"import sys; from foretrace.runtime.worker import SubprocessWorker; sys.executable = {launcher!r}; "
    with subprocess.Popen([sys.executable, "-c", f"{script}SubprocessWorker().run_job(exec, {job!r})"]) as parent:
        try:
            interpreter = psutil.Process(int(wait_until(lambda: pid_file.exists() and pid_file.read_text())))
        finally:
            parent.kill()
        wait_until(lambda: has_exited(interpreter), 10)  # while the parent is still an unreaped zombie
