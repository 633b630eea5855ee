"""Retraining reuses the current version's options and keeps its valid requests valid."""

import shutil

import lightgbm
import polars as pl
import pytest

from foretrace import api
from foretrace.bundle.store import ModelStore
from foretrace.core.errors import InputError
from foretrace.demo.simulation import simulate_claims
from tests.support.samples import DATA_DIRECTORY, EVENTS
from tests.support.servers import run_command

FAST_ARGUMENTS = ["--name", "claims", "--only", "predictor", "--epochs", 1]


@pytest.mark.slow
def test_train_command_reuses_options_and_accepts_retired_outcomes(tmp_path):
    frame = simulate_claims(80).with_columns(closed_at=pl.col("timestamp").max().over("case_id"))
    frame = frame.rename({"case_id": "dossier", "activity": "work"})
    frame.write_csv(tmp_path / "first.csv")
    frame.filter(pl.col("work") != "Review for fraud").write_csv(tmp_path / "second.csv")
    options = ["--case-column", "dossier", "--activity-column", "work", "--timezone", "Europe/Berlin"]
    options += ["--category", "amount", "--attribute", "closed_at", "--allow-hindsight", "--holidays", "NL"]
    options += ["--milestone", "Approve claim", "--end-activity", "Close claim", "--adversarial", "off"]
    run_command("train", "first.csv", *FAST_ARGUMENTS, *options, cwd=tmp_path)
    output = run_command("train", "second.csv", *FAST_ARGUMENTS, "--drop", "holidays", cwd=tmp_path).stdout
    for expected in ("--milestone 'Approve claim'", "--category amount", "--allow-hindsight", "--case-column dossier"):
        assert expected in output

    model = api.load("claims", store=tmp_path / "foretrace-store")
    schema = model.manifest.predictor.encoding
    assert (model.version.version, schema.timezone, schema.holidays) == ("2", "Europe/Berlin", None)
    assert (sorted(schema.categories), schema.dialect.end_activities) == (["amount", "closed_at"], ("Close claim",))
    assert [stage.name for stage in model.manifest.predictor.stages] == ["supervised"]
    prediction = model.predict(EVENTS, until="Approve claim", outcomes=["review for fraud", "Close claim"])
    assert [outcome.probability > 0 for outcome in prediction.outcomes] == [False, True]
    assert any("review for fraud" in warning for warning in prediction.warnings)
    rows = model.predict_log(tmp_path / "second.csv", outcomes=["Review for fraud"])
    assert set(rows["probability of Review for fraud"]) == {0}
    with pytest.raises(InputError, match="not an activity"):
        model.predict(EVENTS, outcomes=["Dance"])


@pytest.mark.slow
def test_train_rejects_version_that_loses_milestone_or_attribute(tmp_path):
    store = ModelStore(shutil.copytree(DATA_DIRECTORY / "releases" / "format-2", tmp_path / "store"))
    frame = simulate_claims(200).drop("channel").filter(pl.col("activity") != "Approve claim")
    options = api.TrainOptions(only="predictor", epochs=1, adversarial="off")
    model = api.train(frame, "claims", store=store.directory, options=options)
    assert "milestone 'Approve claim'" in " ".join(model.held_back)
    assert "attribute 'channel'" in " ".join(model.held_back)
    schema = model.manifest.predictor.encoding
    assert (schema.quantities, schema.holidays, bool(model.manifest.variants)) == (["amount"], "NL", True)


def test_lightgbm_calls_use_one_thread(tmp_path, monkeypatch):
    """LightGBM serializes the parameters of each Dataset, Booster and prediction with the patched function."""
    thread_counts, serialize = [], lightgbm.basic._param_dict_to_str

    def record_thread_count(parameters):
        thread_counts.append(parameters.get("num_threads"))
        return serialize(parameters)

    monkeypatch.setattr(lightgbm.basic, "_param_dict_to_str", record_thread_count)
    options = api.TrainOptions(only="predictor", epochs=1, adversarial="off")
    api.train(simulate_claims(30), "claims", store=tmp_path, options=options)
    assert set(thread_counts) == {1}
