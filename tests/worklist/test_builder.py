"""Case selection, ranking, summary and output columns of the worklist."""

import io
import json
from datetime import timedelta

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foretrace import api
from foretrace.demo.simulation import FIRST_DAY, simulate_backlog, simulate_claims
from foretrace.inference.engine import MIN_FINISHED_PROBABILITY
from foretrace.worklist import batch_scoring
from foretrace.worklist.builder import NO_REASONS_TEXT
from foretrace.worklist.options import WorklistOptions
from tests.support.samples import to_request_cases
from tests.support.servers import run_command

RISK_COLUMN = "deadline_miss_probability"
AS_OF = FIRST_DAY + timedelta(days=86, hours=11)  # the export time of `simulate_backlog()`
COMPLETE_LOG = simulate_claims(1500, seed=1, days=100)
EXPORT = COMPLETE_LOG.filter(pl.col("timestamp") <= AS_OF)
CASE_SPANS = COMPLETE_LOG.group_by("case_id").agg(start=pl.col("timestamp").min(), end=pl.col("timestamp").max())


@pytest.fixture(scope="module")
def model(trained_store_directory):
    return api.load("claims", store=trained_store_directory)


@pytest.mark.parametrize("export", [EXPORT, simulate_backlog()], ids=["open_and_closed_cases", "open_cases_only"])
def test_worklist_selects_open_cases_and_ranks_by_risk(model, export):
    cases = model.worklist(export, due="10d", as_of=AS_OF).cases.join(CASE_SPANS, "case_id", maintain_order="left")
    expected_case_ids = set(simulate_backlog()["case_id"])
    assert len(expected_case_ids ^ set(cases["case_id"])) <= 2
    assert cases[RISK_COLUMN].is_sorted(descending=True)
    assert (cases["deadline"] - cases["start"] == timedelta(10)).all()
    assert cases["already_late"].equals(cases["deadline"] < AS_OF)
    is_missed = cases.filter(~pl.col("already_late")).select(missed=pl.col("end") > pl.col("deadline"))["missed"]
    assert is_missed.head(20).mean() > 0.6 > 0.2 > is_missed.tail(20).mean()


def test_summary_forecasts_weekly_counts(model):
    worklist = model.worklist(EXPORT, due="10d", as_of=AS_OF, by="channel")
    cases = worklist.cases.join(CASE_SPANS, "case_id")
    overall = worklist.summary.overall
    week_end = AS_OF + timedelta(7)
    late_cases = cases.filter(pl.col("deadline").is_between(AS_OF, week_end), pl.col("end") > pl.col("deadline"))
    for forecast, actual_count in (
        (overall.finish_in_week, (cases["end"] <= week_end).sum()),
        (overall.late_in_week, len(late_cases)),
    ):
        assert forecast.low < forecast.expected < forecast.high
        assert forecast.expected == pytest.approx(actual_count, rel=0.25)
    assert sum(group.open_cases for group in worklist.summary.groups.values()) == overall.open_cases == len(cases)


def test_worklist_row_matches_prediction(model):
    export = EXPORT.filter(pl.col("case_id").is_in(["C-1", "C-1231", "C-1293"]))
    rows = model.predict_log(export, as_of=AS_OF, due="12d", top_k=2, outcomes=["Reject claim"], explain=True)
    reason_count = 0
    for case in to_request_cases(export):
        row = rows.filter(case_id=case["case_id"]).row(0, named=True)
        options = {
            "as_of": AS_OF,
            "deadline": row["deadline"],
            "top_k": 2,
            "outcomes": ["Reject claim"],
            "explain": True,
        }
        prediction = model.predict(case["events"], **options)
        assert [row["remaining_seconds"], row[RISK_COLUMN], row["probability of Reject claim"]] == pytest.approx(
            [
                prediction.remaining_time.seconds,
                prediction.deadline_miss_probability,
                prediction.outcomes[0].probability,
            ],
            1e-3,
            1e-4,
        )
        assert json.loads(row["expected_suffix"]) == [step.activity for step in prediction.expected_suffix.events]
        assert [suffix["activities"] for suffix in json.loads(row["suffixes"])] == [
            [step.activity for step in suffix.events] for suffix in prediction.suffixes
        ]
        assert (row["warnings"] or "") == " ".join(prediction.warnings)
        default_text = NO_REASONS_TEXT if prediction.finished_probability < MIN_FINISHED_PROBABILITY else None
        assert row["reasons"] == (" ".join(reason.text for reason in prediction.reasons) or default_text)
        reason_count += len(prediction.reasons)
    assert reason_count > 0


