"""Find the activities that reopen a case after a milestone."""

import numpy as np

from foretrace.core.arrays import BoolArray, Float64Array
from foretrace.eventlog.log import EventLog

PRIOR_COUNT = 10  # pseudo-observations


def find_reopening_activities(log: EventLog, milestone: str) -> list[str]:
    """Return the activities that, when they occur after `milestone`, are mostly followed by it again.

    The fraction over all of an activity's occurrences acts as a prior, which decides for an activity
    that rarely occurred after the milestone.
    """
    is_milestone = (log.activities == milestone).to_numpy()
    cumulative_counts = np.pad(is_milestone.cumsum(), (1, 0))
    is_preceded = cumulative_counts[:-1] > cumulative_counts[log.offsets[:-1]][log.event_case_indices]
    is_followed = cumulative_counts[1:] < cumulative_counts[log.offsets[1:]][log.event_case_indices]
    is_observed = is_followed | ~log.is_running[log.event_case_indices]

    def count_by_activity(is_counted: BoolArray) -> Float64Array:
        return np.bincount(log.activity_indices, is_counted).astype(float)

    prior_fractions = (count_by_activity(is_followed) + 0.5) / (count_by_activity(is_observed) + 1)
    fractions = (count_by_activity(is_preceded & is_followed) + PRIOR_COUNT * prior_fractions) / (
        count_by_activity(is_preceded & is_observed) + PRIOR_COUNT
    )
    activities = log.activities.unique().sort().filter(fractions >= 0.5)
    return [activity for activity in activities if activity != milestone]
