"""The state of one serving process, and the background threads that reload models, pins and API keys."""

import asyncio
import contextlib
import gc
import logging
import threading
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from foretrace.bundle.store import ModelStore
from foretrace.conformance import jobs
from foretrace.core.errors import InputError
from foretrace.database import connection, pins
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.runtime.worker import WorkerError
from foretrace.service.audits import WorkerPool
from foretrace.service.batching import Batcher
from foretrace.service.keys import ApiKeyCache
from foretrace.service.monitoring.metrics import PrometheusMetrics
from foretrace.service.registry import LoadedModel, ModelRegistry
from foretrace.service.settings import ServiceSettings

logger = logging.getLogger(__name__)


class ServiceState:
    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.allowed_hosts = {host.strip().lower() for host in settings.allowed_hosts.split(",")} - {""}
        store = ModelStore(settings.store)
        self.database = connection.connect_database(store, settings.database_url)
        self._database_url = connection.require_url(store, settings.database_url)
        self._is_database_recorded = not store.is_missing()
        self.key_cache = ApiKeyCache(self.database)
        self.registry = ModelRegistry(store, RuntimeConfig(settings.device, settings.onnx_thread_count))
        self.metrics = PrometheusMetrics()
        self.worker_pool = WorkerPool(settings)
        self._stop_event = threading.Event()
        self.refresh_keys_and_pins()
        with contextlib.suppress(OSError):  # serve the models that loaded; the polling thread logs and retries
            self.registry.refresh_models()
        self.batcher = Batcher(
            settings.queue_size * (8 if settings.device == "cuda" else 1),
            settings.max_bulk_case_count,
            self.metrics.queue_depth.set,
            settings.batch_concurrency or settings.compute_batch_concurrency(worker_count=1),
        )

    def start_background_threads(self) -> None:
        # Separate threads: a blocked database must not delay new versions, nor a slow store a key revocation.
        database_file = connection.get_sqlite_path(self._database_url)
        database_name = f"database file {database_file}" if database_file else "database"
        for source_name, refresh in ((database_name, self.refresh_keys_and_pins), ("store", self._refresh_store)):
            threading.Thread(target=self._poll_until_stopped, args=(source_name, refresh), daemon=True).start()
        for model in self.registry.active_models.values():
            if model.bundle.manifest.variants:
                threading.Thread(target=self._warm_up_audit_worker, args=(model,), daemon=True).start()
                break
        gc.set_threshold(20_000)  # a batch allocates thousands of objects, with no reference cycles
        gc.freeze()  # exclude the long-lived objects from garbage collections during requests

    def close(self) -> None:
        self._stop_event.set()
        self.batcher.close()
        self.worker_pool.close()
        self.metrics.close()
        self.database.dispose()

    def refresh_keys_and_pins(self) -> None:
        self.key_cache.refresh_keys()
        self.registry.pins = pins.read_pins(self.database)

    def _refresh_store(self) -> None:
        """Load new versions. A store directory that is created after startup also gets its database marker."""
        self.registry.refresh_models()
        if not self._is_database_recorded and self.registry.model_states:
            connection.record_database(self.registry.store, self._database_url)
            self._is_database_recorded = True

    async def resolve_model(self, reference: str | None, request: Request) -> LoadedModel:
        """Return the model for `reference`: "name", "name@version", or None if the store has only one model."""
        model = self.registry.find_model(reference) or await asyncio.to_thread(
            self.registry.fetch_version, reference or ""
        )
        request.scope["model"] = model.bundle.name  # read by the access log and the metrics
        return model

    def _warm_up_audit_worker(self, model: LoadedModel) -> None:
        with contextlib.suppress(WorkerError, InputError):  # the first audit reports the same error
            self.worker_pool.workers[0].run_job(jobs.warm_up_worker, model.bundle.variant_files)

    def _poll_until_stopped(self, source_name: str, refresh: Callable[[], None]) -> None:
        """Call `refresh` every `poll_interval_seconds`. Log only the first error of an outage, and the recovery."""
        is_failing = False
        while not self._stop_event.wait(self.settings.poll_interval_seconds):
            try:
                refresh()
            except Exception as error:  # no error may stop the polling or the loaded models
                if not is_failing:
                    logger.error(
                        "The %s cannot be read (%s). The service continues with the loaded state.",
                        source_name,
                        error if isinstance(error, OSError) else getattr(error, "orig", type(error).__name__),
                    )
                is_failing = True
            else:
                if is_failing:
                    logger.info("The %s can be read again.", source_name)
                is_failing = False


async def get_service(request: Request) -> ServiceState:
    service: ServiceState = request.app.state.service
    return service


CurrentService = Annotated[ServiceState, Depends(get_service)]
