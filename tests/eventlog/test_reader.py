"""File formats, encodings and error messages of the log reader."""

import gzip
import io
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace.core import limits
from foretrace.core.errors import InputError, LimitError
from foretrace.survival.censoring import read_censored_log
from tests.support.samples import format_csv, list_log_events

HEADER = ["Case ID", "Activity", "Complete Timestamp"]
ROWS = [
    ("007", "Prüfen", datetime(2024, 3, 14, 8)),
    ("007", "Pay, then close", datetime(2024, 4, 2, 15, 30)),
    ("7", "Prüfen", datetime(2024, 5, 1)),
]
EXPECTED_EVENTS = [(case, activity, time.replace(tzinfo=UTC).timestamp()) for case, activity, time in ROWS]


@settings(max_examples=80)
@given(
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    preamble_rows=st.sampled_from([[], [["Export of claims, 2024"], []], [["", "", ""]]]),
    format_header=st.sampled_from([str.upper, str.lower, " {} ".format]),
    time_format=st.sampled_from(
        [
            "%d.%m.%Y %H:%M",
            "%m/%d/%Y %I:%M:%S %p",
            "%Y/%m/%d %H:%M:%S.%f",
            "%d-%b-%y %H:%M",
            "%B %d, %Y %H:%M",
            "%Y%m%d%H%M%S",
            "%a, %d %b %Y %H:%M:%S GMT",
        ]
    ),
    compress=st.sampled_from([bytes, gzip.compress]),
)
def test_read_log_gives_same_events_for_every_csv_variant(
    read_files, separator, newline, encoding, preamble_rows, format_header, time_format, compress
):
    body = [[f" {case}", f"{activity} ", time.strftime(time_format)] for case, activity, time in ROWS]
    rows = [*preamble_rows, list(map(format_header, HEADER)), body[0], [], *body[1:], ["", "", ""]]
    content = format_csv(rows, delimiter=separator, lineterminator=newline).encode(encoding)
    assert list_log_events(read_files(compress(content))) == EXPECTED_EVENTS


def test_read_log_gives_same_events_for_every_file_format(read_files):
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    parquet, archive, workbook_file = io.BytesIO(), io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet)
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr("log.csv", frame.write_csv())
    with xlsxwriter.Workbook(workbook_file) as workbook:
        workbook.add_worksheet("About").write(0, 0, "Exported in May")
        frame.write_excel(workbook, "Events", position=(2, 1))
    for file in (parquet, archive, workbook_file):
        assert list_log_events(read_files(file.getvalue())) == EXPECTED_EVENTS
    assert (
        list_log_events(read_censored_log(frame))
        == list_log_events(read_censored_log(pd.DataFrame(ROWS, columns=HEADER)))
        == EXPECTED_EVENTS
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('case,activity,time\n\n1,"a\nb",2024-03-01\n1,b,\n', "line 5 has no timestamp"),
        ("case,activity,time\n1,a,13/01/2024\n1,b,01/14/2024\n", "line 3: '01/14/2024'"),
        ("case,activity,time\n1,a,24-03-01\n1,b,24-03-02\n", "--time-format"),
        ("case,activity,time\n1,a,2024-03-01\n1,b,c,2024-03-02\n", "line 3 has 4 fields"),
        ('case,activity,time\n1,"a,2024-03-01\n1,b,2024-03-02\n', "line 2"),
        ("case,activity,time\n,a,2024-03-01\n", "line 2 has no case id"),
        ("who,what,when\n1,a,2024-03-01\n", "--case-column. The columns are: who, what, when"),
        ("case,activity,time,time\n1,a,2024-03-01,2024-03-02\n", "two columns"),
        ("case,activity,time\n", "no events"),
        ("", "empty"),
        (
            '<!DOCTYPE log [<!ENTITY x "y">]><log><trace><event><string key="a" value="&x;"/></event></trace></log>',
            "entities",
        ),
        ("<log><trace><event>", "not well formed"),
    ],
)
def test_read_log_error_names_cause(read_files, content, message):
    with pytest.raises(InputError, match=message):
        read_files(content)


def test_read_log_limits_decompressed_size(read_files, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOG_BYTES", 1000)
    with pytest.raises(LimitError):
        read_files(gzip.compress(b"case,activity,time\n" + b"1,a,2024-03-01\n" * 1000))


def test_read_xes_separates_duplicate_trace_names_and_ignores_nested_attributes(read_files):
    nested = '<string key="note" value="n"><string key="concept:name" value="wrong"/></string><list key="items"/>'
    time = '<date key="time:timestamp" value="2024-03-01T08:00:00+01:00"/>'
    event = f'<event>{nested}<string key="concept:name" value="a"/>{time}</event>'
    log = read_files("<log>" + f'<trace><string key="concept:name" value="k"/>{event}</trace>' * 2 + "</log>")
    assert (log.case_ids.to_list(), log.activities.to_list(), log.timezone) == (["k", "k (2)"], ["a", "a"], "+01:00")
