"""The directory for reproducible files: compiled kernels and training checkpoints."""

import contextlib
import os
import stat
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return the user's cache directory or, if that is not writable, a private one in the temporary directory."""
    with contextlib.suppress(OSError, RuntimeError):
        directory = user_cache_path("foretrace")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    if sys.platform == "win32":  # the temporary directory is already private to the user
        return Path(tempfile.gettempdir(), "foretrace")
    directory = Path(tempfile.gettempdir(), f"foretrace-{os.geteuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    # Cached files are loaded as code, and another user could have created this path first.
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(
            f"Cache directory {directory} must be a directory that the current user owns, with mode 0700."
        )
    return directory
