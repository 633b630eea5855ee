"""A subprocess that runs jobs with a timeout and a memory limit, isolating the caller from their failures."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import psutil

from foretrace.core.errors import InputError, LimitError, SetupError
from foretrace.core.limits import DEFAULT_AUDIT_MEMORY_MEGABYTES, DEFAULT_AUDIT_TIMEOUT_SECONDS, MIB

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PARENT_POLL_SECONDS = 0.2


class WorkerError(RuntimeError):
    """The worker process exited, or the job raised an exception that invalid input does not explain."""


class SubprocessWorker:
    """Runs one job at a time. The process is reused between jobs, and restarted if it has exited."""

    def __init__(
        self,
        timeout_seconds: float = DEFAULT_AUDIT_TIMEOUT_SECONDS,
        memory_limit_megabytes: int = DEFAULT_AUDIT_MEMORY_MEGABYTES,
        niceness: int = 0,
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self.memory_limit_megabytes = memory_limit_megabytes
        self.niceness = niceness
        self._process: subprocess.Popen[bytes] | None = None
        # In a Windows virtual environment, `_process` is a launcher and the interpreter is its child.
        self._interpreter: psutil.Process | None = None
        self._lock = threading.Lock()

    def run_job(self, job: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Return `job(*args, **kwargs)`, computed in the subprocess. `job` must be a module-level function.

        Pickles are exchanged only between this process and its child. Raises `LimitError` if the job exceeds
        `timeout_seconds` or `memory_limit_megabytes`, and `WorkerError` if the subprocess exits.
        """
        return self.run_cancellable_job(threading.Event(), partial(job, *args, **kwargs))

    def run_cancellable_job(self, cancel_event: threading.Event, job: Callable[[], Result]) -> Result:
        """Like `run_job`, but kill the subprocess and raise `LimitError` as soon as `cancel_event` is set."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                command = [sys.executable, "-P", "-m", __name__, str(self.niceness), str(os.getpid())]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            process, done_event, kill_reasons = self._process, threading.Event(), list[str]()
            assert process.stdin
            assert process.stdout
            monitor_thread = threading.Thread(
                target=self._monitor_job, args=(process, done_event, cancel_event, kill_reasons), daemon=True
            )
            monitor_thread.start()
            try:
                if self._interpreter is None:
                    self._interpreter = psutil.Process(pickle.load(process.stdout))
                pickle.dump(job, process.stdin)
                process.stdin.flush()
                result: Result | Exception = pickle.load(process.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError, psutil.NoSuchProcess):
                self.close()
                if kill_reasons:
                    raise LimitError(kill_reasons[0]) from None
                raise WorkerError(
                    "The worker process died before it finished. Nothing was stored; try again."
                ) from None
            finally:
                done_event.set()
                monitor_thread.join()
        if isinstance(result, Exception):
            raise result
        return result

    def _monitor_job(
        self,
        process: "subprocess.Popen[bytes]",
        done_event: threading.Event,
        cancel_event: threading.Event,
        kill_reasons: list[str],
    ) -> None:
        """Poll until `done_event`. On cancellation or an exceeded limit, record the reason and kill `process`."""
        deadline = time.monotonic() + self.timeout_seconds
        with contextlib.suppress(psutil.Error):
            while not kill_reasons and not done_event.wait(0.05):
                if cancel_event.is_set():
                    kill_reasons.append("the job was cancelled by its caller.")
                elif time.monotonic() > deadline:
                    kill_reasons.append(
                        f"the job exceeded its timeout of {self.timeout_seconds:g} seconds. Use a smaller net or log, "
                        "or increase --seconds (in the service: FORETRACE_AUDIT_SECONDS)."
                    )
                elif self._is_over_memory_limit():
                    kill_reasons.append(
                        f"the job exceeded its memory limit of {self.memory_limit_megabytes} MB. Use a smaller net or "
                        "log or, in the service, increase FORETRACE_AUDIT_MEGABYTES."
                    )
            if kill_reasons:
                self._kill_processes(process)
                process.wait()

    def _is_over_memory_limit(self) -> bool:
        interpreter = self._interpreter
        return interpreter is not None and interpreter.memory_info().rss > self.memory_limit_megabytes * MIB

    def close(self) -> None:
        """Kill the subprocess, if there is one. The next job starts a new one."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                self._kill_processes(process)
        self._interpreter = None

    def _kill_processes(self, process: "subprocess.Popen[bytes]") -> None:
        """Kill `process`, its descendants and the interpreter, which is no descendant once its launcher has exited."""
        targets = [interpreter] if (interpreter := self._interpreter) else []
        if process.poll() is None:  # a reaped PID may already belong to another process
            with contextlib.suppress(psutil.NoSuchProcess):
                targets += psutil.Process(process.pid).children(recursive=True)
        for target in targets:
            with contextlib.suppress(psutil.NoSuchProcess):
                target.kill()
        process.kill()


def _serve_jobs(niceness: int, parent_pid: int) -> None:
    """Write this process's PID to stdout, then one pickled result for each pickled job on stdin.

    Only the main thread reads stdin, between jobs. On Windows, a pending read on that pipe deadlocks the import of
    an extension module that inspects the standard handles, such as `scipy.linalg` (numpy/numpy#24290).
    """
    result_pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # library output must not corrupt the result stream
    for interrupt in (signal.SIGINT, signal.SIGTERM):  # a draining service kills this process after the job
        signal.signal(interrupt, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(niceness)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    response: object = os.getpid()
    while True:
        try:
            pickle.dump(response, result_pipe)
            result_pipe.flush()
            job = pickle.load(sys.stdin.buffer)
        except (EOFError, BrokenPipeError):  # the parent has exited
            os._exit(0)
        try:
            response = job()
        except (InputError, SetupError, OSError) as error:
            response = error
        del job  # an idle worker must not retain the job's input


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent has, even during a job, since only the parent enforces the timeout and memory limit."""
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    _serve_jobs(niceness=int(sys.argv[1]), parent_pid=int(sys.argv[2]))
