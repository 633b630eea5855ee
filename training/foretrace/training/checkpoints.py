"""Locates and locks the checkpoint directory of a training run."""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import polars as pl

from foretrace.bundle.store import ModelStore
from foretrace.core.cache_directory import get_cache_directory
from foretrace.eventlog.log import EventLog
from foretrace.training.options import TrainOptions

CHECKPOINT_FORMAT = 2  # increment when a checkpoint's keys change, so that `resume` ignores incompatible files


def compute_fingerprint(log: EventLog, name: str, store: ModelStore, options: TrainOptions) -> str:
    """Return a hash of the log's content, the model `name`, the store location and `options`."""
    store_location = store.directory.resolve() if store.directory else store.location
    digest = hashlib.sha256(repr((CHECKPOINT_FORMAT, name, store_location, options, log.timezone)).encode())
    row_hashes = pl.DataFrame([log.activities.rename("\0"), *log.attributes]).hash_rows().to_numpy()
    for array in (log.times, log.offsets, log.running_probabilities, row_hashes):
        digest.update(array.tobytes())
    return digest.hexdigest()[:24]


@contextlib.contextmanager
def lock_checkpoint_directory(fingerprint: str, resume: bool) -> Iterator[Path]:
    """Yield a checkpoint directory that only this run uses. It is deleted on success and kept on failure.

    The directory is emptied first unless `resume` is true. If another run holds the lock for `fingerprint`, this run
    gets a temporary directory and cannot be resumed.
    """
    directory = get_cache_directory() / "checkpoints" / fingerprint
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = filelock.FileLock(directory.with_suffix(".lock"), blocking=False)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except filelock.Timeout:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=directory.parent)))
        if not resume:
            shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(exist_ok=True)
        yield directory
        shutil.rmtree(directory, ignore_errors=True)
