import contextlib
import os

import pytest

from foretrace.runtime.worker import SubprocessWorker


def test_worker_propagates_os_error():
    with contextlib.closing(SubprocessWorker()) as worker, pytest.raises(FileNotFoundError):
        worker.run_job(os.stat, "/dev/missing")
