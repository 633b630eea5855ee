"""Promotion checks: a new version that is significantly worse than the current one is stored as rejected."""

from dataclasses import dataclass

import numpy as np

from foretrace.bundle.manifest import Bundle, ComponentInfo, LogSummary
from foretrace.core.arrays import Int64Array
from foretrace.core.durations import format_duration
from foretrace.core.errors import InputError
from foretrace.evaluation import scoring
from foretrace.evaluation.statistics import is_significant
from foretrace.eventlog.log import EventLog
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.engine import Engine
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.training.options import ComponentName

MIN_LOG_SIZE_RATIO = 0.5  # a rolling export window varies by season, but does not halve between runs
MIN_COMMON_ACTIVITY_FRACTION = 0.2  # of the cases; a rarer activity may have been retired on purpose
MIN_ACTIVITY_FREQUENCY_RATIO = 0.1  # a common activity's new case fraction, divided by its previous one
MIN_HOLDOUT_CASE_COUNT = 30  # fewer cases give no reliable standard error
MAX_HOLDOUT_CASE_COUNT = 150  # enough to detect a regression; these cases are excluded from training
# The other new cases are training data, so that concept drift does not penalize the new version.
MAX_HOLDOUT_FRACTION_OF_NEW_CASES = 0.5
MAX_HOLDOUT_FRACTION_OF_LOG = 0.1
MIN_REGRESSION_Z_SCORE = 3.0  # weekly retraining then has about one false rejection in seven years
MAX_SIMILARITY_DECREASE = 0.05  # two seeds differ by about 0.01
MAX_RELATIVE_MAE_INCREASE = 0.25  # two seeds differ by a few hundredths of the MAE


@dataclass(frozen=True)
class PromotionSplit:
    """The new predictor's training cases, and the holdout on which it is compared with the current version."""

    training_log: EventLog
    holdout_log: EventLog | None


def split_promotion_holdout(log: EventLog, current_bundle: Bundle | None) -> PromotionSplit:
    """Hold out a random sample of the cases that started after the log of `current_bundle` ended.

    There is no holdout if it would have fewer than `MIN_HOLDOUT_CASE_COUNT` scorable cases. Running and finished cases
    are sampled alike, so the training log keeps its fraction of running cases.
    """
    candidates = np.random.default_rng(0).permutation(_find_new_cases(log, current_bundle))
    candidates = candidates[
        : int(min(MAX_HOLDOUT_FRACTION_OF_NEW_CASES * len(candidates), MAX_HOLDOUT_FRACTION_OF_LOG * len(log)))
    ]
    scorable_counts = np.cumsum(log.is_scorable[candidates])
    if scorable_counts.max(initial=0) < MIN_HOLDOUT_CASE_COUNT:
        return PromotionSplit(log, None)
    holdout_cases = np.sort(candidates[scorable_counts <= MAX_HOLDOUT_CASE_COUNT])
    return PromotionSplit(
        log.select_cases(np.delete(np.arange(len(log)), holdout_cases)), log.select_cases(holdout_cases)
    )


def find_regressions(
    new_bundle: Bundle, current_bundle: Bundle, only: ComponentName | None, holdout_log: EventLog | None
) -> list[str]:
    """Return the reasons why `new_bundle` must not replace `current_bundle`, or an empty list.

    `only` names the component that was trained, or is None if both were.
    """
    component_pairs: list[tuple[ComponentInfo | None, ComponentInfo | None]] = []
    if only != "variants":
        component_pairs.append((new_bundle.manifest.predictor, current_bundle.manifest.predictor))
    if only != "predictor":
        component_pairs.append((new_bundle.manifest.variants, current_bundle.manifest.variants))
    version_label = f"version {current_bundle.version}"
    reasons = [
        reason
        for new_info, current_info in component_pairs
        if new_info and current_info
        for reason in _find_log_regressions(new_info.log, current_info.log, version_label)
    ]
    holdout_reasons = (
        _find_holdout_regressions(new_bundle, current_bundle, holdout_log, version_label) if holdout_log else []
    )
    return list(dict.fromkeys(reasons)) + holdout_reasons


