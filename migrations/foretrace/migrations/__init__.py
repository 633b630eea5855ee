"""Alembic migrations for the service's database."""

from sqlalchemy import Connection, Engine, inspect, text

from foretrace.core.errors import SetupError

HEAD_REVISION = "0003"
ADVISORY_LOCK_ID = 0x466F7265  # arbitrary; unlikely to collide with another application's lock id


def upgrade_database(engine: Engine) -> None:
    """Migrate the database to `HEAD_REVISION`. A lock serializes replicas that start concurrently."""
    with engine.connect() as connection:
        if _read_revision(connection) == HEAD_REVISION:
            return
        from alembic import command, config  # slow to import, and only needed if a migration is pending

        connection.rollback()
        connection.execute(
            text(
                "BEGIN IMMEDIATE"
                if engine.dialect.name == "sqlite"
                else f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK_ID})"
            )
        )
        if _read_revision(connection) > HEAD_REVISION:
            raise SetupError("The database was written by a newer release. Upgrade Foretrace.")
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", "foretrace.migrations:")
        command.upgrade(alembic_config, "head")
        connection.commit()


def _read_revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return connection.scalar(text("SELECT version_num FROM alembic_version")) or ""
