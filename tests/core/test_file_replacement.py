"""Permissions, symlinks and special files as outputs."""

import os
import stat
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest

from foretrace.cli.display import save_report
from foretrace.core.table_writer import write_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires POSIX permissions and /proc")
requires_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="changes file owners")
TABLE, TABLE_CSV = pl.DataFrame({"case_id": ["c1"]}), "case_id\nc1\n"
ACL_ATTRIBUTE, USER_ID, GROUP_ID = "system.posix_acl_access", 4321, 8765


@pytest.fixture(autouse=True, params=["link", "copy"])
def _select_strategy(request, monkeypatch):
    """A kernel without O_TMPFILE sees only that flag's O_DIRECTORY bit."""
    if request.param == "copy":
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


@pytest.fixture
def output_path(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("previous")
    return path


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def encode_reader_acl():
    """user::rw-, user:USER_ID:r--, group::---, mask::r--, other::--- in the kernel's xattr format."""
    entries = [(0x01, 6, -1), (0x02, 4, USER_ID), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
@pytest.mark.parametrize("name", ["list.csv", "list.parquet"])
def test_write_table_keeps_mode(tmp_path, name, mode):
    path = tmp_path / name
    path.touch()
    path.chmod(mode)
    write_table([TABLE, TABLE], path)
    assert get_mode(path) == mode
    assert (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path).equals(pl.concat([TABLE, TABLE]))
    assert list(tmp_path.iterdir()) == [path]


def test_write_table_applies_umask_to_new_file(tmp_path):
    os.umask(0o027)
    write_table([TABLE], tmp_path / "new.csv")
    assert get_mode(tmp_path / "new.csv") == 0o640


@requires_root
def test_write_table_keeps_owner_and_group(output_path):
    os.chown(output_path, USER_ID, GROUP_ID)
    write_table([TABLE], output_path)
    assert (output_path.stat().st_uid, output_path.stat().st_gid) == (USER_ID, GROUP_ID)


@requires_root
def test_write_table_as_unprivileged_user_does_not_widen_access():
    with tempfile.TemporaryDirectory() as directory:
        foreign_group_path, protected_path = Path(directory, "group.csv"), Path(directory, "protected.csv")
        os.chown(directory, USER_ID, -1)
        for path, mode in ((foreign_group_path, 0o640), (protected_path, 0o400)):
            path.touch(mode)
            os.chown(path, USER_ID, GROUP_ID)
        write_table([TABLE], Path(directory, "new.csv"))  # completes lazy imports, which USER_ID may be unable to read
        os.setresuid(USER_ID, USER_ID, 0)
        try:
            write_table([TABLE], foreign_group_path)
            with pytest.raises(PermissionError, match=r"protected\.csv"):
                write_table([TABLE], protected_path)
        finally:
            os.setresuid(0, 0, 0)
        assert (get_mode(foreign_group_path), protected_path.read_text()) == (0o600, "")


def test_write_table_keeps_acl(output_path):
    os.setxattr(output_path, ACL_ATTRIBUTE, encode_reader_acl())
    write_table([TABLE], output_path)
    assert os.getxattr(output_path, ACL_ATTRIBUTE) == encode_reader_acl()


def test_write_table_does_not_add_default_acl_to_existing_file(output_path):
    os.setxattr(output_path.parent, "system.posix_acl_default", encode_reader_acl())
    write_table([TABLE], output_path)
    assert ACL_ATTRIBUTE not in os.listxattr(output_path)


@pytest.mark.parametrize("target_name", ["list.csv", "missing.csv"])
def test_write_table_follows_symlink(output_path, target_name):
    link = output_path.with_name("latest.csv")
    link.symlink_to(target_name)
    write_table([TABLE], link)
    assert link.is_symlink()
    assert link.with_name(target_name).read_text() == TABLE_CSV


def test_write_table_exposes_no_partial_file_and_propagates_producer_error(output_path):
    def generate_chunks():
        yield TABLE
        assert list(output_path.parent.iterdir()) == [output_path]
        raise FileNotFoundError(2, "missing", "input.csv")

    with pytest.raises(FileNotFoundError, match=r"input\.csv"):
        write_table(generate_chunks(), output_path)
    assert output_path.read_text() == "previous"


def test_save_report_writes_to_fifo(tmp_path):
    path = tmp_path / "report.html"
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        save_report(path, "<html>")
        assert reader.read() == "<html>"
    assert path.is_fifo()


def test_save_report_writes_to_stdout_pipe_and_redirected_file(tmp_path):
    code = "import pathlib, foretrace.cli.display as d; d.save_report(pathlib.Path('/dev/stdout'), '<html>')"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"<html>"
    with (tmp_path / "stdout").open("w+") as stdout:
        subprocess.run([sys.executable, "-c", code], stdout=stdout, check=True)
        assert stdout.read() == "<html>"
