"""Evaluate a predictor and a last-activity baseline on the prefixes of finished cases."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from foretrace.bundle.metrics import (
    AccuracyMetrics,
    BaselinePrediction,
    DurationStratum,
    PredictionExample,
    PredictorMetrics,
    SummaryStatistics,
    Timeline,
)
from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import BoolArray, Float64Array, Int64Array
from foretrace.core.progress import ProgressCallback
from foretrace.evaluation import scoring
from foretrace.evaluation.scoring import ScoreArrays
from foretrace.eventlog.log import EventLog
from foretrace.inference.batch import EncodedCases, PrefixBatch
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.engine import Engine
from foretrace.inference.schemas import PredictionOptions

DEFAULT_MAX_PREFIX_COUNT = 10_000  # estimates the mean similarity to within about 0.01
MAX_BASELINE_PREFIX_COUNT = 2000  # per last activity
EXAMPLE_COUNT = 4
MAX_STRATUM_COUNT = 10
MIN_CASES_PER_STRATUM = 12
PREFIX_LENGTH_BIN_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 21, 31, 51, 101])


def fit_baseline(cases: EncodedCases, rows: Int64Array) -> dict[int, BaselinePrediction]:
    """Return the most frequent suffix and the median times by last token, and over all prefixes under END_TOKEN.

    `rows` [prefixes] holds the last event of each prefix. Each must belong to a finished case and have a next event.
    """

    def fit_prediction(group_rows: Int64Array) -> BaselinePrediction:
        group_rows = group_rows[:: 1 + len(group_rows) // MAX_BASELINE_PREFIX_COUNT]
        ((modal_suffix, _),) = Counter(map(tuple, scoring.get_true_suffixes(cases, group_rows))).most_common(1)
        return BaselinePrediction(
            suffix=list(modal_suffix),
            remaining_seconds=np.median(cases.times[cases.find_last_events(group_rows)] - cases.times[group_rows]),
            next_event_seconds=np.median(cases.times[group_rows + 1] - cases.times[group_rows]),
        )

    last_tokens = cases.tokens[rows]
    return {END_TOKEN: fit_prediction(rows)} | {
        token: fit_prediction(rows[last_tokens == token]) for token in np.unique(last_tokens).tolist()
    }


def evaluate_prefixes(
    engine: Engine,
    baseline: Mapping[int, BaselinePrediction],
    log: EventLog,
    progress: ProgressCallback,
    max_prefix_count: int = DEFAULT_MAX_PREFIX_COUNT,
) -> PredictorMetrics | None:
    """Score the prefixes of the finished cases in `log`. Return None if no case is scorable.

    A log with more than `max_prefix_count` prefixes is reduced to a seeded sample of cases with about that many.
    """
    scorable_cases = np.random.default_rng(0).permutation(np.flatnonzero(log.is_scorable))
    if not len(scorable_cases):
        return None
    prefix_counts = np.minimum(log.lengths[scorable_cases] - 1, scoring.MAX_PREFIXES_PER_CASE)
    log = log.select_cases(np.sort(scorable_cases[: 1 + np.searchsorted(np.cumsum(prefix_counts), max_prefix_count)]))
    batch = scoring.select_prefixes(EncodedLog(log, engine.schema).cases)
    chunks = batch.split_by_size(engine.batch_size)
    chunk_scores = []
    for chunk_index, chunk in enumerate(chunks):
        progress("evaluation", chunk_index, len(chunks))
        chunk_scores.append(scoring.score_prefixes(engine, chunk) | _score_baselines(engine, baseline, chunk))
    progress("evaluation", len(chunks), len(chunks))
    scores = scoring.concatenate_scores(chunk_scores)

    lengths = batch.rows - batch.cases.case_starts[batch.rows] + 1
    length_bins = np.digitize(lengths, PREFIX_LENGTH_BIN_EDGES)
    bin_masks = [length_bins == length_bin for length_bin in np.unique(length_bins)]
    case_scores = scoring.aggregate_by_case(scores, batch)
    return PredictorMetrics(
        case_count=len(log),
        overall=_aggregate_scores(scores, lengths > 0),
        by_prefix_length={
            "-".join(map(str, np.unique([lengths[mask].min(), lengths[mask].max()]))): _aggregate_scores(scores, mask)
            for mask in bin_masks
        },
        calibration=[(level / 10, (scores["ended_by_then"] <= level / 10).mean()) for level in range(1, 10)],
        case_statistics=_summarize_scores(case_scores, np.arange(len(log))),
        by_duration=_build_duration_strata(
            case_scores, log.times[log.last_event_indices] - log.times[log.offsets[:-1]]
        ),
        examples=_build_examples(engine, log, batch.cases),
    )


def _summarize_scores(case_scores: ScoreArrays, case_indices: Int64Array) -> dict[str, SummaryStatistics]:
    return {
        name: SummaryStatistics(mean=values[case_indices].mean(), standard_deviation=values[case_indices].std())
        for name, values in case_scores.items()
    }


def _build_duration_strata(case_scores: ScoreArrays, durations: Float64Array) -> list[DurationStratum]:
    """Group the cases by quantiles of `durations` [cases], in seconds, and summarize each group's scores."""
    stratum_count = min(MAX_STRATUM_COUNT, max(1, len(durations) // MIN_CASES_PER_STRATUM))
    upper_bounds = np.unique(np.quantile(durations, np.arange(1, stratum_count + 1) / stratum_count, method="higher"))
    stratum_indices = [
        np.flatnonzero(np.searchsorted(upper_bounds, durations) == stratum) for stratum in range(len(upper_bounds))
    ]
    return [
        DurationStratum(
            max_seconds=upper_bound,
            case_count=len(case_indices),
            case_statistics=_summarize_scores(case_scores, case_indices),
        )
        for upper_bound, case_indices in zip(upper_bounds, stratum_indices, strict=True)
    ]


def _score_baselines(engine: Engine, baseline: Mapping[int, BaselinePrediction], batch: PrefixBatch) -> ScoreArrays:
    """Score greedy decoding and `baseline` on a `batch` from `scoring.build_scoring_batch`."""
    cases, rows = batch.cases, batch.rows
    true_suffixes = scoring.get_true_suffixes(cases, rows)
    predictions = [baseline.get(token, baseline[END_TOKEN]) for token in cases.tokens[rows].tolist()]
    remaining_seconds, gap_seconds = batch.deadlines - batch.as_of, cases.times[rows + 1] - cases.times[rows]
    return {
        "greedy_similarity": scoring.compute_similarities(engine.decode_greedy(batch), true_suffixes),
        "baseline_similarity": scoring.compute_similarities(
            [prediction.suffix for prediction in predictions], true_suffixes
        ),
        "baseline_mae_seconds": np.abs(
            remaining_seconds - [prediction.remaining_seconds for prediction in predictions]
        ),
        "baseline_next_event_mae_seconds": np.abs(
            gap_seconds - [prediction.next_event_seconds for prediction in predictions]
        ),
    }


def _aggregate_scores(scores: ScoreArrays, is_selected: BoolArray) -> AccuracyMetrics:
    return AccuracyMetrics.model_validate(
        {name: values[is_selected].mean() for name, values in scores.items()} | {"prefixes": int(is_selected.sum())}
    )


def _build_examples(engine: Engine, log: EventLog, cases: EncodedCases) -> list[PredictionExample]:
    """Predict example cases from the first third of their events. Selection is by case length, never by score."""
    case_indices = np.unique(
        log.lengths.argsort(kind="stable")[(np.linspace(0.3, 0.9, EXAMPLE_COUNT) * len(log)).astype(int)]
    )
    rows = log.offsets[case_indices] + log.lengths[case_indices] // 3
    forecast = engine.forecast_batch(PrefixBatch.from_prefixes(cases, rows, PredictionOptions(top_k=1)))
    suffixes, quantiles = forecast.expected_suffixes, forecast.estimates.time_to_target

    def build_timeline(start: int, stop: int, origin_row: int) -> Timeline:
        return list(
            zip(log.activities[start:stop], (log.times[start:stop] - log.times[origin_row]).tolist(), strict=True)
        )

    return [
        PredictionExample(
            prefix=build_timeline(log.offsets[case], row + 1, row),
            actual=build_timeline(row + 1, log.offsets[case + 1], row),
            predicted=[
                (engine.schema.activities[suffixes.tokens[step] - 1], suffixes.seconds[step])
                for step in range(suffixes.offsets[prefix], suffixes.offsets[prefix + 1])
            ],
            interval_seconds=(quantiles.p10[prefix], quantiles.p90[prefix]),
        )
        for prefix, (case, row) in enumerate(zip(case_indices, rows, strict=True))
    ]
