"""Runs the application on uvicorn."""

import contextlib
import logging.config
import multiprocessing
import os
import shlex
import signal
import tempfile
import threading
from functools import partial

import uvicorn
from fastapi import FastAPI

from foretrace.bundle.store import DEFAULT_STORE, ModelStore
from foretrace.service.monitoring import logs
from foretrace.service.settings import ServiceSettings

logger = logging.getLogger(__name__)
SHUTDOWN_TIMEOUT_SECONDS = 25


def run_server(settings: ServiceSettings, host: str, port: int, worker_count: int) -> None:
    """Serve on `host` and `port` with `worker_count` processes, until the process is terminated."""
    logging.config.dictConfig(logs.LOGGING_CONFIGURATION)
    with contextlib.ExitStack() as stack:
        if worker_count > 1:  # prometheus_client reads this variable at import time
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory("-metrics"))
        from foretrace.service.http.http_protocol import ReadTimeoutProtocol

        _check_configuration(settings, host)
        settings.batch_concurrency = settings.batch_concurrency or settings.compute_batch_concurrency(worker_count)
        # Workers are spawned processes, so they receive the settings as environment variables.
        os.environ |= settings.to_environment()
        os.environ["FORETRACE_ALLOWED_HOSTS"] = f"{settings.allowed_hosts},{host}"
        uvicorn.run(
            "foretrace.service.server:create_worker_app",
            factory=True,
            host=host,
            port=port,
            workers=worker_count,
            log_config=logs.LOGGING_CONFIGURATION,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=partial(ReadTimeoutProtocol, read_timeout_seconds=settings.read_timeout_seconds),  # type: ignore[arg-type]
            ws="none",
            timeout_keep_alive=75,  # longer than a proxy's idle timeout, so that it never reuses a closing connection
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            timeout_worker_healthcheck=60,
        )


def create_worker_app() -> FastAPI:
    """Create the application in a worker process, which terminates when its supervisor exits or is killed."""
    from foretrace.service.app import create_app

    def terminate_with_supervisor(supervisor: multiprocessing.process.BaseProcess) -> None:
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)

    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=terminate_with_supervisor, args=(supervisor,), daemon=True).start()
    return create_app()


def _check_configuration(settings: ServiceSettings, host: str) -> None:
    """Report configuration errors and warnings once, before they would occur in every worker process."""
    from foretrace.database import connection
    from foretrace.runtime.onnx_runtime import require_cuda
    from foretrace.service import keys
    from foretrace.service.http.middleware import LOOPBACK_HOSTS

    if settings.device == "cuda":
        require_cuda()
    engine = connection.connect_database(ModelStore(settings.store), settings.database_url)
    if not ModelStore(settings.store).list_versions():
        logger.warning(
            "The store contains no model. It is polled, and the service becomes ready when `foretrace train` adds one."
        )
    if settings.is_open and host not in LOOPBACK_HOSTS:
        logger.warning(
            "--open on %s: anyone who can reach this address can use and administer the service without an API key.",
            host,
        )
    if not settings.is_open and all(key.revoked for key in keys.list_keys(engine)):
        store_option = "" if settings.store == DEFAULT_STORE else f" --store {shlex.quote(settings.store)}"
        database_hint = " (with the same --database)" if settings.database else ""
        logger.warning(
            "Requests require an API key, but no active key exists. Create one with: foretrace keys create%s%s",
            store_option,
            database_hint,
        )
    engine.dispose()
