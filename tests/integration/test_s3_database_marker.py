from tests.support.servers import run_command


def test_s3_store_rejects_deleted_sqlite_database(s3_store, tmp_path):
    database_file = tmp_path / "foretrace.db"
    command = ["keys", "create", "--store", s3_store.location, "--database", f"sqlite:///{database_file}"]
    run_command(*command)
    database_file.unlink()
    assert str(database_file) in run_command(*command, exit_code=2).stderr
    assert s3_store.list_versions() == {"claims": ["1"]}
