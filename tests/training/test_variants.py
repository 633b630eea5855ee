import itertools

import pytest
import torch

from foretrace.conformance.variants import pad_traces
from foretrace.training.run_context import RunContext
from foretrace.training.variants import samplers
from foretrace.training.variants.network import VariantDiscriminator, VariantGenerator
from foretrace.training.variants.presets import VariantHyperparameters
from foretrace.training.variants.trainer import VariantTrainer, compute_relativistic_loss, sample_relaxed_sequences

SMALL_HYPERPARAMETERS = {"hidden_size": 16, "dropout": 0.0, "sample_count": 500}


@pytest.fixture(params=[False, True], ids=["counting", "relational"])
def generator(request):
    torch.manual_seed(0)
    return VariantGenerator(
        4, VariantHyperparameters(use_relational_memory=request.param, **SMALL_HYPERPARAMETERS)
    ).eval()


def test_search_top_variants_matches_brute_force(generator):
    traces = [trace for length in range(1, 5) for trace in itertools.product((1, 2, 3), repeat=length)]
    scores = generator.compute_log_probabilities(torch.tensor(pad_traces(traces))).tolist()
    expected = {trace: score for trace, score in zip(traces, scores, strict=True) if score >= -5.7}
    assert 3 < len(expected) < len(traces)
    assert samplers.search_top_variants(generator, 5, -5.7, 1000) == pytest.approx(expected, abs=1e-4)


def test_relativistic_loss_backpropagates_to_generator(generator):
    discriminator = VariantDiscriminator(4, VariantHyperparameters())
    real = generator.to_one_hot(torch.tensor(pad_traces([(1, 2, 3)] * 8)))
    compute_relativistic_loss(
        discriminator(sample_relaxed_sequences(generator, 8, 4, 0.5)), discriminator(real)
    ).backward()
    assert all(weight.grad is not None for weight in generator.parameters())
    assert generator.next_token_head[1].weight.grad.abs().sum() > 0


def test_metropolis_hastings_excludes_variants_that_discriminator_rejects(generator):
    def penalize_token_3(sequences):
        return -50 * sequences[:, :, 3].sum(1, keepdim=True)

    variants = samplers.sample_metropolis_hastings(
        generator, penalize_token_3, torch.tensor(pad_traces([(1, 2, 1)])), VariantHyperparameters().metropolis_hastings
    )
    assert variants
    assert not any(3 in trace for trace in variants)
    assert any(3 in trace for trace in samplers.sample_naive(generator, 500, 4))


def test_threshold_sampler_finds_unseen_interleavings_with_few_false_positives():
    real_variants = [(1, *order, 7) for order in itertools.permutations(range(2, 7))]
    traces = torch.tensor(pad_traces(real_variants))[torch.randperm(120, generator=torch.Generator().manual_seed(0))]
    trainer = VariantTrainer(RunContext(), VariantHyperparameters(max_epoch_count=4), traces[:74], traces[74:84])
    observed_variants = {tuple(row[:-1]) for row in traces[:84].tolist()}
    torch.manual_seed(0)
    trainer.pretrain_generator("test", generator := VariantGenerator(8, trainer.hyperparameters))
    variants, _ = samplers.select_above_threshold(
        generator.eval(), 8, observed_variants, trainer.score_held_out_variants(generator)
    )
    assert len(variants & set(real_variants)) >= 32
    assert len(variants - set(real_variants)) <= 4
