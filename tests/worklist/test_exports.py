"""Which cases of an export are listed, from when their clocks run, and which exports are rejected."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from foretrace import api
from foretrace.demo.simulation import simulate_backlog, simulate_claims
from foretrace.survival.censoring import read_censored_log
from tests.support import helpdesk_simulator
from tests.support.samples import DATA_DIRECTORY

EXPORT_DIRECTORY = DATA_DIRECTORY / "worklists"
END_ACTIVITY_OPTIONS = api.LogOptions(end_activities=("Close claim",))


@pytest.fixture(scope="module")
def model(trained_store_directory):
    return api.load("claims", store=trained_store_directory)


def build_lifecycle_export(*rows):
    """`rows` are (case id, activity, lifecycle, day of March 2026)."""
    frame = pl.DataFrame(rows, ["case_id", "activity", "lifecycle", "timestamp"], orient="row")
    return frame.with_columns(timestamp=pl.datetime(2026, 3, "timestamp", 9))


def test_worklist_lists_case_with_open_first_task(model):
    cases = model.worklist(EXPORT_DIRECTORY / "first_task_open.csv", due="10d", top_k=1).cases
    assert cases.select("case_id", pl.col("deadline").dt.day(), "already_late").rows() == [
        ("A", 26, True),
        ("B", 27, True),
        ("C", 11, False),
    ]
    row = cases.row(1, named=True)
    assert (row["last_activity"], row["next_activity"]) == (None, "Register claim")
    assert row["waiting_seconds"] == timedelta(days=15, hours=1).total_seconds()
    assert json.loads(row["expected_suffix"])[0] == "Register claim"
    assert row["remaining_seconds"] > 0


def test_worklist_lists_case_started_before_as_of_and_completed_after(model):
    cases = model.worklist(
        EXPORT_DIRECTORY / "first_task_open.csv", due="1d", as_of=datetime(2026, 3, 20, tzinfo=UTC)
    ).cases
    assert cases.select("case_id", "last_activity").rows() == [("A", None), ("B", None)]


def test_worklist_reads_export_with_only_start_events(model):
    export = build_lifecycle_export(("A", "Register claim", "start", 2), ("B", "Register claim", "schedule", 20))
    cases = model.worklist(export, due="10d").cases
    assert cases.select("case_id", "already_late", "last_activity").rows() == [("A", True, None), ("B", False, None)]


def test_predict_route_accepts_worklist_row_with_open_first_task(client):
    files = {"log": (EXPORT_DIRECTORY / "first_task_open.csv").read_bytes()}
    rows = client.post("/worklist", files=files, data={"due": "30d", "events": True}).json()["cases"]
    (row,) = [row for row in rows if row["case_id"] == "B"]
    request = {name: row[name] for name in ("events", "as_of", "deadline")} | {"outcomes": ["Register claim"]}
    prediction = client.post("/predict", json=request).json()
    assert prediction["next_activities"] == prediction["outcomes"] == [{"activity": "Register claim", "probability": 1}]
    assert {suffix["events"][0]["activity"] for suffix in prediction["suffixes"]} == {"Register claim"}
    assert prediction["finished_probability"] == 0
    assert prediction["remaining_time"]["seconds"] == pytest.approx(row["remaining_seconds"], rel=1e-3)


def test_end_activity_keeps_reopened_case_open(model):
    assert set(
        model.worklist(EXPORT_DIRECTORY / "reopened.csv", due="10d", reading=END_ACTIVITY_OPTIONS).cases["case_id"]
    ) == {"A", "B"}
    log = read_censored_log(EXPORT_DIRECTORY / "reopened.csv", END_ACTIVITY_OPTIONS)
    assert set(log.case_ids.filter(log.is_running)) == {"A", "B"}


def test_end_activity_keeps_case_with_later_open_task_open():
    export = build_lifecycle_export(
        ("A", "Close claim", "start", 1),
        ("A", "Close claim", "complete", 2),
        ("A", "Handle appeal", "start", 3),
        ("B", "Notify customer", "start", 3),
        ("B", "Close claim", "complete", 4),
    )
    assert read_censored_log(export, END_ACTIVITY_OPTIONS).is_running.tolist() == [True, False]


def test_end_activity_ignores_established_follow_up():
    claims = (
        simulate_claims(150)
        .drop("amount", "channel")
        .filter((pl.col("activity") == "Close claim").any().over("case_id"))
    )
    surveys = claims.group_by("case_id").agg(activity=pl.lit("Survey"), timestamp=pl.max("timestamp") + timedelta(2))
    assert not read_censored_log(
        pl.concat([claims, surveys.sort("case_id").head(15)]), END_ACTIVITY_OPTIONS
    ).is_running.any()


@pytest.mark.parametrize("offset_days", [[30], [8, 60]])
def test_default_as_of_ignores_outlier_rows(model, offset_days):
    export = simulate_backlog()
    outliers = export.tail(len(offset_days)).with_columns(
        timestamp=pl.Series([export["timestamp"].max() + timedelta(days) for days in offset_days])
    )
    expected, worklist = (model.worklist(log, due="10d") for log in (export, pl.concat([export, outliers])))
    assert worklist.summary.overall.already_late == expected.summary.overall.already_late
    assert worklist.cases["as_of"][0] == expected.cases["as_of"][0]
    assert any(outliers["case_id"][0] in note and "--as-of" in note for note in worklist.notes)


def test_default_as_of_keeps_first_row_after_weekend(model):
    export = simulate_backlog()
    monday = export.filter(pl.col("timestamp").dt.weekday() == 1)["timestamp"].max().date()
    first_time = export.filter(pl.col("timestamp").dt.date() == monday)["timestamp"].min()
    assert model.worklist(export.filter(pl.col("timestamp") <= first_time)).cases["as_of"][0] == first_time


def test_due_column_cleared_on_snapshot_row_gives_no_deadline(model):
    cases = model.worklist(EXPORT_DIRECTORY / "due_cleared_on_hold.csv", due_column="due").cases
    assert cases.select("case_id", pl.col("deadline").dt.day()).rows() == [("B", 7), ("A", None)]


def test_due_column_filled_only_on_first_row_is_carried_forward(model):
    export = simulate_backlog().with_columns(due=pl.when(activity="Register claim").then(pl.lit("2026-04-20 10:00")))
    assert not model.worklist(export, due_column="due").cases["deadline"].has_nulls()


def test_worklist_rejects_export_of_another_process(model):
    export = helpdesk_simulator.simulate_tickets(30)
    with pytest.raises(api.InputError, match=r"another process.*'Active'"):
        model.worklist(export, due="3d")
    rows = model.predict_log(export, reading=api.LogOptions(accept=["unknown-activities"]), top_k=0)
    assert len(rows) == export["case_id"].n_unique()


@pytest.mark.parametrize("open_only", [True, False])
def test_worklist_notes_count_row_warnings(client, open_only):
    export = simulate_backlog().with_columns(pl.col("activity").replace("Request documents", "Ask for papers"))
    response = client.post("/worklist", files={"log": export.write_csv()}, data={"open_only": open_only}).json()
    case_count = sum("Ask for papers" in (row["warnings"] or "") for row in response["cases"])
    assert case_count > 1
    assert f"{case_count} cases: The activity 'Ask for papers' was not seen in training." in response["notes"]


def test_event_times_equal_request_times_exactly():
    times = [datetime(2026, 3, 2, tzinfo=UTC) + timedelta(microseconds=123_457 * index) for index in range(100)]
    log = read_censored_log(pl.DataFrame({"case_id": "A", "activity": ["a", "b"] * 50, "timestamp": times}))
    assert log.times.tolist() == [time.timestamp() for time in times]
