import os
import tempfile

import pytest

from foretrace.core import cache_directory


def test_cache_directory_without_home_must_be_private(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    directory = cache_directory.get_cache_directory()
    assert directory == tmp_path / f"foretrace-{os.geteuid()}"
    directory.chmod(0o777)
    with pytest.raises(PermissionError):
        cache_directory.get_cache_directory()
