"""Gradient flow, censoring and configuration of the suffix generator."""

import numpy as np
import polars as pl
import pytest
import torch

from foretrace.demo.simulation import simulate_claims, truncate_log
from foretrace.eventlog.options import LogOptions
from foretrace.survival.censoring import read_censored_log
from foretrace.training.data.examples import PrefixDataset
from foretrace.training.data.feature_selection import FeatureSelection
from foretrace.training.data.schema_builder import build_schema
from foretrace.training.options import TrainOptions
from foretrace.training.run_context import RunContext
from foretrace.training.suffix.discriminator import (
    SuffixDiscriminator,
    compute_generator_loss,
    sample_real_and_generated,
)
from foretrace.training.suffix.losses import compute_supervised_losses
from foretrace.training.suffix.network import SuffixGenerator
from foretrace.training.suffix.presets import DEFAULT_NETWORK, SuffixHyperparameters, build_default_hyperparameters
from foretrace.training.suffix.trainer import SuffixTrainer


@pytest.fixture(scope="module")
def trainer():
    log = read_censored_log(truncate_log(simulate_claims(300, days=30), 0.3))
    dataset = PrefixDataset(log, build_schema(log, FeatureSelection(("channel",), ("amount",)), 6), torch.device("cpu"))
    return SuffixTrainer(RunContext(), SuffixHyperparameters(), dataset, np.arange(len(log.times)), None)


def build_batch(dataset, row_mask):
    rows = np.flatnonzero(row_mask)[:64]
    return dataset.build_minibatch(rows, np.zeros(len(rows)))


def test_adversarial_loss_updates_generator(trainer):
    dataset, generator = trainer.dataset, trainer.create_generator()
    _, fake = sample_real_and_generated(
        generator, dataset, build_batch(dataset, dataset.remaining_event_counts > 0), 0.9
    )
    discriminator = SuffixDiscriminator(generator.vocabulary_size, trainer.hyperparameters.network)
    weights = [
        generator.next_token_head.weight,
        generator.first_token_head.weight,
        generator.gap_head.weight,
        generator.encoder.lstm.weight_hh_l0,
    ]
    initial_weights = [weight.detach().clone() for weight in weights]
    compute_generator_loss(discriminator(fake)).backward()
    torch.optim.SGD(generator.parameters(), 10).step()
    assert not any(map(torch.equal, initial_weights, weights))


@pytest.mark.parametrize(("loss_name", "head_name"), [("gaps", "gap_head"), ("time", "time_bin_head")])
def test_time_losses_backpropagate_to_head_and_encoder(trainer, loss_name, head_name):
    dataset, generator = trainer.dataset, trainer.create_generator()
    compute_supervised_losses(generator, dataset, build_batch(dataset, dataset.remaining_event_counts > 0), 32)[
        loss_name
    ].backward()
    assert getattr(generator, head_name).weight.grad.abs().sum() > 0
    assert generator.encoder.lstm.weight_hh_l0.grad.abs().sum() > 0


def test_supervised_losses_treat_running_case_as_censored(trainer):
    dataset, generator = trainer.dataset, trainer.create_generator()
    is_censored_row = (
        dataset.is_running
        & (dataset.remaining_event_counts == 0)
        & (dataset.remaining_seconds > dataset.schema.bin_edges[5])
    )
    sum(compute_supervised_losses(generator, dataset, build_batch(dataset, is_censored_row), 32).values()).backward()
    assert generator.first_token_head.bias.grad[0] > 0, "a gradient step must lower the probability of END_TOKEN"
    assert generator.time_bin_head.bias.grad[0] > 0 > generator.time_bin_head.bias.grad[-1]


def test_training_step_does_not_synchronize_device():
    """Reading a GPU tensor synchronizes the device. On the meta device, which has no data, a read raises an error."""
    log = read_censored_log(simulate_claims(30))
    dataset = PrefixDataset(log, build_schema(log, FeatureSelection(), 4), torch.device("meta"))
    generator = SuffixGenerator(dataset.schema, DEFAULT_NETWORK).to("meta")
    batch = dataset.sample_minibatch(np.arange(len(log.times)), 16, 1, np.random.default_rng(0))
    losses = compute_supervised_losses(generator, dataset, batch, 8)
    real, fake = sample_real_and_generated(generator, dataset, batch[np.flatnonzero(batch.has_complete_suffix)], 0.5)
    assert all(loss.is_meta for loss in losses.values())
    assert real.shape == fake.shape


@pytest.mark.parametrize(("activity_count", "expected_decoder"), [(50, "gated"), (51, "lstm"), (300, "lstm")])
def test_default_preset_selects_decoder_by_activity_count(activity_count, expected_decoder):
    event_indices = np.arange(600)
    frame = pl.DataFrame(
        {"case": event_indices // 6, "activity": [f"step {index % activity_count}" for index in event_indices]}
    )
    log = read_censored_log(frame, LogOptions(requires_timestamps=False))
    assert build_default_hyperparameters(log, TrainOptions()).network.decoder == expected_decoder


@pytest.mark.parametrize(("masking_penalty", "expected_mask"), [(0.0001, 1.0), (0.003, 0.5), (0.05, 0.0), (-0.05, 1.0)])
def test_validate_generator_unmasks_age_only_for_significant_gain(trainer, monkeypatch, masking_penalty, expected_mask):
    generator = trainer.create_generator()
    inference_case_age = generator.encoder.inference_case_age
    monkeypatch.setattr(
        SuffixTrainer,
        "_compute_validation_losses",
        lambda *_: (1 + masking_penalty * float(inference_case_age[0, -1]), 1.0),
    )
    trainer.validate_generator(generator)
    assert inference_case_age[0, -1] == expected_mask
