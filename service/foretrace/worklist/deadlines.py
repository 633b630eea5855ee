"""Resolve each case's deadline from `due_column`, or from a `due` duration after the start of the case."""

import re
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from foretrace.core.arrays import BoolArray, Float64Array
from foretrace.core.durations import parse_duration
from foretrace.core.errors import prefix_error_location
from foretrace.eventlog import column_aliases, label_normalization
from foretrace.eventlog.log import EventLog
from foretrace.eventlog.timestamps.deadline_column import FORMAT_OPTION, parse_deadlines
from foretrace.eventlog.timestamps.parser import mask_placeholders
from foretrace.worklist.options import WorklistOptions

_CONDITIONAL_RULE_PATTERN = re.compile(r"(.+?)=(.*):([^:]+)", re.DOTALL)  # COLUMN=VALUE:DURATION


class DeadlineRule(NamedTuple):
    column: str | None  # None if the rule applies to every case
    value: str
    seconds: float  # from the start of the case


class ResolvedDeadlines(NamedTuple):
    seconds: Float64Array  # [cases]: Unix seconds; NaN without a deadline
    notes: list[str]


def parse_deadline_rules(options: WorklistOptions) -> list[DeadlineRule]:
    """Parse `options.due`. The first matching rule applies to a case, so unconditional rules are sorted last."""
    rules = []
    with prefix_error_location("due"):
        for due in [options.due] if isinstance(options.due, timedelta) else column_aliases.to_name_tuple(options.due):
            if isinstance(due, str) and (match := _CONDITIONAL_RULE_PATTERN.fullmatch(due)):
                rules.append(DeadlineRule(match[1].strip(), match[2], parse_duration(match[3])))
            else:
                rules.append(DeadlineRule(None, "", parse_duration(due)))
    return sorted(rules, key=lambda rule: rule.column is None)


def resolve_deadlines(
    options: WorklistOptions,
    current_values: pl.DataFrame,
    case_ids: pl.Series,
    start_times: Float64Array,
    log: EventLog,
) -> ResolvedDeadlines:
    """Return each case's deadline. A value in `options.due_column` takes precedence over `options.due`.

    `current_values` has one row per case, with the columns that `options` name. `start_times` are in Unix seconds.
    """
    seconds, notes = np.full(len(case_ids), np.nan), list[str]()
    if options.due_column:
        seconds, notes = _read_deadline_column(current_values[options.due_column], case_ids, log, options.due_format)
    for column, value, duration_seconds in parse_deadline_rules(options):
        is_match = (
            np.ones(len(case_ids), bool)
            if column is None
            else _has_value(current_values[column].cast(pl.String), value)
        )
        seconds = np.where(np.isnan(seconds) & is_match, start_times + duration_seconds, seconds)
        if column and not is_match.any():
            present_values = ", ".join(current_values[column].cast(pl.String).drop_nulls().unique().sort().head(10))
            notes.append(f"No listed case has '{value}' in '{column}'. Its values are: {present_values or 'none'}.")
    if options.has_deadlines and (missing_count := np.isnan(seconds).sum()):
        notes.append(f"{missing_count:,} cases have no deadline and are listed last.")
    return ResolvedDeadlines(seconds, notes)


def _read_deadline_column(
    cells: pl.Series, case_ids: pl.Series, log: EventLog, due_format: str | None
) -> ResolvedDeadlines:
    """Parse `cells` together with the rest of their column, so that the result is independent of the listed cases."""
    column = pl.DataFrame({"case": log.event_case_indices, "cell": log.verbatim_columns[cells.name]})
    case_values = column.drop_nulls().unique(maintain_order=True)["cell"]
    with prefix_error_location(f"'{cells.name}'"):
        parsed = parse_deadlines(mask_placeholders(case_values), due_format, log.dialect, log.timezone)
    deadline_by_value = pl.DataFrame({"cell": case_values, "seconds": parsed.seconds}).unique("cell")
    seconds = cells.to_frame("cell").join(deadline_by_value, "cell", "left", maintain_order="left")["seconds"]
    notes = [f"'{cells.name}': {note}" for note in parsed.notes]
    if len(invalid_indices := (seconds.is_null() & mask_placeholders(cells).is_not_null()).arg_true()):
        first_index = invalid_indices[0]
        notes.append(
            f"{len(invalid_indices):,} cases have a value in '{cells.name}' that is invalid or ambiguous as a time and "
            f"is treated as empty, such as '{str(cells[first_index])[:100]}' in case '{case_ids[first_index]}'. "
            f"If it is a time, give {FORMAT_OPTION}."
        )
    return ResolvedDeadlines(seconds.to_numpy(), notes)


def _has_value(cells: pl.Series, value: str) -> BoolArray:
    cells, value_key = cells.fill_null(""), label_normalization.compute_category_key(value)
    return cells.is_in(
        [cell for cell in cells.unique() if label_normalization.compute_category_key(cell) == value_key]
    ).to_numpy()
