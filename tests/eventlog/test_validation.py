"""Data quality checks: outlier dates, implausible role columns and unescaped quotes."""

import polars as pl
import pytest

from foretrace.core.errors import InputError
from foretrace.demo.simulation import simulate_claims
from foretrace.eventlog.options import LogOptions
from foretrace.eventlog.reader import read_log

TIME = pl.col("timestamp")
CLAIMS = simulate_claims(600)


@pytest.mark.parametrize("row", [40, 2000, len(CLAIMS) - 1])
@pytest.mark.parametrize(
    "outlier_time",
    [
        TIME.dt.offset_by("1y"),
        TIME.dt.offset_by("-10y"),
        *(pl.datetime(year, 1, 1, time_zone="UTC") for year in (1970, 2099)),
    ],
)
def test_read_log_rejects_outlier_date_with_row_number(row, outlier_time):
    frame = CLAIMS.with_columns(timestamp=pl.when(pl.int_range(pl.len()) == row).then(outlier_time).otherwise(TIME))
    with pytest.raises(InputError, match=f"row {row + 1}: .*--accept far-dates"):
        read_log(frame)
    assert len(read_log(frame, LogOptions(accept=["far-dates"]))) == 600


def test_read_log_accepts_old_ticket_in_backlog():
    shifted_time = pl.when(case_id="C-1").then(TIME.dt.offset_by("-2y")).otherwise(TIME)
    assert len(read_log(simulate_claims(20, days=5).with_columns(timestamp=shifted_time))) == 20


@pytest.mark.parametrize(
    ("replaced_columns", "option"),
    [({"case_id": pl.int_range(pl.len()) * 7}, "--case-column"), ({"activity": "channel"}, "--activity-column")],
)
def test_read_log_rejects_implausible_role_column_unless_specified(replaced_columns, option):
    frame = CLAIMS.with_columns(**replaced_columns)
    with pytest.raises(InputError, match=option):
        read_log(frame)
    assert len(read_log(frame, LogOptions(case_column="case_id", activity_column="activity")).times) == len(CLAIMS)


def test_read_log_accepts_quoted_multiline_comment(read_files):
    log = read_files('case,activity,time,note\n1,a,2024-03-01,"Called, no answer.\n2024-03-01, again"\n')
    assert log.attributes["note"][0].count("\n") == 1
