"""Model registry. A new version is verified, loaded and warmed up before it replaces the active version."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

from foretrace.bundle.backends import StoreUnreachableError
from foretrace.bundle.manifest import Bundle, BundleError, ModelVersion
from foretrace.bundle.store import ModelStore, VersionEtags
from foretrace.bundle.version_resolution import VersionPin, VersionResolution, resolve_version
from foretrace.core.errors import InputError, NotFoundError, SetupError
from foretrace.inference.predictor import Predictor
from foretrace.runtime.onnx_runtime import RuntimeConfig

logger = logging.getLogger(__name__)
MAX_CACHED_VERSION_COUNT = 4  # inactive versions that clients requested as name@version
LOAD_RETRY_SECONDS = 5  # a version that failed to load may have been only partially copied
REMOVAL_GRACE_SECONDS = 5  # a model can be missing briefly while the store is restored from a backup


class ModelUnavailableError(RuntimeError):
    """The model is in the store, but none of its versions can be served. Reported as HTTP 503."""


@dataclass(frozen=True)
class LoadedModel:
    bundle: Bundle
    etag: str
    loaded_predictor: Predictor | None

    @property
    def version(self) -> ModelVersion:
        return self.bundle.model_version

    @property
    def predictor(self) -> Predictor:
        if self.loaded_predictor is None:
            raise NotFoundError(f"model: '{self.bundle.name}' has no predictor. Train one with --only predictor.")
        return self.loaded_predictor


@dataclass(frozen=True)
class ModelState:
    """The last observed version etags and pin of one model, and the version that was resolved from them."""

    etags: VersionEtags
    pin: VersionPin | None
    resolution: VersionResolution[LoadedModel]
    resolved_at: float  # time.monotonic()

    def is_up_to_date(self, etags: VersionEtags, pin: VersionPin | None) -> bool:
        should_retry = bool(self.resolution.load_errors) and time.monotonic() > self.resolved_at + LOAD_RETRY_SECONDS
        return (self.etags, self.pin) == (etags, pin) and not should_retry


class ModelRegistry:
    """Holds the loaded models. `active_models` and `model_states` are copy-on-write, so readers need no lock."""

    def __init__(self, store: ModelStore, runtime: RuntimeConfig) -> None:
        self.store, self.runtime = store, runtime
        self.active_models: Mapping[str, LoadedModel] = {}
        self.model_states: Mapping[str, ModelState] = {}
        self.pins: Mapping[str, VersionPin] = {}
        self._version_cache: OrderedDict[str, LoadedModel] = OrderedDict()
        self._last_listed_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def refresh_models(self) -> None:
        """Activate the current version of each model. An error in one model does not prevent loading the others."""
        with self._lock:
            if self.active_models and self.store.is_missing():
                raise StoreUnreachableError("the store directory is missing")
            etags_by_model, errors = self.store.list_etags(), list[Exception]()
            self._remove_deleted_models(etags_by_model)
            for name, etags in etags_by_model.items():
                try:
                    self._update_model(name, etags)
                except (OSError, NotFoundError) as error:
                    errors.append(error)
            if errors:
                raise StoreUnreachableError(errors[0])

    def _remove_deleted_models(self, etags_by_model: Mapping[str, VersionEtags]) -> None:
        now = time.monotonic()
        self._last_listed_at |= dict.fromkeys(etags_by_model, now)
        for reference, model in list(self._version_cache.items()):
            if etags_by_model.get(model.bundle.name, {}).get(model.bundle.version) != model.etag:
                del self._version_cache[reference]
        for name, listed_at in list(self._last_listed_at.items()):
            if now - listed_at > REMOVAL_GRACE_SECONDS:
                logger.warning("Model %s is no longer in the store and has been unloaded.", name)
                del self._last_listed_at[name]
                self._unload_model(name)
                self.model_states = {
                    other_name: state for other_name, state in self.model_states.items() if other_name != name
                }

    def _update_model(self, name: str, etags: VersionEtags) -> None:
        pin, previous_state = self.pins.get(name), self.model_states.get(name)
        if previous_state and previous_state.is_up_to_date(etags, pin):
            return
        resolution = resolve_version(
            self.store, name, list(etags), pin, lambda version: self._load_version(name, version, etags[version])
        )
        if not previous_state or previous_state.resolution.load_errors != resolution.load_errors:
            for load_error in resolution.load_errors:
                logger.error("Skipped %s", load_error)
            if not resolution.loaded:
                logger.error("%s", resolution.recovery_hint)
        active_model = self.active_models.get(name)
        if resolution.loaded and resolution.loaded is not active_model:
            self.active_models = dict(sorted({**self.active_models, name: resolution.loaded}.items()))
            predictor = resolution.loaded.loaded_predictor
            device_description = f" on {predictor.device_selector.placement}" if predictor else "."
            logger.info("Serving %s@%s%s", name, resolution.loaded.bundle.version, device_description)
        elif (
            not resolution.loaded
            and active_model
            and resolution.pinned_version not in (None, active_model.bundle.version)
        ):
            # The pin excludes the active version. A version whose files are only damaged is still served from memory.
            self._unload_model(name)
        self.model_states = {**self.model_states, name: ModelState(etags, pin, resolution, time.monotonic())}

    def _unload_model(self, name: str) -> None:
        self.active_models = {
            other_name: model for other_name, model in self.active_models.items() if other_name != name
        }

    def find_model(self, reference: str | None) -> LoadedModel | None:
        """Return the model without I/O, or None if `reference` is a version that `fetch_version` must load first."""
        active_models, model_states = self.active_models, self.model_states
        # Count `model_states`, not `active_models`: if one model fails to load, its requests must not go to another.
        if not reference and len(model_states) > 1:
            raise InputError(f"model: required, because the store has several models: {', '.join(model_states)}.")
        name, _, version = (reference or next(iter(model_states), "")).partition("@")
        if name in active_models and version in ("", active_models[name].bundle.version):
            return active_models[name]
        if name not in model_states:
            cause = f"there is no model '{name[:64]}'. " if name else ""
            raise NotFoundError(f"model: {cause}Loaded models: {', '.join(active_models) or 'none'}.")
        if not version:
            raise ModelUnavailableError(model_states[name].resolution.error_message)
        return self._version_cache.get(f"{name}@{version}")

    def fetch_version(self, reference: str) -> LoadedModel:
        """Load `reference` ("name@version") into the version cache, and evict the oldest entry if it is full."""
        name, _, version = reference.partition("@")
        with self._lock:
            etag = self.store.list_etags().get(name, {}).get(version, "")
            model = self._version_cache[reference] = self._load_version(name, version, etag)
            while len(self._version_cache) > MAX_CACHED_VERSION_COUNT:
                self._version_cache.popitem(last=False)
            return model

    def _load_version(self, name: str, version: str, etag: str) -> LoadedModel:
        for model in (self.active_models.get(name), self._version_cache.get(f"{name}@{version}")):
            if model and (model.bundle.version, model.etag) == (version, etag):
                return model
        bundle = self.store.load_bundle(name, version)
        if not bundle.manifest.predictor:
            return LoadedModel(bundle, etag, None)
        try:
            predictor = Predictor(bundle, self.runtime)
            predictor.warm_up()
        except SetupError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no more specific base class
            raise BundleError(f"model {name}@{version}: loading or warm-up failed: {error}") from error
        return LoadedModel(bundle, etag, predictor)
