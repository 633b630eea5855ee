"""ASGI middleware for origin checks, body size limits, request ids, latency metrics and the access log.

These are combined in one plain ASGI middleware, because each additional layer reduces /predict throughput.
"""

import logging
import random
import re
import time

from fastapi import Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foretrace.core import limits
from foretrace.service.http.error_handlers import build_problem_response
from foretrace.service.monitoring import logs
from foretrace.service.state import ServiceState

logger = logging.getLogger(__name__)
LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})
REQUEST_ID_PATTERN = re.compile(rb"[\w.-]{1,64}")
ORIGIN_PATTERN = re.compile(rb"^https?://[^/]*(?=/[^/])")
MAX_SMALL_BODY_BYTES = 64 * 1024  # a typical /predict body; never rejected because of other clients' uploads
BODY_TOO_LARGE_MESSAGE = f"The request body exceeds the limit of {limits.MAX_BODY_BYTES // limits.MIB} MiB."


class RequestMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._buffered_byte_count = 0  # total body size of all requests in progress

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        service: ServiceState = scope["app"].state.service
        start_time, headers, status_code, received_byte_count = time.perf_counter(), dict(scope["headers"]), 0, 0
        client_request_id = headers.get(b"x-request-id", b"")
        is_valid_id = client_request_id and REQUEST_ID_PATTERN.fullmatch(client_request_id)
        request_id = client_request_id if is_valid_id else b"%016x" % random.getrandbits(64)
        logs.request_id.set(request_id.decode())
        if root_path := service.settings.root_path:
            _apply_root_path(root_path, scope)

        async def receive_within_limit() -> Message:
            nonlocal received_byte_count
            message = await receive()
            chunk_size = len(message.get("body", b""))
            received_byte_count += chunk_size
            self._buffered_byte_count += chunk_size
            if received_byte_count > limits.MAX_BODY_BYTES:
                raise HTTPException(413, BODY_TOO_LARGE_MESSAGE)
            is_buffer_full = self._buffered_byte_count > max(
                received_byte_count, service.settings.max_upload_megabytes * limits.MIB
            )
            if is_buffer_full and chunk_size and received_byte_count > MAX_SMALL_BODY_BYTES:
                raise HTTPException(429, "Too many large requests are in progress. Retry later.")
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status_code
            if message["type"] == "http.response.start":
                status_code = message["status"]
                message["headers"] = [
                    *(map(_strip_redirect_origin, message["headers"]) if status_code == 307 else message["headers"]),
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await (_check_request_headers(service, scope, headers) or self.app)(
                scope, receive_within_limit, send_with_headers
            )
        except ClientDisconnect:
            status_code = 499
        except Exception:
            logger.exception("A request failed.")
            if not status_code:
                await build_problem_response(
                    500, "Internal server error. Search the server log for this X-Request-ID."
                )(scope, receive, send_with_headers)
        finally:
            self._buffered_byte_count -= received_byte_count
        route, model_name, elapsed_seconds = (
            getattr(scope.get("route"), "path", "other"),
            scope.get("model", ""),
            time.perf_counter() - start_time,
        )
        service.metrics.latency(route, status_code, model_name).observe(elapsed_seconds)
        if service.settings.is_access_log_enabled:
            logs.write_access_log(
                method=scope["method"],
                route=route,
                status=status_code,
                model=model_name,
                seconds=round(elapsed_seconds, 6),
            )
        return None


def _apply_root_path(root_path: str, scope: Scope) -> None:
    """Ensure that `scope["path"]` starts with `root_path`, as ASGI requires. Some proxies strip the prefix."""
    scope["root_path"] = root_path
    if not f"{scope['path']}/".startswith(f"{root_path}/"):
        scope["path"] = root_path + scope["path"]


def _strip_redirect_origin(header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
    """Make a `Location` header relative. Behind a proxy, the scheme and host differ from those the client used."""
    name, value = header
    return name, ORIGIN_PATTERN.sub(b"", value) if name == b"location" else value


def _check_request_headers(service: ServiceState, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
    """Return an error response if the origin or `Content-Length` is not allowed, otherwise None."""
    # Kubernetes health probes send the pod's IP address as `Host`.
    is_probe = scope["path"].removeprefix(scope.get("root_path", "")).startswith("/health/")
    if (
        service.settings.is_open
        and not is_probe
        and (error_response := _check_request_origin(service, scope["method"], headers))
    ):
        return error_response
    if int(headers.get(b"content-length", 0)) > limits.MAX_BODY_BYTES:
        return build_problem_response(413, BODY_TOO_LARGE_MESSAGE)
    return None


def _check_request_origin(service: ServiceState, method: str, headers: dict[bytes, bytes]) -> Response | None:
    """Return a 403 response for a disallowed `Host` (DNS rebinding) or a cross-site write (CSRF), otherwise None.

    Without API keys, any web page in the user's browser could otherwise call the service.
    """
    host = headers.get(b"host", b"").decode("latin-1").lower()
    hostname = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if hostname not in LOOPBACK_HOSTS and hostname not in service.allowed_hosts:
        return build_problem_response(
            403, "This Host header is not allowed with --open. Add the host name to FORETRACE_ALLOWED_HOSTS."
        )
    if method not in ("GET", "HEAD"):
        origin, fetch_site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if fetch_site not in (None, b"same-origin", b"none") or (
            origin and origin.decode("latin-1").lower().partition("://")[2] != host
        ):
            return build_problem_response(403, "Cross-site requests are not allowed with --open.")
    return None
