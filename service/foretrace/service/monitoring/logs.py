"""Structured logging in JSON Lines. No request body, query string or header is logged, except the request id."""

import asyncio
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from pydantic_core import to_json

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def format_log_line(level: str, message: str, **fields: object) -> str:
    return to_json(
        {"time": datetime.now(UTC), "level": level, "message": message, "request_id": request_id.get(), **fields}
    ).decode()


def write_access_log(**fields: object) -> None:
    """Write one record directly to stdout. A `logging` record would cost a tenth of a prediction's time."""
    sys.stdout.write(format_log_line("info", "request", **fields) + "\n")
    asyncio.get_running_loop().call_soon(sys.stdout.flush)  # one system call for all responses of a batch


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info and record.exc_info[1]
        # An exception message may contain case data, so only the type and the stack trace are logged.
        error_fields = (
            {"error": type(error).__name__, "stack": traceback.format_tb(error.__traceback__)} if error else {}
        )
        return format_log_line(record.levelname.lower(), record.getMessage(), **error_fields)


LOGGING_CONFIGURATION = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"json": {"class": "logging.StreamHandler", "formatter": "json", "stream": "ext://sys.stderr"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
    "loggers": {"foretrace": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
