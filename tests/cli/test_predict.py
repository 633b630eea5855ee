import json
from datetime import UTC, datetime

import polars as pl
import pytest

from foretrace.demo import simulation
from tests.support.samples import to_request_cases
from tests.support.servers import run_command


@pytest.mark.parametrize("filename", ["out.csv", "out.parquet"])
def test_predict_matches_service_and_escapes_csv_formulas(model_options, client, tmp_path, filename):
    running_log = simulation.simulate_claims(40, seed=3, days=2).group_by("case_id", maintain_order=True).head(2)
    running_log = running_log.with_columns(pl.col("case_id").replace("C-2", "=1+1"))
    running_log.write_csv(tmp_path / "running.csv")
    run_command("predict", tmp_path / "running.csv", *model_options, "--out", tmp_path / filename)
    table = (pl.read_csv if filename.endswith("csv") else pl.read_parquet)(tmp_path / filename)
    cases = [case | {"as_of": running_log["timestamp"].max().isoformat()} for case in to_request_cases(running_log)]
    predictions = client.post("/predict/batch", json={"cases": cases}).json()["predictions"]
    assert table["remaining_seconds"].to_list() == pytest.approx(
        [prediction["remaining_time"]["seconds"] for prediction in predictions], rel=1e-4
    )
    assert json.loads(table["expected_suffix"][0]) == [
        step["activity"] for step in predictions[0]["expected_suffix"]["events"]
    ]
    assert table["case_id"][1] == ("'=1+1" if filename.endswith("csv") else "=1+1")


def test_predict_ignores_events_after_as_of(model_options, client, tmp_path):
    frame, as_of = simulation.simulate_claims(40, seed=3, days=10), datetime(2026, 1, 9, 12, tzinfo=UTC)
    frame.write_csv(tmp_path / "log.csv")
    command = ["predict", "log.csv", *model_options, "--out", "out.parquet", "--as-of"]
    run_command(*command, as_of.isoformat(), cwd=tmp_path)
    cases = [
        case | {"as_of": as_of.isoformat()} for case in to_request_cases(frame.filter(pl.col("timestamp") <= as_of))
    ]
    predictions = client.post("/predict/batch", json={"cases": cases}).json()["predictions"]
    table = pl.read_parquet(tmp_path / "out.parquet")
    assert 0 < len(table) < 40
    assert dict(table["case_id", "remaining_seconds"].iter_rows()) == pytest.approx(
        {prediction["case_id"]: prediction["remaining_time"]["seconds"] for prediction in predictions}, rel=1e-4
    )
    assert "no case had begun" in run_command(*command, "2020-01-01", cwd=tmp_path, exit_code=2).stderr


def test_predict_rejects_input_file_as_output(model_options, claims_csv):
    assert "overwrite" in run_command("predict", claims_csv, *model_options, "--out", claims_csv, exit_code=2).stderr
