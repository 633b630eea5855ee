"""Parsing of `due_column`, through the worklist."""

import io
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter

from foretrace import api
from foretrace.eventlog.options import LogOptions
from tests.support.servers import run_command

ISO_TIMESTAMP = "2026-03-20 09:00:00"


@pytest.fixture(scope="module")
def model(trained_store_directory):
    return api.load("claims", store=trained_store_directory)


def build_export(due_values, timestamp=ISO_TIMESTAMP):
    case_ids = [f"C{index}" for index in range(len(due_values))]
    return pl.DataFrame({"case_id": case_ids, "activity": "Register claim", "timestamp": timestamp, "due": due_values})


def list_deadlines(model, source, timezone=None, time_format=None, **options):
    """Return each case's UTC deadline as `MM-DD HH:MM`, in case order, and the notes as one string."""
    log_options = LogOptions(timezone=timezone, time_format=time_format)
    worklist = model.worklist(source, due_column="due", reading=log_options, **options)
    return worklist.cases.sort("case_id")["deadline"].dt.to_string("%m-%d %H:%M").to_list(), " ".join(worklist.notes)


@pytest.mark.parametrize(
    ("due_values", "expected"),
    [
        (["2026-04-01", "2026-04-03 17:00"], ["04-02 00:00", "04-03 17:00"]),
        (["2026-04-01", "2026-04-03 00:00"], ["04-02 00:00", "04-03 00:00"]),
        (["2026-04-01 00:00:00", "2026-04-03 17:00:00"], ["04-01 00:00", "04-03 17:00"]),
        (["2026-04-01 00:00:00"] * 2 + ["2026-04-03 17:00:00"], ["04-02 00:00"] * 2 + ["04-03 17:00"]),
        (["2026-04-01 24:00"], ["04-02 00:00"]),
        (["46113", "46115.5", "2958465", "2026-04-05"], ["04-02 00:00", "04-03 12:00", None, "04-06 00:00"]),
        (["2026-04-01", "15/04/2026"], ["04-02 00:00", "04-16 00:00"]),
        (["2026-04-01", "2026-04-02", "05/04/2026"], ["04-02 00:00", "04-03 00:00", None]),
        (["2026-04-01[Asia/Tokyo]", "2026-04-01T10:00+02:00[Europe/Berlin]"], ["04-01 15:00", "04-01 08:00"]),
        ([datetime(2026, 4, 1), datetime(2026, 4, 3, 17)], ["04-02 00:00", "04-03 17:00"]),
        ([datetime(2026, 4, 1, tzinfo=ZoneInfo("Asia/Tokyo"))], ["04-01 15:00"]),
        ([datetime(2026, 4, 1, tzinfo=UTC), datetime(2026, 4, 3, 17, tzinfo=UTC)], ["04-01 00:00", "04-03 17:00"]),
        ([date(2026, 4, 1), None], ["04-02 00:00", None]),
        (["", "N/A"], [None, None]),
    ],
)
def test_deadline_column_parses_each_cell_independently(model, due_values, expected):
    assert list_deadlines(model, build_export(due_values))[0] == expected


def test_deadline_column_reads_workbook_date_beside_timestamp(model, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "yyyy-mm-dd"}) as workbook:
        export, sheet = build_export([datetime(2026, 4, 1), datetime(2026, 4, 3, 17)]), workbook.add_worksheet()
        for row_index, row in enumerate([export.columns, *export.rows()]):
            sheet.write_row(row_index, 0, row)
    assert list_deadlines(model, tmp_path / "log.xlsx")[0] == ["04-02 00:00", "04-03 17:00"]


@pytest.mark.parametrize(
    ("timezone", "due_value", "expected"),
    [
        ("Europe/Berlin", "2026-03-29", "03-29 22:00"),
        ("Europe/Berlin", "2026-10-25", "10-25 23:00"),
        ("Europe/Berlin", datetime(2026, 3, 29, tzinfo=ZoneInfo("Europe/Berlin")), "03-29 22:00"),
        ("Africa/Cairo", "2026-04-24", "04-24 21:00"),
    ],
)
def test_date_deadline_expires_at_end_of_local_day(model, timezone, due_value, expected):
    assert list_deadlines(model, build_export([due_value]), timezone)[0] == [expected]


@pytest.mark.parametrize("text", ["Paused", "5", "2026-02-30", "31/31/2026", "2026-04-07 TBC", "see note 5"])
def test_unparsable_cell_has_no_deadline_and_is_counted(model, text):
    deadlines, notes = list_deadlines(model, build_export([text, "04/13/2026", "04/07/2026 10:00", text]))
    assert deadlines == [None, "04-14 00:00", "04-07 10:00", None]
    assert "2 cases have a value in 'due'" in notes
    assert f"'{text}' in case 'C0'" in notes


def test_deadline_column_takes_date_order_from_unlisted_cases(model):
    export = build_export(["07/04/2026", "25/04/2026"], timestamp=[ISO_TIMESTAMP, "2026-03-21 09:00:00"])
    assert list_deadlines(model, export, as_of=datetime(2026, 3, 20, 10, tzinfo=UTC))[0] == ["04-08 00:00"]


@pytest.mark.parametrize(
    ("due_values", "due_format"),
    [
        (["web", "phone"], None),
        (["500", "1200"], None),
        (["07/04/2026", "08/04/2026"], None),
        (["2026-01-04", "2026-02-04", "2026-03-04", "13/04/2026", "14/04/2026", "15/04/2026"], None),
        (["25/04/2026"], "%m/%d/%Y"),
        (["25/04/2026"], "%d/%Q"),
    ],
)
def test_deadline_column_errors_advise_due_format(model, due_values, due_format):
    with pytest.raises(api.InputError, match=r"'due': .*--due-format") as error:
        list_deadlines(model, build_export(due_values), **({"due_format": due_format} if due_format else {}))
    assert "--time-format" not in str(error.value)


@pytest.mark.parametrize("time_format", [None, "%d/%m/%Y %H:%M"])
def test_deadline_column_defaults_to_event_date_order(model, time_format):
    export = build_export(["4/7/2026", "4/9/2026 10:00", "Paused"], timestamp="20/03/2026 09:00")
    deadlines, notes = list_deadlines(model, export, time_format=time_format)
    assert deadlines == ["07-05 00:00", "09-04 10:00", None]
    assert "'4/7/2026' are read with the day first. --due-format" in notes
    deadlines, _ = list_deadlines(model, export, time_format=time_format, due_format="%m/%d/%Y %H:%M")
    assert deadlines == ["04-08 00:00", "04-09 10:00", None]


def test_due_format_is_accepted_by_command_and_form(trained_store_directory, client, tmp_path):
    log_path, output_path = tmp_path / "log.csv", tmp_path / "list.csv"
    build_export(["07/04/2026", "2026-04-08 12:00"]).write_csv(log_path)
    options = ["--open-only", "--due-column", "due", "--due-format", "%d/%m/%Y", "--out", output_path]
    run_command("predict", log_path, "--model", "claims", "--store", trained_store_directory, *options)
    fields = {"due_column": "due", "due_format": "%d/%m/%Y", "format": "csv"}
    response = client.post("/worklist", files={"log": log_path.read_bytes()}, data=fields)
    for source in (output_path, io.BytesIO(response.content)):
        assert sorted(pl.read_csv(source)["deadline"]) == ["2026-04-08T00:00:00Z", "2026-04-08T12:00:00Z"]
