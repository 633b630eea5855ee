"""Errors that a user can correct. The CLI maps them to exit codes, and the service to HTTP responses."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, option or request is invalid. The message names the location and the fix."""


class NotFoundError(InputError):
    """A model, version or audit does not exist."""


class LimitError(InputError):
    """An input or a job exceeds one of the limits in `foretrace.core.limits`."""


class SetupError(RuntimeError):
    """A required package, driver or device is unavailable."""


@contextmanager
def prefix_error_location(location: str) -> Iterator[None]:
    """Prefix the message of an `InputError` with `location`, a file or field name. The error's type is preserved."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{location}: {error}") from None


def require_extra(extra: str, *modules: str) -> None:
    """Raise a `SetupError` with the command that installs `extra` if any of `modules` is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SetupError(
                f"The module {module} is required. Install Foretrace with its '{extra}' extra: pip install '.[{extra}]'"
            )
