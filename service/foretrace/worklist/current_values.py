"""Each case's current value in the columns that the worklist's options name."""

import polars as pl

from foretrace.core.arrays import Int64Array
from foretrace.eventlog import column_aliases
from foretrace.eventlog.log import EventLog

MIN_REPEATED_FRACTION = 0.1  # of the rows that follow a value in their case; with fewer, only changes are recorded


def select_current_values(log: EventLog, rows: Int64Array, due_column: str | None) -> pl.DataFrame:
    """Return the latest non-empty cell up to each of `rows`, for each column of `log.verbatim_columns`.

    If `due_column` repeats its value from row to row, an empty cell clears the deadline, unless the row's other
    attributes are all empty too.
    """
    if not log.verbatim_columns.width:
        return log.verbatim_columns
    case_indices = pl.Series(log.event_case_indices)
    current_values = log.verbatim_columns.select(pl.all().forward_fill().over(case_indices))
    if due_column and _is_snapshot_column(log.verbatim_columns[due_column], case_indices):
        other_attributes = log.attributes.drop(
            column_aliases.to_name_tuple(column_aliases.match_name(log.attributes.columns, due_column))
        )
        is_snapshot_row = pl.any_horizontal(
            not other_attributes.width, *(cells.is_not_null() for cells in other_attributes)
        )
        current_values = current_values.with_columns(
            pl.when(is_snapshot_row).then(log.verbatim_columns[due_column]).otherwise(due_column).alias(due_column)
        )
    return current_values[rows]


def _is_snapshot_column(cells: pl.Series, case_indices: pl.Series) -> bool:
    previous_cells = cells.shift()
    follows_value = previous_cells.is_not_null() & (case_indices.diff() == 0)
    repeat_count = (follows_value & (cells == previous_cells)).sum()
    return bool(repeat_count > MIN_REPEATED_FRACTION * int(follows_value.sum()))
