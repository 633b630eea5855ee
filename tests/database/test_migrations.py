"""The Alembic migrations."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from foretrace import migrations
from foretrace.bundle.store import ModelStore
from foretrace.core.errors import SetupError
from foretrace.database import connection, tables


def test_migrations_match_tables_after_concurrent_startup(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        engine, *_ = pool.map(connection.connect_database, [ModelStore(tmp_path)] * 4, [None] * 4)
    with engine.connect() as database_connection:
        context = MigrationContext.configure(database_connection)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == migrations.HEAD_REVISION
    with sqlite3.connect(tmp_path / "foretrace.db") as sqlite_connection:
        sqlite_connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="newer release"):
        connection.connect_database(ModelStore(tmp_path), None)
