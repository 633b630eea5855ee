"""Fixtures shared by all tests: a simulated log, a model trained on it, and a running service."""

import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from foretrace.bundle.store import ModelStore
from foretrace.demo import simulation
from foretrace.inference.predictor import Predictor
from foretrace.runtime.onnx_runtime import RuntimeConfig
from tests.support.servers import run_command, start_service

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run one file that needs the trained store first, then all that do not, so that no worker waits for training."""
    store_paths = {item.path for item in items if "trained_store_directory" in item.fixturenames}
    first_path = min(store_paths, default=None)
    items.sort(key=lambda item: (item.path != first_path, item.path in store_paths))


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def claims_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "claims.csv"
    simulation.simulate_claims(1500).write_csv(path)
    return path


@pytest.fixture(scope="session")
def trained_store_directory(tmp_path_factory, claims_csv, worker_id):
    """A store with claims@1, including both components. Tests that modify a store use the copy in `store`."""
    # The xdist workers' temporary directories have a common parent, so one worker trains for all.
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = (base_directory if worker_id == "master" else base_directory.parent) / "trained-store"
    with FileLock(shared_directory.with_suffix(".lock")):
        if not (shared_directory / "models").exists():
            options = ["--attribute", "amount", "--attribute", "channel", "--epochs", 6]
            run_command("train", claims_csv, "--name", "claims", "--store", shared_directory, *options)
    return shutil.copytree(shared_directory, tmp_path_factory.mktemp("store"), dirs_exist_ok=True)


@pytest.fixture
def store(trained_store_directory, tmp_path):
    shutil.copytree(trained_store_directory / "models", tmp_path / "store" / "models")
    return ModelStore(tmp_path / "store")


@pytest.fixture(scope="session")
def bundle(trained_store_directory):
    return ModelStore(trained_store_directory).load_bundle("claims", "1")


@pytest.fixture(scope="session")
def predictor(bundle):
    return Predictor(bundle, RuntimeConfig())


@pytest.fixture(scope="session")
def server(trained_store_directory):
    with start_service(trained_store_directory, "--open") as service:
        yield service


@pytest.fixture
def client(server):
    return server.client
