"""Provokes write failures with RLIMIT_FSIZE."""

import contextlib
import errno
import os
import sys
from unittest import mock

import psutil
import pytest

FILE_TOO_LARGE = os.strerror(errno.EFBIG)
requires_file_size_limit = pytest.mark.skipif(sys.platform != "linux", reason="requires prlimit")


@contextlib.contextmanager
def limit_file_size(max_bytes, process=None):
    """Python ignores SIGXFSZ, so a write beyond `max_bytes` fails with EFBIG.

    Under the limit, Python 3.11 can cache a truncated .pyc file that breaks later imports. This function disables the
    cache in this process. Start any other `process` with PYTHONDONTWRITEBYTECODE=1.
    """
    process = process or psutil.Process()
    previous_limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        with (
            mock.patch.object(sys, "dont_write_bytecode", True),
            mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
        ):
            yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, previous_limits)
