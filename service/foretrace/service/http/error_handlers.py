"""Converts exceptions to RFC 9457 problem details responses."""

import logging
import os
import sqlite3
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from foretrace.bundle.backends import StoreUnreachableError
from foretrace.core.errors import InputError, NotFoundError, SetupError
from foretrace.database.connection import DATABASE_UNAVAILABLE_ERRORS
from foretrace.runtime.worker import WorkerError
from foretrace.service.batching import OverloadedError
from foretrace.service.registry import ModelUnavailableError

logger = logging.getLogger(__name__)
POSTGRES_DISK_FULL = "53100"  # SQLSTATE
PROBLEM_MEDIA_TYPE = "application/problem+json"
STATUS_CODES_BY_ERROR: Mapping[type[Exception], int] = {
    NotFoundError: 404,
    InputError: 422,
    OverloadedError: 429,
    SetupError: 501,
    WorkerError: 503,
    ModelUnavailableError: 503,
}


class FieldError(BaseModel):
    field: str
    message: str


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []


def build_problem_response(
    status_code: int, detail: str, errors: Sequence[FieldError] = (), headers: Mapping[str, str] | None = None
) -> Response:
    # `detail` may quote the request. JSON allows unpaired surrogates, which UTF-8 cannot encode.
    body = ProblemDetails(
        title=HTTPStatus(status_code).phrase,
        status=status_code,
        detail=detail.encode(errors="replace").decode(),
        errors=list(errors),
    )
    default_headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}.get(
        status_code, {}
    )
    return Response(body.model_dump_json(), status_code, {**default_headers, **(headers or {})}, PROBLEM_MEDIA_TYPE)


def _report_validation_errors(errors: Sequence[Any]) -> Response:
    field_errors = []
    for error in errors[:20]:
        location = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in error["loc"])
        field_errors.append(
            FieldError(field=location.removeprefix(".body").removeprefix(".") or "body", message=error["msg"])
        )
    return build_problem_response(
        422, " ".join(f"{error.field}: {error.message}." for error in field_errors[:5]), field_errors
    )


def _report_database_error(error: Exception) -> Response:
    """Log the driver's message. The response omits PostgreSQL's, which can contain a host and a user name."""
    driver_error = getattr(error, "orig", None)
    logger.error("Database operation failed: %s", driver_error or type(error).__name__)
    if isinstance(driver_error, sqlite3.Error):
        cause = f" ({driver_error})"
    else:
        cause = " (its disk is full)" if getattr(driver_error, "sqlstate", None) == POSTGRES_DISK_FULL else ""
    return build_problem_response(503, f"The database is unavailable{cause}. Predictions still work.")


def _report_os_error(error: OSError) -> Response:
    """Log the error with its file name. The response contains the cause, but no server path or URL."""
    logger.error("I/O operation failed: %s", error)
    if isinstance(error, StoreUnreachableError):
        return build_problem_response(503, "The model store cannot be read. Loaded models still work.")
    cause = f": {os.strerror(error.errno)}" if error.errno else ""
    return build_problem_response(
        503, f"An I/O operation failed on the server{cause}. Search the server log for this X-Request-ID."
    )


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _report_validation_errors(error.errors())
    if isinstance(error, HTTPException):
        return build_problem_response(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, DATABASE_UNAVAILABLE_ERRORS):
        return _report_database_error(error)
    if isinstance(error, OSError):
        return _report_os_error(error)
    return build_problem_response(
        next(status_code for error_type, status_code in STATUS_CODES_BY_ERROR.items() if isinstance(error, error_type)),
        str(error),
    )


def install_error_handlers(app: FastAPI) -> None:
    for error_type in (
        RequestValidationError,
        HTTPException,
        OSError,
        *DATABASE_UNAVAILABLE_ERRORS,
        *STATUS_CODES_BY_ERROR,
    ):
        app.add_exception_handler(error_type, _handle_error)
