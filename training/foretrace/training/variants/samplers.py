"""The samplers that produce a variant set from a generator: naive, typical, Metropolis-Hastings and threshold.

No sampler returns a trace longer than the longest observed variant.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foretrace.bundle.schema import END_TOKEN
from foretrace.training.variants.network import AutoregressiveModel, VariantDiscriminator
from foretrace.training.variants.presets import MetropolisHastingsOptions

TokenSequence = tuple[int, ...]
CHAIN_COUNT = 500  # parallel chains per round
MAX_UNSEEN_VARIANT_COUNT = 10_000  # more would slow down every audit, and add only less probable variants
MIN_TYPICAL_VARIANT_COUNT = 200  # estimates a fraction to within a few percentage points
# Discarding observed variants raises the fraction of generator errors; a temperature below 1 compensates.
TYPICAL_TEMPERATURE = 0.85
MAX_BEAM_SIZE = 10_000  # prefixes kept per length in `search_top_variants`
MAX_BATCH_ELEMENT_COUNT = 2_000_000  # rows * tokens per call, which bounds memory for any vocabulary size
MAX_HELD_OUT_SCORE_COUNT = 500  # more scores are reduced to this many quantiles, which resolve recall to 0.002


def _compute_max_batch_size(generator: AutoregressiveModel, step_count: int = 1) -> int:
    return max(1, MAX_BATCH_ELEMENT_COUNT // (generator.vocabulary_size * step_count))


@torch.no_grad()
def sample_sequences(
    generator: AutoregressiveModel, sample_count: int, step_count: int, temperature: float = 1.0
) -> Tensor:
    """Return tokens [sample_count, step_count] from ancestral sampling, padded with `END_TOKEN`.

    A sample that does not end within `step_count` steps contains no `END_TOKEN`.
    """
    batch_size = _compute_max_batch_size(generator)
    return torch.cat(
        [
            _sample_batch(generator, min(batch_size, sample_count - start), step_count, temperature)
            for start in range(0, sample_count, batch_size)
        ]
    )


def _sample_batch(generator: AutoregressiveModel, sample_count: int, step_count: int, temperature: float) -> Tensor:
    state, tokens = generator.build_initial_inputs(sample_count)
    samples = torch.full((sample_count, step_count), END_TOKEN, device=state.device)
    active_rows = torch.arange(sample_count, device=state.device)
    for step in range(step_count):
        state, logits = generator(state, tokens)
        # Inverse transform sampling needs one random number per row; `torch.multinomial` draws one per token.
        cdf = (logits[:, 0] / temperature).softmax(1).cumsum(1)
        next_tokens = torch.searchsorted(cdf, torch.rand_like(cdf[:, :1]) * cdf[:, -1:])[:, 0]
        samples[active_rows, step] = next_tokens
        is_unfinished = next_tokens != END_TOKEN
        active_rows = active_rows[is_unfinished]
        state = state[is_unfinished]
        tokens = generator.to_one_hot(next_tokens[is_unfinished, None])
        if not len(active_rows):
            break
    return samples


def _list_distinct_variants(samples: Tensor) -> list[TokenSequence]:
    """Return the distinct non-empty `samples` that end with `END_TOKEN`, in order of first occurrence."""
    return list(
        dict.fromkeys(tuple(row[: row.index(END_TOKEN)]) for row in samples.tolist() if row[-1] == END_TOKEN != row[0])
    )


def sample_naive(generator: AutoregressiveModel, sample_count: int, step_count: int) -> set[TokenSequence]:
    """Return the distinct variants among `sample_count` samples."""
    return set(_list_distinct_variants(sample_sequences(generator, sample_count, step_count)))


def sample_typical(
    generator: AutoregressiveModel, sample_count: int, step_count: int, observed_variants: Collection[TokenSequence]
) -> set[TokenSequence]:
    """Return the first unseen variants sampled, which represent future cases, including long and rare variants."""
    unseen_variants = [
        trace
        for trace in _list_distinct_variants(sample_sequences(generator, sample_count, step_count, TYPICAL_TEMPERATURE))
        if trace not in observed_variants
    ]
    return set(unseen_variants[: max(MIN_TYPICAL_VARIANT_COUNT, len(observed_variants))])


@torch.no_grad()
def sample_metropolis_hastings(
    generator: AutoregressiveModel,
    discriminator: VariantDiscriminator,
    real_variants: Tensor,
    options: MetropolisHastingsOptions,
) -> set[TokenSequence]:
    """Return the final states of the Metropolis-Hastings chains that accepted a proposal from `generator`.

    Chains start at `real_variants` [variants, steps]. A proposal x' replaces x with probability min(1, (1/D(x) - 1) /
    (1/D(x') - 1)), where the ratio equals exp(logit' - logit). Sampling stops after `options.patience` consecutive
    rounds with no new variant.
    """

    def compute_logits(traces: Tensor) -> Tensor:
        batches = traces.split(min(256, _compute_max_batch_size(generator, real_variants.shape[1])))
        return torch.cat([discriminator(generator.to_one_hot(batch)).mean(1) for batch in batches])

    variants: set[TokenSequence] = set()
    stale_round_count = 0
    for _ in range(options.max_round_count):
        chain_states = real_variants[torch.randint(len(real_variants), (CHAIN_COUNT,))]
        chain_logits = compute_logits(chain_states)
        has_accepted = torch.zeros(CHAIN_COUNT, dtype=torch.bool, device=real_variants.device)
        samples = sample_sequences(generator, CHAIN_COUNT * options.chain_length, real_variants.shape[1])
        for proposals in samples.split(CHAIN_COUNT):
            proposal_logits = compute_logits(proposals)
            is_accepted = torch.rand_like(chain_logits).log() < proposal_logits - chain_logits
            chain_states[is_accepted], chain_logits[is_accepted] = proposals[is_accepted], proposal_logits[is_accepted]
            has_accepted |= is_accepted
        new_variants = set(_list_distinct_variants(chain_states[has_accepted])) - variants
        variants |= new_variants
        stale_round_count = 0 if new_variants else stale_round_count + 1
        if stale_round_count == options.patience:
            break
    return variants


@torch.no_grad()
def search_top_variants(
    generator: AutoregressiveModel, step_count: int, min_log_probability: float, max_variant_count: int
) -> dict[TokenSequence, float]:
    """Beam search for the `max_variant_count` most probable traces with at least `min_log_probability`.

    Returns the log-probability of each trace. Prefixes below `min_log_probability` are pruned.
    """
    state, tokens = generator.build_initial_inputs(1)
    scores, prefixes = state.new_zeros(1), state.new_zeros(1, 0, dtype=torch.long)
    variant_scores: dict[TokenSequence, float] = {}
    beam_size = min(MAX_BEAM_SIZE, 2 * _compute_max_batch_size(generator))  # equals MAX_BEAM_SIZE for up to 400 tokens
    for step in range(step_count):
        state, logits = generator(state, tokens)
        candidate_scores = scores.unsqueeze(1) + logits[:, 0].log_softmax(1)
        is_complete = (candidate_scores[:, END_TOKEN] >= min_log_probability) & (step > 0)
        variant_scores.update(
            zip(
                map(tuple, prefixes[is_complete].tolist()),
                candidate_scores[is_complete, END_TOKEN].tolist(),
                strict=True,
            )
        )
        if len(variant_scores) > max_variant_count:
            variant_scores = dict(sorted(variant_scores.items(), key=lambda item: -item[1])[:max_variant_count])
            min_log_probability = min(variant_scores.values())
        candidate_scores[:, END_TOKEN] = -math.inf
        scores, flat_indices = candidate_scores.flatten().topk(
            min(beam_size, int((candidate_scores >= min_log_probability).sum()))
        )
        if not len(scores):
            break
        parent_rows = flat_indices // generator.vocabulary_size
        next_tokens = (flat_indices % generator.vocabulary_size).unsqueeze(1)
        state = state[parent_rows]
        tokens = generator.to_one_hot(next_tokens)
        prefixes = torch.cat([prefixes[parent_rows], next_tokens], 1)
    return variant_scores


def select_above_threshold(
    generator: AutoregressiveModel,
    step_count: int,
    observed_variants: Collection[TokenSequence],
    held_out_scores: Sequence[float],
) -> tuple[set[TokenSequence], float]:
    """Return the unseen variants whose log-probability reaches a threshold, and that threshold.

    The threshold is selected with `held_out_scores`, the log-probabilities of the held-out variants.
    """
    min_log_probability = float(np.quantile(held_out_scores, 0.02)) - 3
    max_unseen_count = min(MAX_UNSEEN_VARIANT_COUNT, max(1000, 5 * len(observed_variants)))
    variant_scores = search_top_variants(
        generator, step_count, min_log_probability, len(observed_variants) + max_unseen_count
    )
    unseen_scores = {
        trace: variant_scores[trace]
        for trace in sorted(
            variant_scores.keys() - set(observed_variants), key=lambda variant: (-variant_scores[variant], variant)
        )[:max_unseen_count]
    }
    threshold = (
        _find_best_threshold(np.array([*unseen_scores.values()]), np.array(held_out_scores), len(observed_variants))
        if unseen_scores
        else min_log_probability
    )
    return {trace for trace, score in unseen_scores.items() if score >= threshold}, threshold


def _find_best_threshold(
    unseen_scores: NDArray[np.float64], held_out_scores: NDArray[np.float64], observed_count: int
) -> float:
    """Return the score in the descending `unseen_scores` that maximizes an estimate of the paper's tp + tp_u.

    The held-out variants are a sample of the real unseen variants, which gives the recall at each threshold. At low
    recall nearly all candidates are real, so their count divided by the recall estimates the number of real unseen
    variants.
    """
    if len(held_out_scores) > MAX_HELD_OUT_SCORE_COUNT:
        held_out_scores = np.quantile(
            held_out_scores, (np.arange(MAX_HELD_OUT_SCORE_COUNT) + 0.5) / MAX_HELD_OUT_SCORE_COUNT
        )
    # Smooth the recall with tanh, since the holdout is small.
    recalls = (1 + np.tanh(2 * (held_out_scores - unseen_scores[:, None]))).mean(1) / 2
    candidate_counts = np.arange(1, len(unseen_scores) + 1)
    is_reliable = recalls >= min(0.5, recalls[-1])
    real_unseen_count = (candidate_counts / np.maximum(recalls, 1e-9))[is_reliable].min()
    precisions = np.minimum(1, (observed_count + real_unseen_count * recalls) / (observed_count + candidate_counts))
    return float(unseen_scores[(recalls + precisions).argmax()])
