"""The rules that turn the engine's estimates into reported values, for predictions and worklist rows alike."""

from typing import NamedTuple

import numpy as np

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import BoolArray, Float64Array
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.engine import MIN_FINISHED_PROBABILITY, PrefixEstimates

MIN_MILESTONE_PROBABILITY = 0.05  # below this, the time to the milestone gets a warning
SECONDS_DECIMALS = 3


class ReportedValues(NamedTuple):
    """Each array has shape [prefixes] unless noted. Times and probabilities are 0 where `is_finished`."""

    is_finished: BoolArray
    median_seconds: Float64Array
    p10_seconds: Float64Array
    p90_seconds: Float64Array
    finish_times: Float64Array  # Unix seconds
    occurrence_probabilities: Float64Array  # [prefixes, tokens]; no columns if no prefix has `outcomes` or `until`
    is_overdue: BoolArray
    is_milestone_unlikely: BoolArray


def apply_response_rules(
    batch: PrefixBatch, estimates: PrefixEstimates, occurrence_probabilities: Float64Array | None
) -> ReportedValues:
    """Round the times, set the values of finished cases to 0, and compute the warning flags."""
    is_finished = estimates.finished_probabilities >= MIN_FINISHED_PROBABILITY
    seconds = (
        np.array([estimates.time_to_target.median, estimates.time_to_target.p10, estimates.time_to_target.p90])
        * ~is_finished
    )
    median_seconds, p10_seconds, p90_seconds = seconds.round(SECONDS_DECIMALS)
    probabilities, is_milestone_unlikely = np.empty((len(batch), 0)), np.zeros(len(batch), bool)
    if occurrence_probabilities is not None:
        probabilities = occurrence_probabilities * ~is_finished[:, None]
        milestone_probabilities = probabilities[np.arange(len(batch)), estimates.milestone_tokens]
        has_milestone = estimates.milestone_tokens != END_TOKEN
        is_milestone_unlikely = has_milestone & (milestone_probabilities < MIN_MILESTONE_PROBABILITY)
    return ReportedValues(
        is_finished=is_finished,
        median_seconds=median_seconds,
        p10_seconds=p10_seconds,
        p90_seconds=p90_seconds,
        finish_times=compute_timestamps(batch.as_of, seconds[0]),
        occurrence_probabilities=probabilities,
        is_overdue=estimates.waiting_times.overdue_seconds > 0,
        is_milestone_unlikely=is_milestone_unlikely,
    )


def compute_timestamps(as_of: Float64Array, seconds: Float64Array) -> Float64Array:
    """Return `as_of + seconds`. Rounding the sum keeps a step at midnight on its day if `as_of` has microseconds."""
    return np.where(seconds > 0, np.maximum((as_of + seconds).round(SECONDS_DECIMALS), as_of), as_of)
