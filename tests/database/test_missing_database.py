"""A missing SQLite file must not be mistaken for a store that has no pins and no API keys."""

import shutil
import sqlite3
import subprocess

import pytest

from foretrace import api
from foretrace.bundle.store import ModelStore
from foretrace.core.errors import InputError, SetupError
from foretrace.demo import simulation
from tests.support.samples import DATA_DIRECTORY, EVENTS, republish_bundle
from tests.support.servers import FORETRACE_EXECUTABLE, find_free_port, run_command, start_service, wait_until

COMMANDS = [
    "models list",
    "models pin claims 1",
    "models unpin claims",
    "models rollback claims",
    "keys create",
    "keys list",
    "keys revoke app",
    "predict log.csv --model claims --out out.csv",
    "evaluate log.csv --model claims",
    "audit net.pnml --model claims",
    "train log.csv --name claims",
]


@pytest.fixture
def database_file(store):
    """The default database of `store`, in which version 2 is rolled back."""
    republish_bundle(store)
    run_command("models", "rollback", "claims", "--store", store.directory)
    return store.directory / "foretrace.db"


@pytest.fixture
def input_directory(tmp_path):
    simulation.simulate_claims(5).write_csv(tmp_path / "log.csv")
    (tmp_path / "net.pnml").write_bytes(simulation.build_pnml("good"))
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_command_rejects_mistyped_or_deleted_database(store, database_file, input_directory, command):
    arguments, mistyped_file = [*command.split(), "--store", store.directory], input_directory / "typo" / "foretrace.db"
    result = run_command(*arguments, "--database", f"sqlite:///{mistyped_file}", exit_code=2, cwd=input_directory)
    assert str(mistyped_file) in result.stderr
    assert not mistyped_file.parent.exists()
    database_file.unlink()
    assert str(database_file) in run_command(*arguments, exit_code=2, cwd=input_directory).stderr
    assert not database_file.exists()


@pytest.mark.parametrize("statement", ["SELECT 1", "CREATE TABLE other (id INTEGER)"])
def test_load_rejects_database_without_foretrace_tables(store, database_file, statement):
    database_file.unlink()
    sqlite3.connect(database_file, isolation_level=None).execute(statement).connection.close()
    with pytest.raises(InputError, match=r"foretrace\.db has no Foretrace tables"):
        api.load("claims", store=store.directory)
    assert api.load("claims@2", store=store.directory).version.version == "2"


def test_load_rejects_omitted_external_database(store, tmp_path):
    republish_bundle(store)
    url = f"sqlite:///{tmp_path}/external.db"
    run_command("keys", "create", "--store", store.directory, "--database", url)
    run_command("models", "rollback", "claims", "--store", store.directory, "--database", url)
    assert api.load("claims", store=store.directory, database=url).version.version == "1"
    with pytest.raises(SetupError, match=r"external\.db"):
        api.load("claims", store=store.directory)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_store_of_earlier_release_is_protected(release, tmp_path):
    directory = shutil.copytree(DATA_DIRECTORY / "releases" / release, tmp_path / "store")
    run_command("keys", "create", "--store", directory, "--database", f"sqlite:///{tmp_path}/typo.db", exit_code=2)
    api.load("claims", store=directory)
    (directory / "foretrace.db").unlink()
    with pytest.raises(InputError, match=r"foretrace\.db does not exist"):
        api.load("claims", store=directory)


def test_store_without_database_is_listed_without_creating_one(store):
    assert "claims" in run_command("models", "list", "--store", store.directory).stdout
    run_command("keys", "list", "--store", store.directory)
    run_command("models", "unpin", "claims", "--store", store.directory)
    run_command("models", "pin", "unknown", "1", "--store", store.directory, exit_code=2)
    run_command(
        "models", "list", "--store", store.directory, "--database", f"sqlite:///{store.directory}/typo.db", exit_code=2
    )
    assert [path.name for path in store.directory.iterdir()] == ["models"]


def test_load_follows_pin_if_marker_cannot_be_written(store, database_file):
    marker = store.directory / "database-location.txt"
    marker.unlink()
    marker.symlink_to(store.directory / "absent" / "marker")  # unlike a read-only directory, this also fails for root
    assert api.load("claims", store=store.directory).version.version == "1"


def test_deleting_marker_allows_new_database(store, database_file):
    database_file.unlink()
    marker = store.directory / "database-location.txt"
    assert f"delete {marker}" in run_command("keys", "create", "--store", store.directory, exit_code=2).stderr
    marker.unlink()
    run_command("keys", "create", "--store", store.directory)
    assert database_file.exists()


def test_service_names_deleted_database_and_does_not_restart_without_it(store, tmp_path):
    directory, database_file = tmp_path / "later", tmp_path / "new.db"
    url = f"sqlite:///{database_file}"
    with start_service(directory, "--open", ready_path="/health/live", database=url, poll_seconds=0.1) as server:
        republish_bundle(ModelStore(directory), source=store)
        wait_until((directory / "database-location.txt").exists)
        republish_bundle(ModelStore(directory))
        wait_until(lambda: server.client.get("/models/claims").json()["version"] == "2")
        server.client.post("/models/claims/rollback").raise_for_status()
        database_file.unlink()
        wait_until(lambda: f"{database_file} cannot be read" in server.output.read_text())
        assert server.client.post("/predict", json={"events": EVENTS}).json()["model"]["version"] == "1"
    command = [FORETRACE_EXECUTABLE, "serve", "--store", directory, "--database", url, "--port", str(find_free_port())]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, str(database_file) in result.stderr, database_file.exists()) == (2, True, False)
