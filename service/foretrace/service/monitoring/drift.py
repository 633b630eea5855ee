"""Drift detection: a stratified Welch test of recent case metrics against the held-out metrics from training.

Recently finished cases are not a random sample: short cases finish first, and later a backlog of long cases may clear.
Accuracy is therefore compared within strata of case duration. Durations are compared with those of the last cases to
finish in the training log.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from foretrace.bundle.manifest import PredictorInfo
from foretrace.bundle.metrics import DurationStratum, SummaryStatistics
from foretrace.core.aliased_model import AliasedModel
from foretrace.core.arrays import Float64Array
from foretrace.evaluation.statistics import is_significant

WINDOW_CASE_COUNT = 200  # most recent cases; a trade-off between statistical power and detection delay
MIN_CASE_COUNT = 50
MIN_Z_SCORE = 4.0  # high, because the test is repeated on every query
DURATION_KEY = "duration_seconds"
MIN_DURATION_RATIO = 1.5  # relative to training; day-to-day variation in the case mix is smaller
# Metric name -> (sign of a degradation, minimum effect that justifies retraining). The minimum effect is a fraction of
# the training value for "mae_seconds", and absolute for the others.
DRIFT_THRESHOLDS = {
    "similarity": (-1, 0.03),
    "mae_seconds": (1, 0.15),
    "coverage_80": (-1, 0.1),
    "surprise": (1, 0.1),
    "unseen_share": (1, 0.01),
}
CaseMetrics = Mapping[str, float]


class MetricComparison(AliasedModel):
    recent: float
    training: float | None = Field(description="The value for comparable cases at training time.")
    has_drifted: Annotated[bool, Field(alias="drifted")]


class LiveMetrics(AliasedModel):
    """Means over the most recent cases sent to /feedback, with equal weight per case.

    `surprise` is the negative log-likelihood of the next activity.
    """

    case_count: Annotated[int, Field(alias="cases")] = Field(
        description=f"Number of most recent cases used, at most {WINDOW_CASE_COUNT}."
    )
    metrics: Annotated[dict[str, MetricComparison], Field(alias="figures")]
    has_drift: Annotated[bool, Field(alias="drift")] = Field(
        description=f"Whether any metric is significantly worse than in training. Needs {MIN_CASE_COUNT} cases."
    )


def detect_drift(cases: Sequence[CaseMetrics], predictor: PredictorInfo | None) -> LiveMetrics:
    """Compare the metrics of the recent `cases` with the training metrics in `predictor`."""
    strata = predictor.metrics.by_duration if predictor and predictor.metrics else []
    upper_bounds = [math.inf if stratum.max_seconds is None else stratum.max_seconds for stratum in strata]
    stratum_indices = np.searchsorted(upper_bounds, [case.get(DURATION_KEY, 0) for case in cases])
    comparable_cases = [
        case for case, stratum_index in zip(cases, stratum_indices, strict=True) if stratum_index < len(strata)
    ]
    stratum_weights = np.bincount(stratum_indices, minlength=len(strata))[: len(strata)] / max(1, len(comparable_cases))
    comparisons = {}
    for name in DRIFT_THRESHOLDS if cases else ():
        values = np.array([case[name] for case in comparable_cases or cases])
        comparisons[name] = _compare_metric(name, values, strata if comparable_cases else [], stratum_weights)
    if durations := [case[DURATION_KEY] for case in cases if DURATION_KEY in case]:
        comparisons[DURATION_KEY] = _compare_durations(
            np.log1p(durations), predictor.log.log_duration if predictor else None
        )
    return LiveMetrics(
        case_count=len(cases),
        metrics=comparisons,
        has_drift=any(comparison.has_drifted for comparison in comparisons.values()),
    )


def _compare_metric(
    name: str, values: Float64Array, strata: Sequence[DurationStratum], stratum_weights: Float64Array
) -> MetricComparison:
    """Run Welch's test of `values` (case_count,) against the mixture of `strata` with `stratum_weights`.

    `stratum_weights` (stratum_count,) is the fraction of the recent cases in each stratum.
    """
    if not strata:
        return MetricComparison(recent=values.mean(), training=None, has_drifted=False)
    expected_mean = float(stratum_weights @ [stratum.case_statistics[name].mean for stratum in strata])
    variance = stratum_weights**2 @ [
        stratum.case_statistics[name].standard_deviation ** 2 / stratum.case_count for stratum in strata
    ]
    degradation_sign, min_effect = DRIFT_THRESHOLDS[name]
    min_effect *= expected_mean if name == "mae_seconds" else 1
    has_drifted = _has_drifted(degradation_sign * (values - expected_mean), min_effect, float(variance))
    return MetricComparison(recent=values.mean(), training=expected_mean, has_drifted=has_drifted)


def _compare_durations(log_durations: Float64Array, reference: SummaryStatistics | None) -> MetricComparison:
    """Compare geometric mean durations. `log_durations` (case_count,) and `reference` are in log1p(seconds).

    Shorter durations do not count as drift, because short cases are the first to finish and be reported.
    """
    has_drifted = reference is not None and _has_drifted(
        log_durations - reference.mean,
        math.log(MIN_DURATION_RATIO),
        reference.standard_deviation**2 / WINDOW_CASE_COUNT,
    )
    return MetricComparison(
        recent=math.expm1(log_durations.mean()),
        training=math.expm1(reference.mean) if reference else None,
        has_drifted=has_drifted,
    )


def _has_drifted(degradations: Float64Array, min_effect: float, reference_variance: float) -> bool:
    return len(degradations) >= MIN_CASE_COUNT and is_significant(
        degradations, MIN_Z_SCORE, min_effect, reference_variance
    )
