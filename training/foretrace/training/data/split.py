"""Temporal split of a log's cases into training, validation and test sets."""

from dataclasses import dataclass

import numpy as np

from foretrace.core.arrays import Int64Array
from foretrace.core.errors import InputError
from foretrace.eventlog.log import EventLog

MIN_CASE_COUNT = 10  # gives each of the three sets at least one case
HELD_OUT_FRACTION = 0.2
# If more of the latest cases are running, the finished ones are biased toward short durations.
MAX_MATURE_RUNNING_FRACTION = 0.2


@dataclass(frozen=True)
class CaseSplit:
    training_cases: Int64Array
    validation_cases: Int64Array
    test_cases: Int64Array


def split_by_case(log: EventLog, rng: np.random.Generator) -> CaseSplit:
    """Split the latest `HELD_OUT_FRACTION` of the mature cases at random into validation and test sets.

    The latest cases are the most similar to future ones. Earlier cases form the training set. Immature cases are in no
    set: they are the final range of cases, at most half of the log, in which running cases most exceed
    `MAX_MATURE_RUNNING_FRACTION`.
    """
    running_excess = np.cumsum((log.is_running - MAX_MATURE_RUNNING_FRACTION)[::-1])[: len(log) // 2]
    mature_case_count = len(log) - (int(running_excess.argmax()) + 1 if running_excess.max(initial=0) > 0 else 0)
    scorable_cases = np.flatnonzero(log.is_scorable[:mature_case_count])
    if len(scorable_cases) < MIN_CASE_COUNT:
        raise InputError(
            f"training needs at least {MIN_CASE_COUNT} finished cases of two or more events, and the log has "
            f"{len(scorable_cases)} (excluding the most recent period if many of its cases are running). "
            "If finished cases are classified as running, pass --all-finished."
        )
    first_held_out_case = scorable_cases[int(len(scorable_cases) * (1 - HELD_OUT_FRACTION))]
    held_out_cases = rng.permutation(np.arange(first_held_out_case, mature_case_count))
    held_out_cases = held_out_cases[np.argsort(~np.isin(held_out_cases, scorable_cases), kind="stable")]
    return CaseSplit(
        training_cases=np.arange(first_held_out_case),
        validation_cases=np.sort(held_out_cases[::2]),
        test_cases=np.sort(held_out_cases[1::2]),
    )
