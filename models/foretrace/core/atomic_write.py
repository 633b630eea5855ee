"""Atomic file replacement: a path holds either its previous content or the complete new content."""

import contextlib
import errno
import io
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

ACL_ATTRIBUTE = "system.posix_acl_access"
COPY_BUFFER_BYTES = 1 << 20
DEFAULT_MODE = 0o666  # the kernel applies the umask or the directory's default ACL
PRIVATE_MODE = 0o600


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace the file at `path` with `content`, which may be a lazy iterable of blocks.

    The data goes to an unnamed file until it is complete, so neither an error nor SIGKILL leaves a partial file.
    An existing file keeps its permissions, and a symlink is followed. A device, a FIFO or a file descriptor path
    such as /dev/stdout cannot be replaced and is written directly.

    A write failure raises an `OSError` whose `filename` is `path`. An error raised by `content` propagates unchanged.
    """
    with contextlib.ExitStack() as stack:
        with attribute_os_errors(path):
            target = _resolve_target(path)
            file = stack.enter_context(_open_unnamed_file(target.parent) if target else io.FileIO(path, "w"))
        for block in [content] if isinstance(content, bytes) else content:
            with attribute_os_errors(path):
                _write_block(file, block)
        if target:
            with attribute_os_errors(path):
                _replace_target(file, target)


@contextlib.contextmanager
def attribute_os_errors(path: Path | str) -> Iterator[None]:
    """Re-raise an `OSError` with `path` as its `filename`. `errno`, and thus the subclass, is preserved."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _resolve_target(path: Path) -> Path | None:
    """Return the regular file to create or replace, or None if `path` must be written directly."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(path.stat().st_mode) or _is_descriptor_path(path):
            return None
        if not os.access(path, os.W_OK):  # a rename would bypass the file's write protection
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return path.resolve()


def _is_descriptor_path(path: Path) -> bool:
    """Whether `path` refers to an open file descriptor, as /dev/stdout does when it is redirected to a file."""
    directory = path.parent.resolve()
    if directory.match("/dev/fd") or directory.match("/proc/*/fd"):
        return True
    return path.is_symlink() and _is_descriptor_path(directory / path.readlink())


@contextlib.contextmanager
def _open_unnamed_file(directory: Path) -> Iterator[io.FileIO]:
    """Open a file on the file system of `directory` that the OS deletes when it is closed or the process dies."""
    with contextlib.ExitStack() as stack:
        descriptor = None
        if sys.platform == "linux":
            # `TemporaryFile` adds O_EXCL, which forbids linking. Some file systems, such as NFS, lack O_TMPFILE.
            with contextlib.suppress(OSError):
                descriptor = os.open(directory, os.O_TMPFILE | os.O_RDWR, DEFAULT_MODE)
        if descriptor is None:
            descriptor = os.dup(stack.enter_context(tempfile.TemporaryFile(dir=directory)).fileno())
        yield stack.enter_context(io.FileIO(descriptor, "r+"))


def _write_block(file: io.FileIO, block: bytes) -> None:
    """Retry short writes. `file` is unbuffered, so closing it after a failure cannot raise a second error."""
    remaining = memoryview(block)
    while remaining:
        remaining = remaining[file.write(remaining) :]


def _replace_target(file: io.FileIO, target: Path) -> None:
    """Give the complete `file` a temporary name, because a link cannot overwrite, and rename it to `target`."""
    temporary_path = target.with_name(f".foretrace-{secrets.token_hex(8)}")
    try:
        if not _try_link_file(file, temporary_path, target):
            _copy_file(file, temporary_path, target)
        temporary_path.replace(target)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def _try_link_file(file: io.FileIO, temporary_path: Path, target: Path) -> bool:
    """Link `file` at `temporary_path` with the permissions of `target`. Requires O_TMPFILE and a mounted /proc."""
    if sys.platform != "linux":
        return False
    _copy_permissions(target, file.fileno())
    os.fsync(file.fileno())
    try:
        # `src_dir_fd` is ignored for an absolute path, but selects linkat(2), which follows the /proc symlink.
        os.link(f"/proc/self/fd/{file.fileno()}", temporary_path, src_dir_fd=file.fileno())
    except OSError:
        return False
    return True


def _copy_file(file: io.FileIO, temporary_path: Path, target: Path) -> None:
    """Copy `file` to `temporary_path` with the permissions of `target`."""
    mode = PRIVATE_MODE if target.exists() else DEFAULT_MODE
    with io.FileIO(temporary_path, "x", opener=partial(os.open, mode=mode)) as copy:
        file.seek(0)
        while block := file.read(COPY_BUFFER_BYTES):
            _write_block(copy, block)
        _copy_permissions(target, copy.fileno())
        os.fsync(copy.fileno())


def _copy_permissions(source: Path, descriptor: int) -> None:
    """Apply the mode and ACL of `source`, if it exists, and its group and owner where the process may set them."""
    if sys.platform == "win32" or not source.exists():
        return
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, status.st_gid)
    if os.fstat(descriptor).st_gid == status.st_gid:
        _copy_acl(source, descriptor)
    else:  # limit the new group to the permissions that its members had as other users
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with contextlib.suppress(PermissionError):  # FAT and some SMB mounts have one fixed mode for all files
        os.fchmod(descriptor, mode)
    with contextlib.suppress(OSError):
        os.fchown(descriptor, status.st_uid, -1)


def _copy_acl(source: Path, descriptor: int) -> None:
    """With a POSIX ACL, the group bits of the mode are the ACL's mask, so the mode alone could widen access."""
    if sys.platform != "linux":
        return
    try:
        acl = os.getxattr(source, ACL_ATTRIBUTE)
    except OSError:  # `source` has no ACL: remove any that was inherited from the directory
        with contextlib.suppress(OSError):
            os.removexattr(descriptor, ACL_ATTRIBUTE)
    else:
        os.setxattr(descriptor, ACL_ATTRIBUTE, acl)
