"""Version pins. They are stored in the database, so they apply to every replica and command."""

import logging
from functools import partial

import sqlalchemy as sa

from foretrace.bundle.manifest import Bundle
from foretrace.bundle.store import ModelStore
from foretrace.bundle.version_resolution import VersionPin, VersionResolution, resolve_version
from foretrace.core.errors import InputError
from foretrace.database import connection
from foretrace.database.tables import pins

logger = logging.getLogger(__name__)


def read_pins(engine: sa.Engine) -> dict[str, VersionPin]:
    """Return the pins by model name. Does not write, so it also works on an unmigrated or read-only database."""
    with engine.connect() as database_connection:
        if not sa.inspect(database_connection).has_table(pins.name):
            return {}
        rows = database_connection.execute(sa.select(sa.text("*")).select_from(pins)).mappings()
        return {row["model"]: VersionPin(row["version"], row.get("bundle_id", "")) for row in rows}


def resolve_current_version(store: ModelStore, name: str, pin: VersionPin | None) -> VersionResolution[Bundle]:
    return resolve_version(store, name, store.list_model_versions(name), pin, partial(store.load_bundle, name))


def resolve_reference(store: ModelStore, database: str | None, reference: str) -> Bundle:
    """Load the bundle for `reference`, either `name` or `name@version`. Never creates or modifies a database."""
    name, _, version = reference.partition("@")
    if version:
        return store.load_bundle(name, version)
    resolution = resolve_current_version(store, name, _read_store_pins(store, database).get(name))
    bundle = resolution.get_or_raise()
    for load_error in resolution.load_errors:
        logger.warning("Skipped %s", load_error)
    return bundle


def _read_store_pins(store: ModelStore, database: str | None) -> dict[str, VersionPin]:
    url = connection.resolve_url(store, database)
    if url is None:
        logger.warning(
            "No database is configured, so pins and rollbacks are ignored. Set --database or FORETRACE_DATABASE."
        )
        return {}
    if not connection.has_database(store, database):
        return {}
    engine = connection.create_engine(url)
    try:
        pins_by_model = read_pins(engine)
    except sa.exc.DatabaseError as error:
        raise connection.build_setup_error(url, error) from None
    finally:
        engine.dispose()
    connection.record_database(store, url)
    return pins_by_model


def pin_version(engine: sa.Engine, store: ModelStore, name: str, version: str) -> str:
    row = {"version": version, "bundle_id": store.load_bundle(name, version).manifest.id}
    with engine.begin() as database_connection:
        database_connection.execute(
            connection.build_upsert(engine, pins)
            .values(model=name, **row)
            .on_conflict_do_update(index_elements=["model"], set_=row)
        )
    return version


def unpin_version(engine: sa.Engine, store: ModelStore, name: str) -> None:
    store.list_model_versions(name)
    with engine.begin() as database_connection:
        database_connection.execute(pins.delete().where(pins.c.model == name))


def roll_back_version(engine: sa.Engine, store: ModelStore, name: str) -> str:
    """Pin and return the newest version before the current one that is loadable and was not rejected."""
    resolution = resolve_current_version(store, name, read_pins(engine).get(name))
    current_version = resolution.pinned_version or resolution.get_or_raise().version
    earlier_versions = [version for version in store.list_model_versions(name) if int(version) < int(current_version)]
    previous_bundle = resolve_version(store, name, earlier_versions, None, partial(store.load_bundle, name)).loaded
    if previous_bundle is None:
        raise InputError(f"model '{name}' has no usable version before {current_version} to roll back to.")
    return pin_version(engine, store, name, previous_bundle.version)
