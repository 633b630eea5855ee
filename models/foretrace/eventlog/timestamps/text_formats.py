"""Vectorized parsing of text timestamps, with one day/month order for the whole column."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, time, timedelta
from functools import partial
from typing import NamedTuple

import polars as pl

from foretrace.core.errors import InputError
from foretrace.eventlog.options import DataQualityCheck, LogOptions
from foretrace.eventlog.timestamps import patterns, rfc9557
from foretrace.eventlog.timestamps.month_names import resolve_month_numbers

CHUNK_ROW_COUNT = 50_000
UNKNOWN_ORDER, YEAR_FIRST, DAY_FIRST, MONTH_FIRST = range(4)  # the field order that a date's own text implies
FORMAT_EXAMPLES = "such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"


class ParsedClocks(NamedTuple):
    # `clock` is the local time and `offset` its UTC offset in minutes, if any. `has_clock` is false for a plain date,
    # and `at_midnight` is true for that and for 00:00. Text also has a `zone` name, which may be `is_critical`.
    clocks: pl.DataFrame
    day_first: bool | None  # None if no date depends on the order


def parse_without_format(column: pl.Series, locate_row: Callable[[int], str], options: LogOptions) -> ParsedClocks:
    """Parse `column` with the default patterns, and detect the order of day and month from all its cells."""
    parts = split_timestamps(column)
    dates = select_dates(parts, column)
    unordered, day_first = dates.filter(order=UNKNOWN_ORDER), None
    if len(unordered):
        _reject_swapped_dates(unordered, dates.filter(order=YEAR_FIRST), locate_row, options)
        day_first = detect_day_first(unordered, options.default_dialect.day_first, "--time-format")
    return ParsedClocks(build_clocks(parts, bool(day_first)), day_first)


def split_timestamps(column: pl.Series) -> pl.DataFrame:
    """Split each cell into its numeric parts, without deciding the order of day and month."""
    return _split_in_chunks(column, _extract_default_groups, allow_suffix=True)


def select_dates(parts: pl.DataFrame, column: pl.Series) -> pl.DataFrame:
    """Return the date parts with their `row` and `text`. `order` is null for a date that is invalid in either order."""
    is_invalid = pl.col("order").eq(UNKNOWN_ORDER) & (pl.col("a") > 12) & (pl.col("b") > 12)
    return parts.select("a", "b", "c", order=pl.when(~is_invalid).then("order"), text=column).with_row_index("row")


def build_clocks(parts: pl.DataFrame, day_first: bool | None) -> pl.DataFrame:
    """Return `ParsedClocks.clocks`. If `day_first` is None, the `clock` of a date that needs an order is null."""
    if day_first is None:
        return _assemble_clocks(parts.with_columns(pl.when(pl.col("order") != UNKNOWN_ORDER).then("time")))
    return _assemble_clocks(
        parts.with_columns(pl.col("order").replace(UNKNOWN_ORDER, DAY_FIRST if day_first else MONTH_FIRST))
    )


def parse_formatted_text(column: pl.Series, time_format: str, format_option: str) -> pl.DataFrame:
    """Return `ParsedClocks.clocks` for a strptime format, vectorized if possible. Errors name `format_option`."""
    if (pattern := patterns.translate_format(time_format)) is None:
        return _parse_with_strptime(column, time_format, format_option)
    parts = _split_in_chunks(column, partial(_extract_groups, pattern), allow_suffix="[" not in time_format)
    return _assemble_clocks(parts.with_columns(order=YEAR_FIRST))


def _parse_with_strptime(column: pl.Series, time_format: str, format_option: str) -> pl.DataFrame:
    """Call `datetime.strptime` once per distinct value. A value that does not match has a null `clock`."""
    rows = []
    for text in column.drop_nulls().unique():
        try:
            timestamp = datetime.strptime(text, time_format)
        except (ValueError, re.error) as error:
            if not str(error).startswith(("time data", "unconverted", "day")):
                raise InputError(f"{format_option} '{time_format}' is invalid: {error}.") from None
        else:
            offset = timestamp.utcoffset()
            rows.append(
                (text, timestamp.replace(tzinfo=None), None if offset is None else offset // timedelta(minutes=1))
            )
    parsed = pl.DataFrame(rows, {"text": pl.String, "clock": pl.Datetime("us"), "offset": pl.Int32}, orient="row")
    has_clock = bool(re.search("%[HIXc]", time_format))
    parsed = parsed.with_columns(has_clock=has_clock, at_midnight=pl.col("clock").dt.time() == time())
    return column.to_frame("text").join(parsed, "text", "left", maintain_order="left").drop("text")


def _split_in_chunks(
    column: pl.Series, extract_groups: Callable[[pl.Series], pl.DataFrame], allow_suffix: bool
) -> pl.DataFrame:
    """Split `column` into the parts of `_convert_groups` in parallel chunks, and resolve the month names."""

    def split_chunk(start: int) -> pl.DataFrame:
        text = column[start : start + CHUNK_ROW_COUNT].str.to_lowercase()
        if allow_suffix and text.str.ends_with("]").any():
            return _split_with_suffixes(text, extract_groups)
        return _convert_groups(extract_groups(text))

    with ThreadPoolExecutor(min(8, pl.thread_pool_size())) as pool:  # polars uses only one core per column
        parts = pl.concat(pool.map(split_chunk, range(0, max(1, len(column)), CHUNK_ROW_COUNT)))
    if not (month_numbers := resolve_month_numbers(parts["month"].drop_nulls().unique().to_list())):
        return parts
    month = pl.col("month").replace_strict(month_numbers, default=None, return_dtype=pl.Int32)
    return parts.with_columns(pl.col("a", "b").fill_null(month))


def _split_with_suffixes(text: pl.Series, extract_groups: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """Like `_convert_groups`, for text with RFC 9557 suffixes. The zone name of a suffix keeps its brackets."""
    suffixes = text.str.extract_groups(rfc9557.PATTERN).struct.unnest()
    bodies = suffixes["body"].str.strip_chars_end().fill_null(text)
    is_critical = suffixes["critical"].is_not_null() & ~bodies.str.contains(rfc9557.UNKNOWN_LOCAL_OFFSET)
    zone_names = ("[" + suffixes["zone_name"] + "]").cast(pl.Categorical)
    return _convert_groups(extract_groups(bodies)).with_columns(
        pl.col("zone").fill_null(zone_names), is_critical=is_critical
    )


def _extract_groups(pattern: str, text: pl.Series) -> pl.DataFrame:
    """Return one column for each of `patterns.GROUP_NAMES`, which is null if `pattern` lacks that group."""
    groups = text.str.extract_groups(pattern).struct.unnest()
    return groups.with_columns(
        pl.lit(None, pl.String).alias(name) for name in patterns.GROUP_NAMES if name not in groups
    )


def _extract_default_groups(text: pl.Series) -> pl.DataFrame:
    """Match `TIMESTAMP_PATTERN`. The slower text normalization runs only if some cell does not match as it is."""
    if text.head(10).str.contains(patterns.TIMESTAMP_PATTERN).all():
        groups = _extract_groups(patterns.TIMESTAMP_PATTERN, text)
        if groups["c"].null_count() == text.null_count():
            return groups
    return _extract_groups(patterns.TIMESTAMP_PATTERN, patterns.normalize_timestamp_text(text))


def _convert_groups(groups: pl.DataFrame) -> pl.DataFrame:
    """Convert the regex `groups` to typed columns.

    `a`, `b` and `c` are the date fields, `month` is the month name if there is one, and `order` is the field order.
    `time` is in microseconds since midnight, and is null for an invalid timestamp. `offset` is in minutes.
    """

    def cast_group(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int32, strict=False)

    hour, minute, second = (cast_group(name).fill_null(0) for name in ("hour", "minute", "second"))
    meridiem = pl.col("meridiem")
    sign = pl.when(pl.col("hours").str.starts_with("-")).then(-1).otherwise(1)
    offset = cast_group("hours") * 60 + sign * cast_group("minutes").fill_null(0)
    is_valid_hour = pl.when(meridiem.is_null()).then((hour < 24) | (hour + minute + second == 24)).otherwise(hour <= 12)
    lacks_century = pl.any_horizontal(pl.col("a", "c").str.starts_with("00") & (pl.col("a", "c").str.len_bytes() > 2))
    is_valid = ~lacks_century & is_valid_hour & (minute < 60) & (second <= 60) & (offset.abs() < 1440).fill_null(True)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    first_field, second_field = cast_group("a"), cast_group("b")
    order = pl.when(pl.col("c").is_null()).then(None).when(first_field.is_null()).then(MONTH_FIRST)
    order = order.when(pl.col("a").str.len_bytes() == 4).then(YEAR_FIRST).when(second_field.is_null()).then(DAY_FIRST)
    is_utc = pl.col("zone") == "z"
    parts = groups.lazy().select(
        a=first_field,
        b=second_field,
        c=cast_group("c"),
        month=pl.when(first_field.is_null()).then("a").when(second_field.is_null()).then("b"),
        order=order.otherwise(UNKNOWN_ORDER).cast(pl.Int8),
        time=pl.when(is_valid).then((hour * 3600 + minute * 60 + second).cast(pl.Int64) * 1_000_000 + fraction),
        offset=pl.coalesce(offset, pl.when(is_utc).then(0)),
        zone=pl.when(~is_utc).then("zone").cast(pl.Categorical),
        is_critical=pl.lit(False),
        has_clock=pl.col("hour").is_not_null(),
    )
    return parts.with_columns(pl.col("month").cast(pl.Categorical)).collect()


def _assemble_clocks(parts: pl.DataFrame) -> pl.DataFrame:
    """Combine the date fields by their `order`, and add the time of day. Two-digit years are 1969 to 2068."""
    first_field, second_field, third_field = pl.col("a"), pl.col("b"), pl.col("c")
    dates = parts.select(
        "time",
        year=pl.when(order=YEAR_FIRST).then(first_field).otherwise(third_field),
        month=pl.when(order=MONTH_FIRST).then(first_field).otherwise(second_field),
        day=pl.when(order=YEAR_FIRST)
        .then(third_field)
        .when(order=MONTH_FIRST)
        .then(second_field)
        .otherwise(first_field),
    )
    year, month, day = pl.col("year"), pl.col("month"), pl.col("day")
    dates = dates.with_columns(year + pl.when(year < 69).then(2000).when(year < 100).then(1900).otherwise(0))
    month_start = pl.when(month.is_between(1, 12) & year.is_between(1900, 2200)).then(
        pl.date(year.clip(1900, 2200), month.clip(1, 12), 1)
    )
    dates = dates.with_columns(date=month_start.cast(pl.Datetime("us")) + pl.duration(days=day - 1))
    # A day beyond the end of the month overflows into the next month, which identifies the date as invalid.
    is_valid_date = (pl.col("date").dt.month() == month) & (day <= 31)
    clock = pl.when(is_valid_date).then(pl.col("date") + pl.duration(microseconds="time"))
    clocks = dates.select(clock=clock, at_midnight=pl.col("time") == 0)
    return clocks.hstack(parts.select("offset", "zone", "is_critical", "has_clock"))


def is_partly_swapped(unordered: pl.DataFrame, year_first: pl.DataFrame) -> bool:
    """Return whether all `year_first` dates, and none of the `unordered`, are valid with day and month swapped."""
    is_unambiguous = (unordered["a"] > 12) | (unordered["b"] > 12)
    return bool(len(year_first) and (year_first["c"] <= 12).all() and is_unambiguous.all())


def _reject_swapped_dates(
    unordered: pl.DataFrame, year_first: pl.DataFrame, locate_row: Callable[[int], str], options: LogOptions
) -> None:
    """Reject a column that a spreadsheet has partly converted, unless `options` accepts it.

    A spreadsheet that expects the other order swaps day and month if the result is valid, and keeps the rest as text.
    """
    if is_partly_swapped(unordered, year_first):
        message = (
            f"{locate_row(year_first['row'][0])}: '{year_first['text'][0]}' and '{unordered['text'][0]}' "
            "have different formats. A spreadsheet probably swapped day and month in some cells, "
            "which --time-format cannot undo. Use the original file."
        )
        options.reject_unless_accepted(DataQualityCheck.MIXED_DATES, message)


def detect_day_first(dates: pl.DataFrame, default: bool | None, format_option: str) -> bool | None:
    """Return whether the day precedes the month, by majority of the fields above 12, or `default` if there are none.

    Raises an `InputError` that names `format_option` if the order is ambiguous and `default` is None.
    """
    first, second, third = dates["a"], dates["b"], dates["c"]
    day_first_count, month_first_count = (first > 12).sum(), (second > 12).sum()
    # In 24-03-01 the year may be the first field. Years have fewer distinct values than days.
    may_be_year_first = (
        (third <= 31).all() and not month_first_count and first.n_unique() <= third.n_unique() and (first > 12).all()
    )
    if default is None and (
        may_be_year_first or (not day_first_count and not month_first_count and (first != second).any())
    ):
        raise InputError(
            f"the order of day and month is ambiguous in timestamps such as '{dates['text'][0]}'. "
            f"Set {format_option}, {FORMAT_EXAMPLES}."
        )
    return day_first_count >= month_first_count if day_first_count or month_first_count else default
