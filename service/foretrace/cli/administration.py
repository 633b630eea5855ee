"""`foretrace models` and `foretrace keys`. They write to the database, which running services poll."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from foretrace.cli import options
from foretrace.cli.display import print_message, print_table
from foretrace.core.errors import NotFoundError

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from foretrace.bundle.store import ModelStore

models_app = Typer(help="List, pin and roll back model versions.", no_args_is_help=True)
keys_app = Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


def _connect_existing(store: str, database: str | None) -> "tuple[Engine | None, ModelStore]":
    """The engine is None if the store has never had a database."""
    from foretrace.bundle.store import ModelStore
    from foretrace.database.connection import connect_existing

    model_store = ModelStore(store)
    return connect_existing(model_store, database), model_store


def _connect_for_model(store: str, database: str | None, name: str) -> "tuple[Engine, ModelStore]":
    """May create the store's first database, but only if the model `name` exists."""
    from foretrace.bundle.store import ModelStore
    from foretrace.database.connection import connect_database

    model_store = ModelStore(store)
    model_store.list_model_versions(name)
    return connect_database(model_store, database), model_store


@models_app.command("list")
def list_models(store: options.Store = options.DEFAULT_STORE, database: options.Database = None) -> None:
    """List each model's versions, its current version, and the reasons why newer versions are not current."""
    from foretrace.database import pins

    engine, model_store = _connect_existing(store, database)
    pins_by_model, versions = pins.read_pins(engine) if engine else {}, model_store.list_versions()
    resolutions = {name: pins.resolve_current_version(model_store, name, pins_by_model.get(name)) for name in versions}
    print_table(
        ["Model", "Versions", "Pinned", "Current"],
        [
            (
                name,
                ", ".join(versions[name]),
                resolution.pinned_version or "",
                resolution.loaded.version if resolution.loaded else "none",
            )
            for name, resolution in resolutions.items()
        ],
    )
    for name, resolution in resolutions.items():
        for version, reasons in resolution.rejection_reasons.items():
            print_message(f"{name}@{version} was rejected. {' '.join(reasons)}")
        for message in resolution.load_errors if resolution.loaded else [resolution.error_message]:
            print_message(message)


@models_app.command("pin")
def pin_model(
    name: str, version: str, store: options.Store = options.DEFAULT_STORE, database: options.Database = None
) -> None:
    """Pin VERSION, so that it stays current when newer versions are published."""
    from foretrace.database import pins

    print_message(f"Pinned {name}@{pins.pin_version(*_connect_for_model(store, database, name), name, version)}.")


@models_app.command("unpin")
def unpin_model(name: str, store: options.Store = options.DEFAULT_STORE, database: options.Database = None) -> None:
    """Remove the pin, so that the newest version that was not rejected becomes current."""
    from foretrace.database import pins

    engine, model_store = _connect_existing(store, database)
    if engine:
        pins.unpin_version(engine, model_store, name)
    else:
        model_store.list_model_versions(name)
    print_message(f"Unpinned {name}. Its newest accepted version is current.")


@models_app.command("rollback")
def roll_back_model(name: str, store: options.Store = options.DEFAULT_STORE, database: options.Database = None) -> None:
    """Pin the version before the current one."""
    from foretrace.database import pins

    version = pins.roll_back_version(*_connect_for_model(store, database, name), name)
    print_message(f"Pinned {name}@{version}. New versions do not become current until you unpin it.")


@keys_app.command("create")
def create_key(
    name: Annotated[str, Argument(help="The name of the user or application.")] = "default",
    scopes: Annotated[
        list[str] | None, Option("--scope", help="predict, audit or admin. Repeatable. Default: predict and audit.")
    ] = None,
    store: options.Store = options.DEFAULT_STORE,
    database: options.Database = None,
) -> None:
    """Create an API key and print it. It cannot be shown again."""
    from foretrace.bundle.store import ModelStore
    from foretrace.database.connection import connect_database
    from foretrace.service import keys

    print_message(keys.create_key(connect_database(ModelStore(store), database), name, scopes or ["predict", "audit"]))
    print("Save this key: only its hash is stored. Send it as 'Authorization: Bearer KEY'.", file=sys.stderr)


@keys_app.command("list")
def list_keys(store: options.Store = options.DEFAULT_STORE, database: options.Database = None) -> None:
    """List the id, name and scopes of each API key."""
    from foretrace.service import keys

    engine, _ = _connect_existing(store, database)
    api_keys = keys.list_keys(engine) if engine else []
    rows = [
        (key.id, key.name, ", ".join(key.scopes), f"{key.created_at:%Y-%m-%d}", "revoked" if key.revoked else "")
        for key in api_keys
    ]
    print_table(["Id", "Name", "Scopes", "Created", ""], rows)


@keys_app.command("revoke")
def revoke_key(
    id_or_name: str, store: options.Store = options.DEFAULT_STORE, database: options.Database = None
) -> None:
    """Revoke a key by id, or all keys with the given name."""
    from foretrace.service import keys

    engine, _ = _connect_existing(store, database)
    if engine is None:
        raise NotFoundError(f"The store {store} has no database, and so no API keys. Check --store and --database.")
    print_message(f"Keys revoked: {keys.revoke_keys(engine, id_or_name)}.")
