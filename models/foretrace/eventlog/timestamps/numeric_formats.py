"""Parsing of numeric timestamps: Unix epoch times and Excel serial day numbers."""

from collections.abc import Sequence
from typing import cast

import polars as pl

from foretrace.core.errors import InputError
from foretrace.eventlog.timestamps.patterns import COMPACT_PATTERN, EXCEL_UNIX_EPOCH_DAY
from foretrace.eventlog.timestamps.time_zones import MICROSECONDS_PER_DAY

EXCEL_UNIT = "excel"
EPOCH_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
SECONDS_PER_UNIT = EPOCH_UNITS | {"%s": 1.0, "minutes": 60.0, "hours": 3600.0, "days": 86_400.0, EXCEL_UNIT: 86_400.0}
MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS = 6.3e8, 4.1e9  # 1990 and 2100; numbers outside this range are not timestamps
# Integers with a wider span and a wider mean gap than these are too sparse to be the days of a process.
SPARSE_SPAN_DAYS, SPARSE_GAP_DAYS = 1000, 30
NUMBER_PATTERN = r"^[0-9]+([.,][0-9]+)?$"
SHORT_COMPACT_PATTERN = r"^[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])[0-5][0-9]([0-5][0-9])?$"


def detect_unit(column: pl.Series) -> str | None:
    """Infer the unit from the magnitude of the numbers. Returns None for text and for compact dates (`20240314`).

    Raises `InputError` if no unit gives plausible timestamps.
    """
    sample = column.drop_nulls().head(1000)
    if not len(sample) or sample.str.contains(NUMBER_PATTERN).sum() <= len(sample) / 2:
        return None
    if sample.str.contains(COMPACT_PATTERN).all():
        return None
    numbers = _parse_numbers(column).drop_nulls()
    low_quantile, median = cast(float, numbers.quantile(0.2, "lower")), cast(float, numbers.median())
    for unit in (EXCEL_UNIT, *EPOCH_UNITS):
        is_in_range = MIN_EPOCH_SECONDS < _to_epoch_seconds(median, unit) < MAX_EPOCH_SECONDS
        if is_in_range and not _is_implausible_unit(numbers, sample, unit, low_quantile):
            return unit
    raise InputError(
        f"timestamps such as '{sample[0]}' are neither epoch times nor Excel dates. Set --time-format to "
        f"{', '.join(unit for unit in SECONDS_PER_UNIT if unit != '%s')}, or a format such as '%y%m%d%H%M'."
    )


def describe_unit(unit: str) -> str:
    return "Excel day numbers" if unit == EXCEL_UNIT else f"{unit} since 1970"


def is_plausible_time(column: pl.Series, units: Sequence[str] = (EXCEL_UNIT, *EPOCH_UNITS)) -> pl.Series:
    """Return whether each cell is between `MIN_EPOCH_SECONDS` and `MAX_EPOCH_SECONDS` in any of `units`."""
    numbers = _parse_numbers(column)
    seconds = [(numbers - _get_epoch_offset(unit)) * SECONDS_PER_UNIT[unit] for unit in units]
    return pl.select(
        pl.any_horizontal(column.is_between(MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS) for column in seconds)
    ).to_series()


def _is_implausible_unit(numbers: pl.Series, sample: pl.Series, unit: str, low_quantile: float) -> bool:
    """Return whether `numbers` are more likely `%y%m%d%H%M` timestamps or a counter than times in `unit`."""
    if unit != EXCEL_UNIT:
        return sample.n_unique() > 2 and bool(sample.str.contains(SHORT_COMPACT_PATTERN).all())
    span = cast(float, numbers.max()) - low_quantile
    is_sparse = span > max(SPARSE_SPAN_DAYS, SPARSE_GAP_DAYS * numbers.n_unique()) and bool((numbers % 1 == 0).all())
    return is_sparse or _to_epoch_seconds(low_quantile, unit) < MIN_EPOCH_SECONDS


def parse_clocks(column: pl.Series, unit: str) -> pl.DataFrame:
    """Return `ParsedClocks.clocks` for numbers in `unit`. Excel day numbers are local time, and the others UTC."""
    seconds = (_parse_numbers(column) - _get_epoch_offset(unit)) * SECONDS_PER_UNIT[unit]
    microseconds = pl.when(pl.lit(seconds).is_between(-3e9, 8e9)).then(
        (seconds.round(3) if unit == EXCEL_UNIT else seconds) * 1e6
    )
    parsed = pl.select(
        clock=microseconds.round().cast(pl.Int64, strict=False).cast(pl.Datetime("us")),
        offset=pl.lit(None if unit == EXCEL_UNIT else 0, pl.Int32),
    )
    at_midnight = pl.col("clock").dt.epoch("us") % MICROSECONDS_PER_DAY == 0
    return parsed.with_columns(at_midnight=at_midnight, has_clock=~at_midnight | (unit != EXCEL_UNIT))


def _to_epoch_seconds(number: float, unit: str) -> float:
    return (number - _get_epoch_offset(unit)) * SECONDS_PER_UNIT[unit]


def _get_epoch_offset(unit: str) -> int:
    """Return the number that denotes 1970-01-01 in `unit`."""
    return EXCEL_UNIX_EPOCH_DAY if unit == EXCEL_UNIT else 0


def _parse_numbers(column: pl.Series) -> pl.Series:
    return column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
