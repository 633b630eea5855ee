from dataclasses import replace
from functools import partial

import polars as pl
import pytest
import torch

from foretrace.api.location import StoreLocation
from foretrace.bundle.store import ModelStore
from foretrace.conformance.audit import audit_net
from foretrace.conformance.variants import VariantModel
from foretrace.core.errors import InputError
from foretrace.core.progress import ignore_progress
from foretrace.demo import simulation
from foretrace.inference.predictor import Predictor
from foretrace.inference.schemas import PredictionOptions, Prefix
from foretrace.petri.reader import read_net
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.survival.censoring import read_censored_log
from foretrace.training import pipeline
from foretrace.training.options import TrainOptions
from foretrace.training.suffix import presets as suffix_presets
from foretrace.training.variants import presets as variant_presets
from tests.support.samples import EVENTS
from tests.support.servers import run_command

FAST_OPTIONS = TrainOptions(only="predictor", epochs=2, device="cpu")


def train_bundle(store, options=FAST_OPTIONS, frame=None, resume=False, progress=ignore_progress):
    log = read_censored_log(simulation.simulate_claims(60) if frame is None else frame)
    target = pipeline.PublishTarget(
        store, "claims", partial(StoreLocation(store, None).find_predecessor, "claims", True)
    )
    return pipeline.train_and_publish(log, target, options, resume, progress, print)


def predict_suffixes(bundle):
    predictor = Predictor(bundle, RuntimeConfig())
    return predictor.predict_batch(predictor.encode_request(Prefix(events=EVENTS), PredictionOptions()))[0].suffixes


@pytest.mark.slow
def test_resume_reproduces_uninterrupted_bundle(tmp_path):
    store, progress_reports = ModelStore(tmp_path / "store"), []

    def interrupt_training(stage, completed_count, total_count):
        if (stage, completed_count) == ("supervised", 1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_bundle(store, progress=interrupt_training)
    assert not store.directory.exists()
    resumed_bundle = train_bundle(
        store,
        resume=True,
        progress=lambda stage, completed_count, total_count: progress_reports.append((stage, completed_count)),
    )
    assert progress_reports[0] == ("supervised", 1)
    assert resumed_bundle.manifest.checksums == train_bundle(store).manifest.checksums


@pytest.mark.slow
def test_concurrent_identical_runs_use_separate_checkpoints(tmp_path):
    store, concurrent_bundles = ModelStore(tmp_path), []

    def start_concurrent_run(stage, completed_count, total_count):
        if (stage, completed_count) == ("supervised", 1) and not concurrent_bundles:
            concurrent_bundles.append(train_bundle(store))

    assert (train_bundle(store, progress=start_concurrent_run).version, concurrent_bundles[0].version) == ("2", "1")


@pytest.mark.slow
def test_only_option_copies_other_component_from_current_version(store):
    previous_bundle = store.load_bundle("claims", "1")
    store.publish_bundle("claims", previous_bundle.manifest.replace_fields(variants=None), previous_bundle.files)
    run_command("models", "rollback", "claims", "--store", store.directory)
    new_bundle = train_bundle(store, replace(FAST_OPTIONS, seed=1))
    assert (new_bundle.version, new_bundle.variant_files) == ("3", previous_bundle.variant_files)
    assert new_bundle.files["encoder.onnx"] != previous_bundle.files["encoder.onnx"]


def test_bundle_contains_no_case_id(bundle):
    assert "C-1" not in bundle.manifest.model_dump_json() + bundle.files["variants.json"].decode()
    assert {name.rpartition(".")[2] for name in bundle.files} == {"onnx", "safetensors", "json"}


def test_train_rejects_attribute_with_target_leakage(tmp_path):
    frame = simulation.simulate_claims(60).with_columns(closed_at=pl.col("timestamp").max().over("case_id"))
    with pytest.raises(InputError, match="--allow-hindsight"):
        train_bundle(ModelStore(tmp_path), replace(FAST_OPTIONS, attributes=("closed_at",)), frame)


def test_train_rejects_too_few_cases(tmp_path):
    with pytest.raises(InputError, match="at least 10"):
        train_bundle(ModelStore(tmp_path), frame=simulation.simulate_claims(5))


@pytest.mark.slow
def test_paper_preset_trains_exports_and_averages_four_sets(tmp_path, monkeypatch):
    small_hyperparameters = replace(
        variant_presets.PRESETS["paper"],
        hidden_size=16,
        filter_count=4,
        representation_count=2,
        sample_count=200,
        probability_discriminator_step_count=2,
    )
    monkeypatch.setitem(variant_presets.PRESETS, "paper", small_hyperparameters)
    network = suffix_presets.PAPER_NETWORK.replace_fields(encoder_units=8, decoder_units=8)
    monkeypatch.setattr(
        suffix_presets, "PAPER_HYPERPARAMETERS", replace(suffix_presets.PAPER_HYPERPARAMETERS, network=network)
    )
    bundle = train_bundle(ModelStore(tmp_path), TrainOptions(preset="paper", epochs=1))
    assert predict_suffixes(bundle)
    assert all("discriminator" in stage.curve[0] for stage in bundle.manifest.predictor.stages)
    model, net = VariantModel.load(bundle.variant_files), read_net(simulation.build_pnml("good"))
    assert len(model.sets.select_sets(None)) == 4
    sampler_scores = [audit_net(net, model, sampler=sampler).generalization for sampler in ("naive", "mh")]
    assert audit_net(net, model).generalization == pytest.approx(sum(sampler_scores) / 2)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")
def test_cuda_trained_bundle_runs_on_cpu(tmp_path):
    assert predict_suffixes(train_bundle(ModelStore(tmp_path), TrainOptions(epochs=2, device="cuda", adversarial="on")))
