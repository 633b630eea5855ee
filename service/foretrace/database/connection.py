"""Connection setup for SQLite and PostgreSQL, and detection of a missing SQLite file."""

from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from foretrace import migrations
from foretrace.bundle.store import ModelStore
from foretrace.core.errors import InputError, SetupError, require_extra
from foretrace.database.tables import pins

DATABASE_UNAVAILABLE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
DEFAULT_DATABASE_FILENAME = "foretrace.db"
POSTGRESQL_MARKER = "PostgreSQL"  # the marker omits the URL, which can contain credentials
SQLITE_BUSY_TIMEOUT_SECONDS = 20  # how long to wait for another process's write lock


class MissingDatabaseError(InputError):
    """An SQLite database that is expected to exist does not."""


def connect_database(store: ModelStore, database: str | None) -> sa.Engine:
    """Return an engine on the migrated database at the URL `database`, or else in `store`.

    An SQLite file is created only if `store` has never had a database.
    """
    url = require_url(store, database)
    if (file := get_sqlite_path(url)) and not _detect_database(store, url, is_default=not database):
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch()
    engine = create_engine(url)
    try:
        migrations.upgrade_database(engine)
    except sa.exc.DatabaseError as error:
        raise build_setup_error(url, error) from None
    record_database(store, url)
    return engine


def connect_existing(store: ModelStore, database: str | None) -> sa.Engine | None:
    """Like `connect_database`, but return None instead of creating the default SQLite file."""
    return connect_database(store, database) if has_database(store, database) else None


def has_database(store: ModelStore, database: str | None) -> bool:
    """Return False only if `database` is not given and `store` has never had one. Raise if it is missing."""
    url = require_url(store, database)
    if not (file := get_sqlite_path(url)) or _detect_database(store, url, is_default=not database):
        return True
    if database:
        raise MissingDatabaseError(
            f"{_describe_missing_file(file)} Correct --database or FORETRACE_DATABASE. "
            "`foretrace keys create` or `foretrace serve` creates a store's first database."
        )
    return False


def record_database(store: ModelStore, url: sa.URL) -> None:
    """Record in `store` that it has a database, so that a missing file is not mistaken for a first use."""
    if file := get_sqlite_path(url):
        store.write_database_marker(DEFAULT_DATABASE_FILENAME if file == _get_default_file(store) else str(file))
    elif store.directory:  # an S3 store has no default file that could replace PostgreSQL by accident
        store.write_database_marker(POSTGRESQL_MARKER)


def require_url(store: ModelStore, database: str | None) -> sa.URL:
    if (url := resolve_url(store, database)) is None:
        raise InputError("a store on S3 cannot hold the database. Set --database or FORETRACE_DATABASE.")
    return url


def _get_default_file(store: ModelStore) -> Path | None:
    return (store.directory / DEFAULT_DATABASE_FILENAME).absolute() if store.directory else None


def _detect_database(store: ModelStore, url: sa.URL, is_default: bool) -> bool:
    """Return whether the SQLite database at `url` exists. Raise if it does not, but `store` has had a database."""
    file, default_file = get_sqlite_path(url), _get_default_file(store)
    assert file
    if _is_initialized(url, file):
        return True
    recorded_location = store.read_database_marker()
    if recorded_location is None and default_file and file != default_file and default_file.exists():
        recorded_location = DEFAULT_DATABASE_FILENAME  # earlier releases wrote no marker
    if recorded_location is None:
        return False
    if _is_initialized(url, file):  # a concurrent process has just created it and written the marker
        return True
    location = str(default_file) if recorded_location == DEFAULT_DATABASE_FILENAME else recorded_location
    location = "that file" if location == str(file) else location
    cause = f"{_describe_missing_file(file)} The store keeps its pins and API keys in {location}."
    reset_hint = f"To start with an empty database instead, delete {store.locate_database_marker()}"
    if is_default and recorded_location != DEFAULT_DATABASE_FILENAME:
        raise SetupError(f"{cause} Set its URL in --database or FORETRACE_DATABASE. {reset_hint}.")
    if default_file and file != default_file and default_file.exists():
        reset_hint = f"To change its location, move {default_file} to the new path"
    raise MissingDatabaseError(f"{cause} Restore the file, or correct --database or FORETRACE_DATABASE. {reset_hint}.")


def _is_initialized(url: sa.URL, file: Path) -> bool:
    """Return False also for a truncated file, or for another application's database."""
    if not file.is_file():
        return False
    try:
        return sa.inspect(create_engine(url)).has_table(pins.name)
    except sa.exc.DatabaseError as error:
        raise build_setup_error(url, error) from None


def _describe_missing_file(file: Path) -> str:
    return f"The database file {file} {'has no Foretrace tables' if file.exists() else 'does not exist'}."


def resolve_url(store: ModelStore, database: str | None) -> sa.URL | None:
    """Parse `database`, or default to the SQLite file in `store`. Return None for an S3 store without `database`."""
    if not database:
        return (
            sa.URL.create("sqlite", database=str(store.directory / DEFAULT_DATABASE_FILENAME))
            if store.directory
            else None
        )
    try:
        return sa.make_url(database)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("the database must be a URL, such as postgresql://user:password@host/name.") from None


def get_sqlite_path(url: sa.URL) -> Path | None:
    return Path(url.database).absolute() if url.get_backend_name() == "sqlite" and url.database else None


def create_engine(url: sa.URL) -> sa.Engine:
    if file := get_sqlite_path(url):
        # NullPool reopens the path on each use. A pooled connection would still read the old file after a restore.
        # mode=rw fails if the file is missing, whereas the default mode would create an empty database.
        return sa.create_engine(
            sa.URL.create("sqlite", database=f"file:{quote(file.as_posix())}", query={"mode": "rw", "uri": "true"}),
            hide_parameters=True,
            poolclass=sa.NullPool,
            connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS},
        )
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("the database must be a sqlite:///FILE or postgresql:// URL.")
    require_extra("postgres", "psycopg")
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        # No prepared statements: behind PgBouncer the next transaction may run on a connection that lacks them.
        connect_args={"connect_timeout": 3, "tcp_user_timeout": 10_000, "prepare_threshold": None},
    )


def build_setup_error(url: sa.URL, error: sa.exc.DBAPIError) -> SetupError:
    return SetupError(f"The database at {url} cannot be used: {error.orig}")


def build_upsert(engine: sa.Engine, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Return the dialect-specific INSERT statement, which supports ON CONFLICT."""
    return sqlite.insert(table) if engine.dialect.name == "sqlite" else postgresql.insert(table)
