"""Detection and combination of separate date and time-of-day ("clock") columns."""

import re

import polars as pl
from rapidfuzz import fuzz

from foretrace.core.errors import InputError
from foretrace.eventlog.column_batches import find_all_match, sample_values
from foretrace.eventlog.timestamps import patterns

SAMPLE_VALUE_COUNT = 200
_EXCEL_DAY_ZERO = r"^(1899-12-3[01]|1900-01-01|1970-01-01) "  # the date of a spreadsheet's time-only cells
WORKBOOK_DATE_PATTERN = r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$"  # how fastexcel formats a date cell without a time
_MIDNIGHT = r"[T ]00?:00(:00(\.0+)?)?$"
_CLOCK = r"(?i)^[0-9]{1,2}[:h][0-9]{2}(:[0-9]{2}([.,][0-9]+)?)? ?([ap]m|uhr)?(z|[+-][0-9:]+)?$"
# Only the column name distinguishes this from a number.
_BARE_CLOCK = r"^([0-9]{1,6}|[0-9]{1,2}\.[0-9]{2}(\.[0-9]{2})?|0[.,][0-9]+)$"
_SMALL_INTEGER = r"^[0-9]{1,3}$"  # more likely a duration in minutes than an HMM time that is always before 10:00
_DATE = r"^([0-9]{8}|[0-9]{5}|\w+[-/. ]+\w+[-/., ]+[0-9]{1,4}\.?)$"
_CLOCK_COLUMN_NAME = re.compile(r"time|zeit|uhr|hour|clock|heure|hora|\bora\b|tijd|\btid\b|uzeit|erzet", re.IGNORECASE)
_DURATION_COLUMN_NAME = re.compile(
    r"dur[aeé]|dauer|elapsed|spent|worked|wait|lead|cycle|handl|process|bearbeit|laufzeit|zone|hours", re.IGNORECASE
)
_DATE_OR_TIME = re.compile(r"date|datum|day|time|uhrzeit|zeit|hour")


def is_date_column(column: pl.Series) -> bool:
    """Return whether `column` holds only dates, with no time of day other than midnight."""
    sample = column.drop_nulls().head(SAMPLE_VALUE_COUNT)
    return _is_all_matching(_strip_midnight(sample), _DATE) and _is_all_matching(_strip_midnight(column), _DATE)


def is_clock_column(column: pl.Series) -> bool:
    """Return whether `column` holds times of day, based on its name and on a sample of its values."""
    cells = _strip_excel_day_zero(column.drop_nulls().head(SAMPLE_VALUE_COUNT))
    if _DURATION_COLUMN_NAME.search(column.name):
        return False
    is_hour = column.name.casefold() == "hour"
    is_bare_clock = (
        _CLOCK_COLUMN_NAME.search(column.name)
        and _is_all_matching(cells, _BARE_CLOCK)
        and (is_hour or not _is_all_matching(cells, _SMALL_INTEGER))
    )
    return _is_all_matching(cells, _CLOCK) or bool(
        is_bare_clock and _is_all_matching(_format_clocks(cells), r"^([01]?[0-9]|2[0-4])[:.][0-5][0-9]([:.][0-5]|$)")
    )


def find_date_columns(cells: pl.DataFrame) -> list[str]:
    """Return the names of the columns for which `is_date_column` holds."""
    samples = (sample_values(column, SAMPLE_VALUE_COUNT) for column in cells if column.null_count() < len(column))
    sampled_names = find_all_match(samples, lambda values: _strip_midnight(values).str.contains(_DATE))
    candidates = [column.cast(pl.String) for column in cells if column.name in sampled_names]
    names = find_all_match(candidates, lambda values: _strip_midnight(values).str.contains(_DATE))
    return [name for name in cells.columns if name in names]


def find_clock_columns(cells: pl.DataFrame) -> list[str]:
    """Return the names of the columns for which `is_clock_column` holds. A batched check rules out most first."""
    samples = [sample_values(column, SAMPLE_VALUE_COUNT) for column in cells if column.null_count() < len(column)]
    names = find_all_match(samples, lambda values: _strip_excel_day_zero(values).str.contains(_CLOCK))
    named_as_clock = (sample for sample in samples if _CLOCK_COLUMN_NAME.search(sample.name))
    names |= find_all_match(named_as_clock, lambda values: _strip_excel_day_zero(values).str.contains(_BARE_CLOCK))
    return [column.name for column in cells if column.name in names and is_clock_column(column)]


def find_paired_column(name: str, candidates: list[str], option: str) -> str | None:
    """Return the candidate whose name is most similar to `name`, such as "End Date" for "End Time".

    Raises an `InputError` that names `option` if the two best candidates are about equally similar.
    """

    def compute_similarity(candidate: str) -> float:
        return fuzz.ratio(*(_DATE_OR_TIME.sub("", text.casefold()).strip(" _") for text in (name, candidate)))

    ranked = sorted(candidates, key=compute_similarity, reverse=True)
    if len(ranked) > 1 and compute_similarity(ranked[0]) - compute_similarity(ranked[1]) < 20:
        raise InputError(f"'{name}' can be combined with '{ranked[0]}' or '{ranked[1]}'. Specify one with {option}.")
    return next(iter(ranked), None)


def combine_date_and_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """Concatenate `dates` and `clocks` as text. A date with a null clock is returned without a time."""
    date_texts = _strip_midnight(dates)
    if _is_all_matching(date_texts, "^[0-9]{5}$"):
        date_texts = (date_texts.cast(pl.Int32) - patterns.EXCEL_UNIX_EPOCH_DAY).cast(pl.Date).cast(pl.String)
    return (date_texts + " " + _format_clocks(_strip_excel_day_zero(clocks))).fill_null(date_texts)


def _is_all_matching(cells: pl.Series, pattern: str) -> bool:
    """Return whether `cells` has a non-null value, and all its non-null values match `pattern`."""
    return cells.null_count() < len(cells) and bool(cells.str.contains(pattern).all())


def _strip_midnight(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.replace(_MIDNIGHT, "")


def _strip_excel_day_zero(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.replace(_EXCEL_DAY_ZERO, "")


def _format_clocks(cells: pl.Series) -> pl.Series:
    """Format numeric clocks as HH:MM:SS, and return any other text unchanged.

    Integers are HHMMSS, HHMM or HH, depending on the longest. A number below 1 is a fraction of a day.
    """
    if _is_all_matching(cells, r"^0([.,][0-9]+)?$") and not _is_all_matching(cells, r"^0\.[0-5][0-9]$"):
        seconds = (cells.str.replace(",", ".").cast(pl.Float64) * 86_400).round().cast(pl.Int64).clip(0, 86_399)
        return (seconds * 10**9).cast(pl.Time).cast(pl.String)
    if not _is_all_matching(cells, "^[0-9]{1,6}$"):
        return cells
    width = 2 * -(-cells.str.len_bytes().to_frame().max().item() // 2)
    return cells.str.zfill(width).str.pad_end(6, "0").str.replace(r"(..)(..)(..)", "$1:$2:$3")
