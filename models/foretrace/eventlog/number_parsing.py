"""Parsing of locale-formatted numbers: decimal commas, thousands separators, currency signs and `N/A`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import polars as pl

from foretrace.eventlog.column_batches import find_all_match, find_any_match, map_columns, match_pattern, sample_values
from foretrace.eventlog.dialect import DecimalMark
from foretrace.eventlog.value_parsing import NUMBER_FORMATTING_PATTERN

MISSING_VALUE_MARKERS = ["na", "n/a", "nan", "nat", "inf", "-inf", "infinity", "null", "none", "-", "?", "\\n"]
PLAIN_NUMBER_PATTERN = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
DECIMAL_POINT_PATTERN = r"^[-+]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?$"
DECIMAL_COMMA_PATTERN = r"^[-+]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?$"
SAMPLE_VALUE_COUNT = 20  # per column; enough to rule out most text columns without a full scan


def mask_missing_values(column: pl.Series) -> pl.Series:
    """Replace `MISSING_VALUE_MARKERS` and spreadsheet errors, such as `#DIV/0!`, with null."""
    is_marker = column.str.to_lowercase().is_in([*MISSING_VALUE_MARKERS, ""])
    is_error = column.str.contains(r"^#[A-Z][A-Z/0]+[!?]?$")
    return column.set((is_marker | is_error).fill_null(False), None)


def _strip_number_formatting(column: pl.Series) -> pl.Series:
    text = column.str.normalize("NFKC").str.replace_all(NUMBER_FORMATTING_PATTERN, "").str.replace("−", "-")
    # Accounting formats write a negative number as `(12)`, and SAP as `12-`.
    return mask_missing_values(text.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2"))


def normalize_numbers(
    columns: Sequence[pl.Series], known_marks: Mapping[str, DecimalMark]
) -> tuple[list[pl.Series], dict[str, DecimalMark]]:
    """Rewrite each text column that holds unambiguous numbers in Python's notation, and leave the others unchanged.

    An ambiguous column uses its entry in `known_marks`, if there is one. Also returns the decimal mark of each
    column for which one was determined.
    """
    samples = (sample_values(column, SAMPLE_VALUE_COUNT) for column in columns)
    candidate_names = find_all_match(
        samples, lambda cells: _strip_number_formatting(cells).str.contains(r"^[-+0-9.,eE]+$")
    )
    candidates = {column.name: column for column in columns if column.name in candidate_names}
    plain_names = find_all_match(candidates.values(), match_pattern(PLAIN_NUMBER_PATTERN))
    stripped = map_columns(
        (column for name, column in candidates.items() if name not in plain_names), _strip_number_formatting
    )
    plain_names |= find_all_match(stripped, match_pattern(PLAIN_NUMBER_PATTERN))
    candidates |= {column.name: column for column in stripped}

    marked_names = find_any_match(candidates.values(), match_pattern("[.,]"))
    formatted_columns = [column for name, column in candidates.items() if name not in plain_names]
    point_names = plain_names | find_all_match(formatted_columns, match_pattern(DECIMAL_POINT_PATTERN))
    comma_candidates = (
        column for name, column in candidates.items() if name in marked_names or name not in point_names
    )
    comma_names = find_all_match(comma_candidates, match_pattern(DECIMAL_COMMA_PATTERN))

    normalized, decimal_marks = {column.name: column for column in columns}, dict[str, DecimalMark]()
    for name, column in candidates.items():
        matches_point, matches_comma = name in point_names, name in comma_names
        if column.null_count() == len(column) or not (matches_point or matches_comma):
            continue
        if name not in marked_names:
            decimal_marks[name] = ""
        elif matches_point != matches_comma:
            decimal_marks[name] = "." if matches_point else ","
        elif name in known_marks:
            decimal_marks[name] = known_marks[name]
        if name in decimal_marks or name in plain_names:
            normalized[name] = column
    for mark in set(decimal_marks.values()):
        names = marked_names - plain_names if mark == "." else marked_names
        columns_to_rewrite = [normalized[name] for name in names if decimal_marks.get(name) == mark]
        normalized |= {
            column.name: column for column in map_columns(columns_to_rewrite, partial(_replace_marks, mark=mark))
        }
    return list(normalized.values()), decimal_marks


def _replace_marks(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Remove the thousands separators, and replace the decimal `mark` with a point."""
    return cells.str.replace_all({".": ",", ",": r"\.", "": "[.,]"}[mark], "").str.replace(",", ".")


def find_ambiguous_columns(columns: Iterable[pl.Series]) -> set[str]:
    """Return the names of the columns whose mark, as in `1,234`, may be a decimal mark or a thousands separator."""
    stripped = map_columns(columns, _strip_number_formatting)
    names = find_all_match(
        stripped, lambda cells: cells.str.contains(DECIMAL_POINT_PATTERN) & cells.str.contains(DECIMAL_COMMA_PATTERN)
    )
    candidates = [column for column in stripped if column.name in names]
    comma_names, point_names, three_digit_names = (
        find_any_match(candidates, match_pattern(pattern)) for pattern in (",", r"\.", "^[0-9]{3}$")
    )
    # A point is a decimal point, unless the column also has three-digit integers, such as 950 next to 1.234.
    return comma_names | (point_names & three_digit_names)
