"""Fixtures for the event log tests."""

import pytest

from foretrace.eventlog.options import LogOptions
from foretrace.survival.censoring import read_censored_log


@pytest.fixture(scope="module")
def read_files(tmp_path_factory):
    """A function that writes each of its arguments to a file and reads the files as one log."""
    directory = tmp_path_factory.mktemp("logs")

    def write_and_read(*contents, **options):
        paths = [directory / f"export-{index}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_censored_log(paths, LogOptions(**options))

    return write_and_read
