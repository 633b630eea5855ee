"""Parsing of a deadline column. Unlike an event timestamp, a cell may be unparsable without rejecting the file."""

import re
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from foretrace.core.errors import InputError
from foretrace.eventlog.dialect import Dialect
from foretrace.eventlog.timestamps import numeric_formats, patterns, text_formats, time_zones
from foretrace.eventlog.timestamps.parser import parse_datetime_column, parse_with_format

FORMAT_OPTION = "--due-format"
MIN_SWAPPED_DATE_COUNT = 3  # distinct dates of each kind; fewer match the pattern of a swap by coincidence
_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"


class ParsedDeadlines(NamedTuple):
    seconds: pl.Series  # epoch seconds; null for an empty or unparsable cell
    notes: list[str]


def parse_deadlines(cells: pl.Series, due_format: str | None, dialect: Dialect, timezone: str) -> ParsedDeadlines:
    """Parse `cells`, in which placeholders are already null. `dialect` is that of the log's event timestamps.

    Raises `InputError` if the column has values but no timestamp, or if the date order of most of it is ambiguous.
    """
    notes: list[str] = []
    if isinstance(cells.dtype, pl.Datetime):
        parsed = parse_datetime_column(cells)
    else:
        parsed = _parse_text(cells, due_format, dialect, notes)
    seconds = _convert_to_deadlines(parsed, timezone, notes)
    if cells.count() and not seconds.count():
        if due_format:
            fixes = [f"change {FORMAT_OPTION} '{due_format}'"]
        else:
            fixes = [f"set {FORMAT_OPTION}, {text_formats.FORMAT_EXAMPLES}"]
        if parsed["clock"].count():
            fixes.append("set --timezone to the zone of its abbreviation")
        raise InputError(
            f"the column has no valid timestamp; its first value is '{str(cells.drop_nulls()[0])[:100]}'. "
            f"Choose another --due-column, or {', or '.join(fixes)}."
        )
    return ParsedDeadlines(seconds, notes)


def _convert_to_deadlines(parsed: pl.DataFrame, timezone: str, notes: list[str]) -> pl.Series:
    """Return Unix seconds. A date expires at the next local midnight, and a timestamp at its own instant."""
    # Databases export a DATE column with 00:00:00 appended. A majority decides, so that one outlier changes nothing.
    is_zero_clock = parsed["has_clock"] & parsed["at_midnight"] & parsed["clock"].is_not_null()
    is_date = ~parsed["has_clock"]
    if is_zero_clock.sum() > parsed["clock"].count() / 2:
        is_date |= is_zero_clock
        notes.append("Most values have the time 00:00, so those are read as dates and expire at the end of the day.")
    seconds = time_zones.convert_clocks_to_utc(parsed, timezone).seconds
    # A date whose offset is that of `timezone` follows its clock changes until the day ends.
    is_local = seconds == time_zones.convert_clocks_to_utc(parsed.select("clock", offset=None), timezone).seconds
    next_midnights = parsed.with_columns(
        pl.col("clock") + pl.duration(days=1), offset=pl.when(~is_local).then("offset"), is_critical=False
    )
    day_ends = time_zones.convert_clocks_to_utc(next_midnights, timezone).seconds
    return pl.select(pl.when(is_date & seconds.is_not_null()).then(day_ends).otherwise(seconds)).to_series()


def _parse_text(cells: pl.Series, due_format: str | None, dialect: Dialect, notes: list[str]) -> pl.DataFrame:
    """Parse each cell with the first parser that accepts it: the explicit format, a text date, or a number."""
    candidates = []
    if time_format := due_format or dialect.time_format:
        formatted = parse_with_format(cells, time_format, FORMAT_OPTION)
        remaining = cells.set(formatted["clock"].is_not_null(), None)
        # The events' format applies only if no other numeric date contradicts it.
        if due_format or not (remaining.str.contains("^[0-9]") & ~remaining.str.contains(_ISO_DATE)).any():
            if not due_format and formatted["clock"].count():
                notes.append(f"Values are read with the events' format '{time_format}'. {FORMAT_OPTION} overrides it.")
            candidates.append(formatted)
            cells = remaining
    parts = text_formats.split_timestamps(cells)
    if due_format:
        day_first = _get_format_order(due_format)
        candidates.append(text_formats.build_clocks(parts, day_first))
    else:
        default_day_first = dialect.day_first if time_format is None else _get_format_order(time_format)
        candidates += [_parse_text_dates(cells, parts, default_day_first, notes), *_parse_numbers(cells, notes)]
    # Rows are selected whole: the offset of one candidate must not be combined with the clock of another.
    rows = pl.concat([candidate.with_row_index() for candidate in candidates], how="diagonal_relaxed")
    rows = rows.sort(pl.col("clock").is_null(), maintain_order=True).unique("index", keep="first")
    return rows.sort("index").drop("index")


def _get_format_order(time_format: str) -> bool | None:
    """Return whether the day precedes the month, or None if `time_format` starts with neither."""
    match = re.match(r"[^%]*%-?([demD])", time_format)
    return match[1] in "de" if match else None


def _parse_text_dates(
    cells: pl.Series, parts: pl.DataFrame, default_day_first: bool | None, notes: list[str]
) -> pl.DataFrame:
    """Detect the date order and return `ParsedClocks.clocks`. If it is ambiguous in a minority, those are null."""
    dates = text_formats.select_dates(parts, cells)
    unordered, year_first = dates.filter(order=text_formats.UNKNOWN_ORDER), dates.filter(order=text_formats.YEAR_FIRST)
    if unordered.is_empty():
        return text_formats.build_clocks(parts, None)
    example = unordered["text"][0]
    date_count = min(group.n_unique(["a", "b", "c"]) for group in (unordered, year_first))
    if date_count >= MIN_SWAPPED_DATE_COUNT and text_formats.is_partly_swapped(unordered, year_first):
        raise InputError(
            f"'{year_first['text'][0]}' and '{example}' have different formats, so a spreadsheet probably swapped "
            f"day and month in some cells. Use the original file, or set {FORMAT_OPTION} if the values are correct."
        )
    try:
        day_first = text_formats.detect_day_first(unordered, default_day_first, FORMAT_OPTION)
    except InputError:
        if 2 * len(unordered) >= dates["order"].count():
            raise
        return text_formats.build_clocks(parts, None)
    if day_first is not None:
        order = "day" if day_first else "month"
        notes.append(f"Dates such as '{example}' are read with the {order} first. {FORMAT_OPTION} overrides it.")
    return text_formats.build_clocks(parts, bool(day_first))


def _parse_numbers(cells: pl.Series, notes: list[str]) -> list[pl.DataFrame]:
    """Return one candidate if most numbers in `cells` are epoch times or Excel dates, and otherwise none."""
    is_number = cells.str.contains(numeric_formats.NUMBER_PATTERN) & ~cells.str.contains(patterns.COMPACT_PATTERN)
    numbers = cells.set(~is_number, None)
    plausible = numbers.set(~numeric_formats.is_plausible_time(numbers), None)
    with suppress(InputError):  # the numbers are not timestamps
        if 2 * plausible.count() >= numbers.count() and (unit := numeric_formats.detect_unit(plausible)):
            notes.append(f"Numbers are read as {numeric_formats.describe_unit(unit)}.")
            in_range = plausible.set(~numeric_formats.is_plausible_time(plausible, [unit]), None)
            return [numeric_formats.parse_clocks(in_range, unit)]
    return []
