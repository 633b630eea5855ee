"""Resolution of a model name to its current version in the service's registry, the command line and Python."""

import json
import shutil

import pytest

from foretrace import api
from foretrace.bundle.manifest import BundleError
from foretrace.core.errors import NotFoundError
from foretrace.database import connection, pins
from foretrace.demo import simulation
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.service import registry
from foretrace.service.monitoring import drift, feedback
from tests.support.samples import republish_bundle
from tests.support.servers import run_command


@pytest.fixture
def engine(store):
    return connection.connect_database(store, None)


@pytest.fixture
def get_served_bundle(store, engine):
    """A function that refreshes a registry, as a running service does, and returns the bundle that it serves."""
    model_registry = registry.ModelRegistry(store, RuntimeConfig())

    def refresh_and_get_bundle(name="claims"):
        model_registry.pins = pins.read_pins(engine)
        model_registry.refresh_models()
        return model_registry.find_model(name).bundle

    return refresh_and_get_bundle


def get_version_directory(store, version):
    return store.directory / "models" / "claims" / str(version)


def test_rollback_applies_to_every_interface(store, engine, get_served_bundle, tmp_path, monkeypatch):
    republish_bundle(store)
    assert get_served_bundle().version == api.load("claims", store=store.directory).version.version == "2"
    pins.roll_back_version(engine, store, "claims")
    monkeypatch.setenv("FORETRACE_STORE", str(store.directory))
    assert get_served_bundle().version == api.load("claims").version.version == "1"
    simulation.simulate_claims(5).write_csv(tmp_path / "log.csv")
    (tmp_path / "net").write_bytes(simulation.build_pnml("good"))
    assert "claims@1" in run_command("predict", "log.csv", "--model", "claims", "--out", "out.csv", cwd=tmp_path).stdout
    assert "claims@1" in run_command("evaluate", "log.csv", "--model", "claims", cwd=tmp_path).stdout
    (audit,) = json.loads(run_command("audit", "net", "--model", "claims", "--json", cwd=tmp_path).stdout)
    assert audit["model"]["version"] == "1"


def test_load_creates_no_database(store):
    api.load("claims", store=store.directory)
    assert [path.name for path in store.directory.iterdir()] == ["models"]


@pytest.mark.parametrize("pinned_version", ["1", "2"])
def test_recreated_model_inherits_no_pin_or_feedback(store, engine, get_served_bundle, pinned_version):
    republish_bundle(store)
    pins.pin_version(engine, store, "claims", pinned_version)
    old_bundle = get_served_bundle()
    feedback.save_case_metrics(engine, old_bundle, {"case": dict.fromkeys(drift.DRIFT_THRESHOLDS, 0.5)})
    shutil.rmtree(get_version_directory(store, 1).parent)
    for _ in range(3):
        new_bundle = store.publish_bundle("claims", old_bundle.manifest, old_bundle.files)
        assert (
            get_served_bundle().manifest.id
            == pins.resolve_reference(store, None, "claims").manifest.id
            == new_bundle.manifest.id
        )
        assert feedback.load_live_metrics(engine, new_bundle).case_count == 0


def test_registry_removes_deleted_model_but_tolerates_missing_store(store, get_served_bundle, monkeypatch):
    republish_bundle(store, "other")
    get_served_bundle()
    monkeypatch.setattr(registry, "REMOVAL_GRACE_SECONDS", 0)
    models_directory = store.directory / "models"
    moved_directory = models_directory.rename(store.directory / "moved")
    with pytest.raises(OSError, match="missing"):
        get_served_bundle()
    shutil.rmtree(moved_directory.rename(models_directory) / "claims")
    with pytest.raises(NotFoundError):
        get_served_bundle()
    assert get_served_bundle("other")


@pytest.mark.parametrize("file_name", ["encoder.onnx", "manifest.json"])
def test_resolution_skips_unreadable_version(store, get_served_bundle, file_name):
    republish_bundle(store)
    republish_bundle(store, "other")
    (get_version_directory(store, 2) / file_name).unlink()
    (get_version_directory(store, 2) / file_name).mkdir()
    assert (
        get_served_bundle().version
        == pins.resolve_reference(store, None, "claims").version
        == get_served_bundle("other").version
        == "1"
    )


@pytest.mark.parametrize("corrupt_version", [shutil.rmtree, lambda path: (path / "manifest.json").write_text("{")])
def test_resolution_does_not_fall_back_from_corrupt_pinned_version(store, engine, get_served_bundle, corrupt_version):
    republish_bundle(store)
    get_served_bundle()
    pins.roll_back_version(engine, store, "claims")
    corrupt_version(get_version_directory(store, 1))
    with pytest.raises(BundleError, match="models unpin claims"):
        pins.resolve_reference(store, None, "claims")
    with pytest.raises(registry.ModelUnavailableError, match="models unpin claims"):
        get_served_bundle()


def test_rejected_version_is_current_only_when_pinned(store, engine, get_served_bundle):
    bundle = store.load_bundle("claims", "1")
    store.publish_bundle("claims", bundle.manifest.replace_fields(rejection_reasons=["MAE regressed."]), bundle.files)
    assert get_served_bundle().version == pins.resolve_reference(store, None, "claims").version == "1"
    pins.pin_version(engine, store, "claims", "2")
    assert get_served_bundle().version == pins.resolve_reference(store, None, "claims").version == "2"
    pins.unpin_version(engine, store, "claims")
    republish_bundle(store)
    assert pins.roll_back_version(engine, store, "claims") == "1"
