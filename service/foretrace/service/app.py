"""FastAPI application factory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from foretrace.service import openapi
from foretrace.service.http import error_handlers
from foretrace.service.http.middleware import RequestMiddleware
from foretrace.service.routes import audits, models, operations, pages, predictions, worklists
from foretrace.service.settings import ServiceSettings
from foretrace.service.state import ServiceState


def create_app(settings: ServiceSettings | None = None) -> FastAPI:
    """Create the application. If `settings` is None, they are read from environment variables."""
    resolved_settings = settings or ServiceSettings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service = app.state.service = ServiceState(resolved_settings)
        service.start_background_threads()
        try:
            yield
        finally:
            service.close()

    app = FastAPI(
        title="Foretrace",
        version=version("foretrace"),
        description=(
            "Predicts the next activities and the remaining time of running cases, "
            "and measures the generalization and conformance of process models."
        ),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        # Otherwise any OpenTelemetry exporter in the process receives error messages, which can contain case data.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.operation_id or route.name,
    )
    for router in (predictions.single_case_router, predictions.bulk_router):
        app.include_router(router)
    for route_module in (worklists, audits, models, operations, pages, openapi):
        app.include_router(route_module.router)
    app.mount("/static", StaticFiles(directory=pages.STATIC_DIRECTORY))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_middleware(RequestMiddleware)
    error_handlers.install_error_handlers(app)
    app.openapi = lambda: openapi.build_document(app)  # type: ignore[method-assign]
    return app
