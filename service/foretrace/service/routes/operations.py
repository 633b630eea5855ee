"""Routes for health checks, Prometheus metrics and API key scopes."""

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from foretrace.service.http.authorization import AuthorizedRoute, require_access
from foretrace.service.keys import SCOPES
from foretrace.service.routes.models import get_live_metrics
from foretrace.service.state import CurrentService

router = APIRouter(tags=["Operations"], route_class=AuthorizedRoute)


class HealthResponse(BaseModel):
    status: str


@router.get("/health/live", operation_id="live", summary="Check liveness")
@require_access("nothing")
async def check_liveness() -> HealthResponse:
    """Return 200 if the process is responsive."""
    return HealthResponse(status="live")


@router.get("/health/ready", operation_id="ready", summary="Check readiness")
@require_access("nothing")
async def check_readiness(service: CurrentService) -> HealthResponse:
    """Return 200 if a model is loaded and warmed up, otherwise 503. Like /predict, it does not need the database."""
    if not service.registry.active_models:
        hints = [state.resolution.recovery_hint for state in service.registry.model_states.values()]
        if hints and not service.settings.is_open:  # this route is unauthenticated, so omit the model names
            hints = ["No model in the store can be served. See the server log or `foretrace models list`."]
        raise HTTPException(503, " ".join(hints) or "No model is loaded. Add one with `foretrace train`.")
    return HealthResponse(status="ready")


@router.get("/metrics", operation_id="metrics", summary="Get Prometheus metrics", response_class=PlainTextResponse)
@require_access("any key")
def get_metrics(service: CurrentService) -> PlainTextResponse:
    """Return the Prometheus metrics, aggregated over all worker processes of this replica."""
    active_models = [
        (model.version, get_live_metrics(service, model)) for model in service.registry.active_models.values()
    ]
    return PlainTextResponse(service.metrics.render_exposition(active_models), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class KeyScopesResponse(BaseModel):
    scopes: list[str]


@router.get("/key", operation_id="key_scopes", summary="Get the scopes of the API key")
@require_access("any key")
async def get_key_scopes(request: Request) -> KeyScopesResponse:
    """Return the scopes of the request's API key, or all scopes if the service runs with `--open`."""
    return KeyScopesResponse(scopes=list(request.scope.get("scopes", SCOPES)))
