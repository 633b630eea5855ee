"""The generalization score, which combines the fit of observed and unseen variants with precision.

It uses the Good-Turing and Chao1 estimators for log completeness, and Wilson score intervals for its uncertainty.
"""

import math
from collections.abc import Sequence

from foretrace.conformance.alignment_metrics import BoundedEstimate
from foretrace.conformance.results import LogCompleteness, ScoreRange, compute_harmonic_mean

FULL_WEIGHT_MISSING_FRACTION = 0.2  # the estimated fraction of missing variants at which `unseen_weight` reaches 1
Z_SCORE_95 = 1.96
MAX_OVERFITTING_UNSEEN_FIT = 0.02  # the fraction of unseen variants that fit a net which only enumerates the log
MIN_OVERFITTING_PRECISION = 0.9  # such a net has a higher precision, and a net that is merely incorrect a lower one
MAX_UNDERFITTING_PRECISION_RATIO = 1.15  # relative to the precision of the flower model
NO_COMMON_LABEL_NOTE = (
    "The net shares no label with the log, so these metrics are meaningless. Map its labels with --labels."
)


def estimate_completeness(case_counts: Sequence[int]) -> LogCompleteness:
    """Apply the Good-Turing and bias-corrected Chao1 estimators to `case_counts`, which has one entry per variant."""
    singleton_count, doubleton_count = case_counts.count(1), case_counts.count(2)
    missing_count = singleton_count * (singleton_count - 1) / (2 * (doubleton_count + 1))
    missing_fraction = missing_count / (missing_count + len(case_counts))
    return LogCompleteness(
        variants_seen_once=singleton_count,
        new_variant_chance=singleton_count / sum(case_counts),
        missing_variants=round(missing_count),
        unseen_weight=min(1.0, missing_fraction / FULL_WEIGHT_MISSING_FRACTION),
    )


def compute_generalization(observed_fit: float, unseen_fit: float, precision: float, unseen_weight: float) -> float:
    """Return the harmonic mean of `precision` and the harmonic mean of the two fit fractions.

    `unseen_weight` scales the penalty for rejected unseen variants. It is 0 for a complete log, whose generated
    variants are probably invalid.
    """
    return compute_harmonic_mean(compute_harmonic_mean(observed_fit, 1 - unseen_weight * (1 - unseen_fit)), precision)


def compute_bounded_generalization(
    observed_fit: BoundedEstimate, unseen_fit: BoundedEstimate, precision: BoundedEstimate, unseen_weight: float
) -> BoundedEstimate:
    """Apply `compute_generalization`, which is monotonic, to the values, the lower bounds and the upper bounds."""
    return BoundedEstimate(
        *(
            compute_generalization(*components, unseen_weight)
            for components in zip(observed_fit, unseen_fit, precision, strict=True)
        )
    )


def compute_confidence_interval(
    score: BoundedEstimate,
    observed_fit: BoundedEstimate,
    unseen_fit: BoundedEstimate,
    precision: BoundedEstimate,
    completeness: LogCompleteness,
    case_count: int,
    generated_count: int,
) -> ScoreRange:
    """Return an approximate 95% interval for `score`, for the sampling error of the logged cases.

    The sample size of `unseen_fit` is `generated_count`, capped at the number of variants that occur once.
    """
    observed_fit, unseen_fit = (
        _apply_wilson_interval(observed_fit, case_count),
        _apply_wilson_interval(unseen_fit, max(1, min(generated_count, completeness.variants_seen_once))),
    )
    _, lower, upper = compute_bounded_generalization(observed_fit, unseen_fit, precision, completeness.unseen_weight)
    return ScoreRange(lower=min(lower, score.lower), upper=max(upper, score.upper))


def _apply_wilson_interval(fraction: BoundedEstimate, sample_size: int) -> BoundedEstimate:
    """Widen the bounds of `fraction` to their 95% Wilson score limits."""
    correction = Z_SCORE_95**2 / sample_size

    def compute_limit(value: float, sign: int) -> float:
        margin = math.sqrt(correction * (value * (1 - value) + correction / 4))
        return min(1, max(0, (value + correction / 2 + sign * margin) / (1 + correction)))

    return BoundedEstimate(
        fraction.value,
        min(fraction.lower, compute_limit(fraction.lower, -1)),
        max(fraction.upper, compute_limit(fraction.upper, 1)),
    )


def describe_degenerate_net(
    unseen_fit: BoundedEstimate,
    precision: BoundedEstimate,
    flower_precision: float,
    completeness: LogCompleteness,
    has_common_labels: bool,
) -> list[str]:
    """Return a note if the net has no label of the log, overfits or underfits. Otherwise return an empty list."""
    if not has_common_labels:
        return [NO_COMMON_LABEL_NOTE]
    if (
        unseen_fit.upper <= MAX_OVERFITTING_UNSEEN_FIT
        and precision.lower > MIN_OVERFITTING_PRECISION
        and completeness.unseen_weight > 0.5
    ):
        return ["The net overfits: it memorises the log, and replays almost none of the unseen variants."]
    if precision.upper < min(0.5, MAX_UNDERFITTING_PRECISION_RATIO * flower_precision) and unseen_fit.lower > 0.9:
        return [
            "The net underfits: it allows nearly everything, and is barely more precise than a net that allows "
            "the activities in any order."
        ]
    return []
