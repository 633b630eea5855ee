"""Selection and profiling of attribute columns: type inference and target leakage detection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from foretrace.core.errors import InputError
from foretrace.eventlog import column_aliases, label_normalization, number_parsing, target_leakage
from foretrace.eventlog.column_batches import find_all_match, map_columns, match_pattern
from foretrace.eventlog.log import EventLog
from foretrace.eventlog.timestamps import patterns
from foretrace.eventlog.timestamps.parser import mask_placeholders

AttributeKind = Literal["category", "quantity", "time"]
MAX_LEAKAGE_SAMPLE_CASES = 20_000  # upper bound on the cases that are tested for target leakage
# A column with more distinct values holds ids or free text, and is counted without normalization.
MAX_NORMALIZED_VALUES = 50_000


@dataclass(frozen=True)
class AttributeProfile:
    """The profile of one attribute column. The field names are keys of `inspect --json`."""

    name: str
    kind: AttributeKind
    distinct_values: int
    hindsight: str | None  # description of the suspected target leakage, if any
    gives_away_end: bool  # the column leaks the duration or the running status, and not only the variant


def select_attributes(log: EventLog, names: Sequence[str], quantities: Sequence[str] = ()) -> EventLog:
    """Return `log` with only the attributes in `names`, renamed to the caller's spelling. Absent names are skipped.

    Raises `InputError` if a column in `quantities` has a value that is not an unambiguous number.
    """
    matches = column_aliases.match_names(log.attributes.columns, names)
    selected_columns = pl.DataFrame([log.attributes[log_name].alias(name) for name, log_name in matches.items()])
    log_marks = log.dialect.decimal_marks
    decimal_marks = {name: log_marks[log_name] for name, log_name in matches.items() if log_name in log_marks}
    for column in selected_columns:
        if column.name in quantities and column.name not in decimal_marks:
            _require_numbers(column)
    return replace(log, attributes=selected_columns, dialect=replace(log.dialect, decimal_marks=decimal_marks))


def _require_numbers(column: pl.Series) -> None:
    is_ambiguous = bool(number_parsing.find_ambiguous_columns([column.unique()]))
    cells = number_parsing.mask_missing_values(column)
    is_invalid = (
        cells.str.contains("[.,]") if is_ambiguous else ~cells.str.contains(number_parsing.PLAIN_NUMBER_PATTERN)
    )
    if len(invalid_cells := cells.filter(is_invalid)):
        cause = (
            "is ambiguous: it may contain a decimal mark or a thousands separator"
            if is_ambiguous
            else "is not a number"
        )
        fix = "Use plain numbers, such as 1234 or 1.2340, or train with --category."
        raise InputError(f"Attribute '{column.name}': '{invalid_cells[0]}' {cause}. {fix}")


def profile_attributes(log: EventLog) -> list[AttributeProfile]:
    """Return the kind, the distinct value count and the suspected target leakage of each attribute of `log`."""
    sample = log.select_cases(np.arange(0, len(log), 1 + len(log) // MAX_LEAKAGE_SAMPLE_CASES))
    variant_detector = target_leakage.VariantLeakageDetector(sample)
    unique_columns = [column.drop_nulls().unique() for column in log.attributes]
    non_numeric_kinds = _classify_non_numeric_columns(unique_columns)
    first_event_columns = (
        map_columns(sample.attributes[sample.offsets[:-1]], number_parsing.mask_missing_values)
        if unique_columns
        else []
    )
    profiles = []
    for column, unique_values, first_event_values in zip(
        log.attributes, unique_columns, first_event_columns, strict=True
    ):
        duration_leakage = target_leakage.detect_duration_leakage(sample, first_event_values)
        leakage = duration_leakage or variant_detector.detect_leakage(column.name)
        kind = non_numeric_kinds.get(column.name) or _classify_numeric_column(
            column.drop_nulls(), unique_values, len(log)
        )
        profiles.append(
            AttributeProfile(column.name, kind, _count_categories(unique_values), leakage, duration_leakage is not None)
        )
    return profiles


def normalize_categories(column: pl.Series) -> pl.Series:
    """Replace each value of the categorical `column` by its most frequent spelling."""
    replacements = label_normalization.build_spelling_replacements(column, label_normalization.compute_category_key)
    return column.replace(replacements)


def _count_categories(unique_values: pl.Series) -> int:
    if len(unique_values) > MAX_NORMALIZED_VALUES:
        return len(unique_values)
    return len(set(map(label_normalization.compute_category_key, unique_values)))


def _classify_non_numeric_columns(unique_columns: Sequence[pl.Series]) -> dict[str, AttributeKind]:
    """Return the kind of each column that has a value other than a plain number, by name."""
    numeric_names = find_all_match(unique_columns, match_pattern(number_parsing.PLAIN_NUMBER_PATTERN))
    text_columns = [column for column in unique_columns if column.name not in numeric_names]
    ambiguous_names = number_parsing.find_ambiguous_columns(text_columns)
    decimal_matches = map_columns(text_columns, match_pattern(r"^-?[0-9]*[.,][0-9]+$"))
    date_matches = map_columns((column.head(1000) for column in text_columns), _match_dates)
    kinds = dict[str, AttributeKind]()
    for is_decimal, is_date in zip(decimal_matches, date_matches, strict=True):
        # A mostly decimal column is a quantity despite invalid cells, which `select_attributes` then reports.
        if is_decimal.name in ambiguous_names or is_decimal.sum() > len(is_decimal) / 2:
            kinds[is_decimal.name] = "quantity"
        else:
            kinds[is_date.name] = "time" if is_date.any() and is_date.all() else "category"
    return kinds


def _match_dates(cells: pl.Series) -> pl.Series:
    """Return whether each cell is a date, with null for a placeholder."""
    text = patterns.normalize_timestamp_text(mask_placeholders(cells).str.to_lowercase())
    return text.str.contains(patterns.TIMESTAMP_PATTERN)


def _classify_numeric_column(column: pl.Series, unique_values: pl.Series, case_count: int) -> AttributeKind:
    """Classify a `column` of plain numbers without nulls. Values with leading zeros are codes, hence categories."""
    numbers = column.cast(pl.Float64).to_numpy()
    if unique_values.str.contains("^0[0-9]").any():
        return "category"
    if (numbers % 1).any() or numbers.min() < 0 or len(unique_values) > min(500, max(10, case_count / 8)):
        return "quantity"
    # Among repeated integers, amounts are mostly multiples of 5, and ages and scores fill a short range. Ids do
    # neither.
    is_dense_range = len(unique_values) > 0.7 * (np.ptp(numbers) + 1) and numbers.min() != 1 and numbers.max() <= 100
    return "quantity" if is_dense_range or (numbers % 5 == 0).mean() > 0.7 else "category"
