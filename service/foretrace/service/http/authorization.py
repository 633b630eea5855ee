"""Route authorization. Each route declares a scope with `require_access`, which is checked before reading the body."""

from collections.abc import Callable, Collection, Coroutine
from typing import Any, Literal, TypeVar

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from foretrace.service.state import ServiceState

AccessRequirement = Literal["nothing", "any key", "predict", "audit", "admin"]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
RouteHandler = Callable[[Request], Coroutine[Any, Any, Response]]
_requirements_by_endpoint: dict[Callable[..., Any], AccessRequirement] = {}


def require_access(requirement: AccessRequirement) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that declares the `requirement` of an endpoint: "nothing", "any key" or a scope name."""

    def register_endpoint(endpoint: Endpoint) -> Endpoint:
        _requirements_by_endpoint[endpoint] = requirement
        return endpoint

    return register_endpoint


class AuthorizedRoute(APIRoute):
    """Base class of all routes. Construction raises `KeyError` if the endpoint lacks `require_access`."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        if _requirements_by_endpoint[endpoint] != "nothing":
            options["openapi_extra"] = {"security": [{"key": []}]}
        super().__init__(path, endpoint, **options)

    def build_endpoint_handler(self) -> RouteHandler:
        """Return the handler that runs after authorization. Subclasses override it to customize body parsing."""
        return super().get_route_handler()

    def get_route_handler(self) -> RouteHandler:
        endpoint_handler, requirement = self.build_endpoint_handler(), _requirements_by_endpoint[self.endpoint]

        async def handle_with_authorization(request: Request) -> Response:
            service: ServiceState = request.app.state.service
            if not service.settings.is_open:
                request.scope["scopes"] = await _authorize_request(service, dict(request.scope["headers"]), requirement)
            return await endpoint_handler(request)

        return endpoint_handler if requirement == "nothing" else handle_with_authorization


async def _authorize_request(
    service: ServiceState, headers: dict[bytes, bytes], requirement: AccessRequirement
) -> Collection[str]:
    """Return the scopes of the request's API key. Raise HTTP 401 for an invalid key, or 403 for a missing scope."""
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    key = credentials.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
    if (scopes := await service.key_cache.get_scopes(key)) is None:
        raise HTTPException(
            401, f"{service.key_cache.describe_invalid_key(key)} Create a key with `foretrace keys create`."
        )
    if requirement != "any key" and requirement not in scopes:
        raise HTTPException(403, f"The API key lacks the '{requirement}' scope.")
    return scopes