@pytest.mark.parametrize("top_k", [0, 2])
def test_worklist_rows_are_independent_of_chunk_size(model, monkeypatch, top_k):
    expected = model.predict_log(EXPORT, as_of=AS_OF, top_k=top_k)
    monkeypatch.setattr(batch_scoring, "CHUNK_SIZE", 1)
    monkeypatch.setattr(batch_scoring, "count_usable_cpus", lambda: 1)
    chunks = list(model.stream_worklist(EXPORT, WorklistOptions(as_of=AS_OF, top_k=top_k)).chunks)
    assert len(chunks) > 2
    assert_frame_equal(pl.concat(chunks), expected)


def test_deadline_precedence_is_column_then_conditional_rule_then_default(model):
    export = simulate_backlog().with_columns(
        promised=pl.when(channel="phone").then(pl.lit("20.04.2026")).otherwise(pl.lit(""))
    )
    worklist = model.worklist(
        export, due_column="Promised", due=["9d", "channel=WEB:4h", "channel=fax:1h"], keep=["channel"]
    )
    cases = worklist.cases.join(CASE_SPANS, "case_id").with_columns(allowed=pl.col("deadline") - pl.col("start"))
    assert set(cases.filter(channel="phone")["deadline"].dt.to_string("%F %H")) == {"2026-04-21 00"}
    assert set(cases.filter(channel="web")["allowed"]) == {timedelta(hours=4)}
    assert set(cases.filter(channel="broker")["allowed"]) == {timedelta(9)}
    assert any("'fax'" in note for note in worklist.notes)


def test_worklist_skips_training_log_checks(model):
    last_timestamp = pl.col("timestamp").max().over("case_id")
    aligned_export = EXPORT.with_columns(pl.col("timestamp") + (AS_OF - last_timestamp))
    assert not [note for note in model.worklist(aligned_export, open_only=False).notes if "export" in note]


def test_worklist_is_empty_without_open_cases(model):
    worklist = model.worklist(simulate_claims(20), due="3d", explain=True, keep=["amount"], by="channel", events=True)
    assert (len(worklist.cases), worklist.summary.overall.open_cases) == (0, 0)
    assert {RISK_COLUMN, "reasons", "amount"} <= set(worklist.cases.columns)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"due": "soon"}, "3d, 4h"), ({"keep": ["team"]}, "no column 'team'"), ({"until": "Pay claim"}, "--milestone")],
)
def test_worklist_rejects_invalid_options(model, options, expected_message):
    with pytest.raises(api.InputError, match=expected_message):
        model.worklist(simulate_backlog(), **options)


def test_worklist_returns_pandas_for_pandas_input_and_converts_to_dict(model):
    worklist = model.worklist(pd.DataFrame(simulate_backlog().to_dict(as_series=False)), due="10d")
    assert isinstance(worklist.cases, pd.DataFrame)
    assert str(worklist.cases["deadline"].dt.tz) == "UTC"
    assert worklist.to_dict()["cases"][0]["already_late"] is True
    prediction = model.predict(to_request_cases(simulate_backlog())[0]["events"]).to_dict()
    assert json.loads(json.dumps(prediction))["remaining_time"]["seconds"] > 0


def test_command_and_route_return_same_worklist_with_escaped_formulas(trained_store_directory, client, tmp_path):
    export = simulate_backlog().with_columns(pl.lit("=1+1").alias("@note"), zip=pl.lit("114 55"))
    export.write_csv(tmp_path / "open.csv")
    options = ["--open-only", "--due", "10d", "--explain", "--keep", "@note", "--keep", "zip"]
    options += ["--out", tmp_path / "out.csv"]
    stdout = run_command(
        "predict", tmp_path / "open.csv", "--model", "claims", "--store", trained_store_directory, *options
    ).stdout
    assert "Become late in a day" in stdout

    def post_worklist(**extra_fields):
        fields = {"due": "10d", "explain": True, "keep": ["@note", "zip"]} | extra_fields
        return client.post("/worklist", files={"log": (tmp_path / "open.csv").read_bytes()}, data=fields)

    csv_content = post_worklist(format="csv").content
    assert csv_content == (tmp_path / "out.csv").read_bytes()
    table, worklist = pl.read_csv(io.BytesIO(csv_content)), post_worklist(events=True).json()
    assert table.select("'@note", "zip").row(0) == ("'=1+1", "114 55")
    assert [row["case_id"] for row in worklist["cases"]] == table["case_id"].to_list()
    row = worklist["cases"][40]
    prediction = client.post("/predict", json={name: row[name] for name in ("events", "as_of", "deadline")}).json()
    assert prediction[RISK_COLUMN] == pytest.approx(row[RISK_COLUMN], abs=1e-4)
    assert post_worklist(due="whenever").status_code == 422
