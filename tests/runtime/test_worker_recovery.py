import contextlib
import os
import time

import pytest

from foretrace.core.errors import LimitError
from foretrace.runtime.worker import SubprocessWorker, WorkerError


def test_worker_recovers_from_timeout_memory_limit_and_crash():
    with contextlib.closing(SubprocessWorker(timeout_seconds=1, memory_limit_megabytes=200)) as worker:
        with pytest.raises(LimitError, match="1 seconds"):
            worker.run_job(time.sleep, 60)
        worker.timeout_seconds = 60
        with pytest.raises(LimitError, match="200 MB"):
            worker.run_job(exec, "import time; data = b'x' * 300_000_000; time.sleep(50)")
        with pytest.raises(WorkerError):
            worker.run_job(os._exit, 1)
        assert worker.run_job(os.getpid) != os.getpid()
