"""Apply an elementwise operation to many text columns at once.

A polars call has a fixed cost of about 0.2 ms, which dominates on a wide table with few rows. These functions
concatenate columns into batches, so that the number of calls depends on the cell count and not on the column count.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

import numpy as np
import polars as pl

BATCH_CELL_COUNT = 1 << 19  # a batch ends with the column that reaches this size

ElementwiseFunction = Callable[[pl.Series], pl.Series]


def map_columns(columns: Iterable[pl.Series], transform: ElementwiseFunction) -> list[pl.Series]:
    """Return `transform(column)` for each column, under the column's name."""
    results = []
    for batch, cells, offsets in _concatenate_batches(columns):
        transformed = transform(cells)
        results += [
            transformed.slice(offset, len(column)).alias(column.name)
            for column, offset in zip(batch, offsets, strict=False)
        ]
    return results


def find_any_match(columns: Iterable[pl.Series], predicate: ElementwiseFunction) -> set[str]:
    """Return the names of the columns in which `predicate` is true for some cell. Null counts as false."""
    names = set[str]()
    for batch, cells, offsets in _concatenate_batches(columns):
        is_match = predicate(cells).fill_null(False).to_numpy()
        names.update(
            column.name
            for column, offset in zip(batch, offsets, strict=False)
            if np.any(is_match[offset : offset + len(column)])
        )
    return names


def find_all_match(columns: Iterable[pl.Series], predicate: ElementwiseFunction) -> set[str]:
    """Return the names of the columns in which `predicate` is false for no cell. Null counts as true."""
    columns = list(columns)
    return {column.name for column in columns} - find_any_match(columns, lambda cells: ~predicate(cells))


def match_pattern(pattern: str) -> ElementwiseFunction:
    """Return the predicate that a cell contains the regex `pattern`."""
    return lambda cells: cells.str.contains(pattern)


def sample_values(column: pl.Series, count: int) -> pl.Series:
    """Return the first `count` cells as text, or the first `count` non-null cells if those are all null."""
    head = column.head(count)
    return (column.drop_nulls().head(count) if head.null_count() == len(head) else head).cast(pl.String)


def _concatenate_batches(columns: Iterable[pl.Series]) -> Iterator[tuple[list[pl.Series], pl.Series, list[int]]]:
    """Yield the columns of each batch, their concatenated cells, and the offset of each column in those cells."""
    remaining = iter(columns)
    while True:
        batch, cell_count = [], 0
        for column in remaining:
            batch.append(column)
            if (cell_count := cell_count + len(column)) >= BATCH_CELL_COUNT:
                break
        if not batch:
            return
        yield batch, pl.concat(batch, rechunk=len(batch) > 1), list(accumulate(map(len, batch), initial=0))
