"""Parsing of single values. Logs and requests share these rules, so this module does not import polars."""

import math
import re
import unicodedata
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

from foretrace.core.errors import InputError

CellValue = str | bool | int | float | None

NUMBER_FORMATTING_PATTERN = r"[\s'’$€£¥%]"  # digit grouping, currency and percent signs
_NUMBER_FORMATTING = re.compile(NUMBER_FORMATTING_PATTERN)
_INTEGER = re.compile(r"(-?\d+)([.,]0+)?")
_UTC_OFFSET = re.compile(r"([+-])([01][0-9]|2[0-3]):([0-5][0-9])")


def normalize_label(text: str) -> str:
    """Collapse each run of whitespace to one space, trim the ends, and compose accents (NFC)."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def normalize_category(value: CellValue) -> str | None:
    """Return the canonical text of a category, or None if it is missing.

    `1120`, `1120.0` and `"1 120"` give the same text, as do `true` and `"TRUE"`.
    """
    text = "" if value is None else str(value).strip()
    lowercase_text = text.lower()
    if lowercase_text in ("", "nan"):
        return None
    if lowercase_text in ("true", "false"):
        return lowercase_text
    integer_match = _INTEGER.fullmatch(_NUMBER_FORMATTING.sub("", text))
    return integer_match[1] if integer_match else unicodedata.normalize("NFC", text)


def parse_quantity(value: CellValue) -> float:
    """Return `value` as a finite float, or NaN."""
    try:
        number = math.nan if value is None else float(value)
    except (ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def parse_timezone(name: str) -> tzinfo:
    """Return the time zone for an IANA name or an offset such as `+01:00`. Raises `InputError` for any other."""
    if (zone := find_timezone(name)) is None:
        raise InputError(f"'{name}' is not a time zone. Set --timezone to a value such as Europe/Berlin or +01:00.")
    return zone


def find_timezone(name: str) -> tzinfo | None:
    """Return the time zone for an offset or a case-insensitive IANA name, or None if `name` is neither."""
    if offset := _UTC_OFFSET.fullmatch(name):
        return timezone(timedelta(hours=int(offset[1] + offset[2]), minutes=int(offset[1] + offset[3])))
    if name.upper() == "UTC":
        return UTC
    key = _load_zone_keys().get(name.lower())
    return _load_zone(key) if key else None


@cache
def _load_zone_keys() -> dict[str, str]:
    return {key.lower(): key for key in resources.files("tzdata").joinpath("zones").read_text("utf-8").split()}


@cache
def _load_zone(key: str) -> ZoneInfo:
    """Load from the `tzdata` package. `ZoneInfo(key)` prefers the system's database, which differs between hosts."""
    with resources.files("tzdata").joinpath(f"zoneinfo/{key}").open("rb") as file:
        return ZoneInfo.from_file(file, key)