def _find_new_cases(log: EventLog, current_bundle: Bundle | None) -> Int64Array:
    """Return the indices of the cases that started after the log of the current predictor ended."""
    predictor = current_bundle.manifest.predictor if current_bundle else None
    if not predictor:
        return np.empty(0, np.int64)
    return np.flatnonzero(log.times[log.offsets[:-1]] > predictor.log.ends_at.timestamp())


def _find_log_regressions(new_log: LogSummary, current_log: LogSummary, version_label: str) -> list[str]:
    """Return a reason if the training log has shrunk, and one if it has lost common activities."""
    reasons = []
    for unit, new_count, current_count in (
        ("cases", new_log.case_count, current_log.case_count),
        ("events", new_log.event_count, current_log.event_count),
        (
            "finished cases",
            new_log.case_count - new_log.unfinished_case_count,
            current_log.case_count - current_log.unfinished_case_count,
        ),
    ):
        if new_count < MIN_LOG_SIZE_RATIO * current_count:
            reasons.append(f"The log has {new_count:,} {unit}, but the log of {version_label} had {current_count:,}.")
            break
    missing_activities = [
        f"'{activity}'"
        for activity, fraction in current_log.activity_fractions.items()
        if fraction >= MIN_COMMON_ACTIVITY_FRACTION
        and new_log.activity_fractions.get(activity, 0) < MIN_ACTIVITY_FREQUENCY_RATIO * fraction
    ]
    if missing_activities:
        reasons.append(
            f"Activities that were common in the log of {version_label} are now rare or absent: "
            f"{', '.join(missing_activities[:10])}."
        )
    return reasons


def _find_holdout_regressions(
    new_bundle: Bundle, current_bundle: Bundle, holdout_log: EventLog, version_label: str
) -> list[str]:
    """Return a reason for each of suffix similarity and remaining-time MAE that is significantly worse."""
    # Filter again, since another version may have become current during training.
    cases = _find_new_cases(holdout_log, current_bundle)
    scored_log = holdout_log.select_cases(cases[holdout_log.is_scorable[cases]])
    if len(scored_log) < MIN_HOLDOUT_CASE_COUNT:
        return []
    # An attribute changed between category and quantity, so the current version cannot encode these cases.
    try:
        current_scores = _score_by_case(current_bundle, scored_log)
    except InputError:
        return []
    new_scores = _score_by_case(new_bundle, scored_log)
    message_prefix = f"On {len(scored_log)} cases that neither version was trained on,"
    reasons = []
    if is_significant(
        current_scores["similarity"] - new_scores["similarity"], MIN_REGRESSION_Z_SCORE, MAX_SIMILARITY_DECREASE
    ):
        reasons.append(
            f"{message_prefix} its suffix similarity is {new_scores['similarity'].mean():.3f}, "
            f"against {current_scores['similarity'].mean():.3f} for {version_label}."
        )
    if is_significant(
        new_scores["mae_seconds"] - current_scores["mae_seconds"],
        MIN_REGRESSION_Z_SCORE,
        MAX_RELATIVE_MAE_INCREASE * current_scores["mae_seconds"].mean(),
    ):
        reasons.append(
            f"{message_prefix} its mean absolute error of remaining time is "
            f"{format_duration(new_scores['mae_seconds'].mean(), digits=2)}, "
            f"against {format_duration(current_scores['mae_seconds'].mean(), digits=2)} for {version_label}."
        )
    return reasons


def _score_by_case(bundle: Bundle, log: EventLog) -> scoring.ScoreArrays:
    engine = Engine.from_bundle(bundle, RuntimeConfig())
    batch = scoring.select_prefixes(EncodedLog(log, engine.schema).cases)
    return scoring.aggregate_by_case(scoring.score_prefixes(engine, batch), batch)
