"""Per-prefix scores of predictions on finished cases."""

from collections.abc import Mapping, Sequence

import numpy as np
from rapidfuzz.distance import DamerauLevenshtein

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import Float64Array, Int64Array
from foretrace.inference.batch import EncodedCases, PrefixBatch
from foretrace.inference.engine import Engine
from foretrace.inference.schemas import PredictionOptions

ScoreArrays = dict[str, Float64Array]  # metric name -> [prefixes]; the names are stored in manifests and the database
SCORING_OPTIONS = PredictionOptions(top_k=5)
MAX_PREFIXES_PER_CASE = 100  # a prefix costs time linear in the case length, so scoring all of them is quadratic
MIN_PROBABILITY = 1e-4  # keeps the negative log-likelihood finite for an activity with probability 0
CASE_METRIC_NAMES = ("similarity", "mae_seconds", "coverage_80", "surprise", "unseen_share")


def select_prefixes(cases: EncodedCases) -> PrefixBatch:
    """Return the prefixes of `cases` that have a next event, strided to at most MAX_PREFIXES_PER_CASE per case."""
    rows = np.arange(len(cases.case_starts))
    last_rows = cases.find_last_events(rows)
    strides = 1 + (last_rows - cases.case_starts + 1) // MAX_PREFIXES_PER_CASE
    return build_scoring_batch(cases, rows[(rows < last_rows) & ((rows - cases.case_starts) % strides == 0)])


def build_scoring_batch(cases: EncodedCases, rows: Int64Array) -> PrefixBatch:
    """Return a batch of the prefixes that end at `rows` [prefixes], with each case's true end time as the deadline.

    One minus the deadline miss probability is then the predicted CDF at the true end time.
    """
    return PrefixBatch.from_prefixes(cases, rows, SCORING_OPTIONS, deadlines=cases.times[cases.find_last_events(rows)])


def get_true_suffixes(cases: EncodedCases, rows: Int64Array) -> list[list[int]]:
    """Return the tokens that follow each of `rows` [prefixes] in its case."""
    return [
        cases.tokens[row + 1 : last_row + 1].tolist()
        for row, last_row in zip(rows, cases.find_last_events(rows), strict=True)
    ]


def compute_similarities(predicted: Sequence[Sequence[int]], actual: Sequence[Sequence[int]]) -> Float64Array:
    """Return [pairs]: the normalized Damerau-Levenshtein similarity of the suffixes, with END_TOKEN appended."""
    pairs = zip(predicted, actual, strict=True)
    return np.array(
        [
            DamerauLevenshtein.normalized_similarity([*suffix, END_TOKEN], [*true_suffix, END_TOKEN])
            for suffix, true_suffix in pairs
        ]
    )


def score_prefixes(engine: Engine, batch: PrefixBatch) -> ScoreArrays:
    """Return the scores [prefixes] of `engine` on a `batch` of any size from `build_scoring_batch`."""
    return concatenate_scores([_score_batch(engine, chunk) for chunk in batch.split_by_size(engine.batch_size)])


def _score_batch(engine: Engine, batch: PrefixBatch) -> ScoreArrays:
    cases, rows, forecast = batch.cases, batch.rows, engine.forecast_batch(batch)
    true_suffixes, next_tokens = get_true_suffixes(cases, rows), cases.tokens[rows + 1]
    true_seconds, gap_seconds = (batch.deadlines - batch.as_of).round(3), cases.times[rows + 1] - cases.times[rows]
    beam_similarities = compute_similarities(
        forecast.beams.sequences.to_token_lists(),
        [suffix for suffix in true_suffixes for _ in range(SCORING_OPTIONS.top_k)],
    )
    beam_similarities = beam_similarities.reshape(-1, SCORING_OPTIONS.top_k) * (forecast.beams.probabilities > 0)
    quantiles, suffixes = forecast.estimates.time_to_target, forecast.expected_suffixes
    next_probabilities = forecast.estimates.encoded.next_probabilities
    # The padding gives the unseen token the probability 0.
    likelihoods = np.pad(next_probabilities, ((0, 0), (0, 1)))[np.arange(len(rows)), next_tokens]
    return {
        "next_activity_accuracy": 1.0 * (next_probabilities.argmax(1) == next_tokens),
        "similarity": compute_similarities(suffixes.to_token_lists(), true_suffixes),
        "beam_similarity": beam_similarities[:, 0],
        "best_of_k": beam_similarities.max(1),
        "mae_seconds": np.abs(quantiles.median - true_seconds),
        "next_event_mae_seconds": np.abs(suffixes.seconds[suffixes.offsets[:-1]] - gap_seconds),
        "coverage_80": 1.0 * ((quantiles.p10.round(3) <= true_seconds) & (true_seconds <= quantiles.p90.round(3))),
        "ended_by_then": 1 - quantiles.deadline_miss_probability,  # the probability integral transform
        "surprise": -np.log(likelihoods.clip(MIN_PROBABILITY).astype(np.float64)),  # negative log-likelihood
        "unseen_share": 1.0 * (next_tokens == engine.schema.unseen_token),
    }


def concatenate_scores(chunks: Sequence[ScoreArrays]) -> ScoreArrays:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def aggregate_by_case(scores: Mapping[str, Float64Array], batch: PrefixBatch) -> ScoreArrays:
    """Return [cases]: each case's mean of the drift metrics in CASE_METRIC_NAMES, in the order of `batch.cases`."""
    _, case_indices, prefix_counts = np.unique(
        batch.cases.case_starts[batch.rows], return_inverse=True, return_counts=True
    )
    return {name: np.bincount(case_indices, scores[name]) / prefix_counts for name in CASE_METRIC_NAMES}
