"""The cost of columns that nothing uses, counted in polars queries."""

import cProfile
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace.eventlog import attributes, number_parsing
from foretrace.eventlog.reader import read_log

QUERY_METHOD = "'collect' of 'builtins.PyLazyFrame'"
ROW_COUNT = 60
CELL_TEMPLATES = ["code {}", "{}", "{}.25", "1.00{},5", " padded {} ", "2024-01-1{}", "", "completed", '"{}"', "{} €"]


def build_table(extra_column_count, time_template="2024-03-{day:02} {hour:02}:00", transitions=None):
    rows = range(ROW_COUNT)
    columns = {
        "case": [f"c{row // 2}" for row in rows],
        "activity": ["Open", "Close"] * (ROW_COUNT // 2),
        "time": [time_template.format(day=1 + row // 4, hour=row % 4) for row in rows],
    }
    for index in range(extra_column_count):
        template = CELL_TEMPLATES[index % len(CELL_TEMPLATES)]
        columns[f"extra {index}"] = [template.format(row % 7) if row % 9 else None for row in rows]
    table = pl.DataFrame(columns)
    return (
        pl.concat([table.with_columns(phase=pl.lit(transition)) for transition in transitions])
        if transitions
        else table
    )


def count_queries(function, *arguments):
    """Return the count of polars queries that the call runs. Each has a fixed cost."""
    with cProfile.Profile() as profiler:
        function(*arguments)
    (query_count,) = (entry.callcount for entry in profiler.getstats() if QUERY_METHOD in str(entry.code))
    return query_count


def serialize_table(table, file_format):
    output = io.BytesIO()
    getattr(table, f"write_{file_format}")(output)
    return output.getvalue()


@pytest.mark.parametrize(
    ("file_format", "table_options"),
    [
        ("csv", {}),
        ("csv", {"time_template": "2024-03-{day:02}"}),
        ("csv", {"transitions": ["start", "complete"]}),
        ("excel", {}),
        ("parquet", {}),
    ],
)
def test_read_log_query_count_is_independent_of_column_count(read_files, file_format, table_options):
    narrow, wide = (serialize_table(build_table(count, **table_options), file_format) for count in (10, 200))
    assert count_queries(read_files, wide) == count_queries(read_files, narrow)


def test_read_log_reads_header_longer_than_128_kib(read_files):
    table = build_table(1000).rename(lambda name: name.replace("extra", "question " * 20))
    assert len(read_files(table.write_csv()).times) == ROW_COUNT


def test_profile_attributes_runs_few_queries_per_column():
    narrow, wide = (count_queries(attributes.profile_attributes, read_log(build_table(count))) for count in (10, 30))
    assert (wide - narrow) / 20 < 20


CELLS = st.sampled_from([None, "N/A", "7", "950", "1.234", "1,234", "1,5", "2.5", "1.234,5", "(12)", "€ 3", "1e3", "x"])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.lists(CELLS, min_size=1, max_size=3), st.sampled_from([None, ".", ",", ""])), max_size=5))
def test_normalize_numbers_treats_columns_independently(specifications):
    columns = [pl.Series(str(index), cells, pl.String) for index, (cells, _) in enumerate(specifications)]
    known_marks = {str(index): mark for index, (_, mark) in enumerate(specifications) if mark is not None}
    normalized, marks = number_parsing.normalize_numbers(columns, known_marks)
    for column, result in zip(columns, normalized, strict=True):
        (expected,), expected_marks = number_parsing.normalize_numbers([column], known_marks)
        assert (result.to_list(), marks.get(column.name)) == (expected.to_list(), expected_marks.get(column.name))
