"""Apply `--end-activity`: a case is finished if it has an end activity and was not reopened afterwards."""

from collections import Counter

import numpy as np

from foretrace.core.arrays import BoolArray, Float64Array
from foretrace.core.errors import InputError
from foretrace.eventlog import value_parsing
from foretrace.eventlog.log import EventLog
from foretrace.eventlog.options import LogOptions

MAX_CONTINUING_FRACTION = 0.2  # of the cases with an end activity; with more, the activity is a milestone
TRAILING_SECONDS = 3600  # a step this soon after an end activity is taken as part of the closure
MIN_FOLLOW_UP_COUNT = 10  # occurrences that establish an activity as a follow-up to the closure, such as a survey


def apply_end_activities(log: EventLog, options: LogOptions) -> Float64Array:
    """Return 1 for each running case and 0 for each finished case.

    A step after the last end activity reopens the case if its activity usually leads to an end activity, or if it is
    neither a trailing step nor an established follow-up. Without `options.infers_case_endings`, the log may hold only
    open cases and cannot establish follow-ups: the result is then NaN where the model knows the last activity.
    """
    end_activities = list(map(value_parsing.normalize_label, options.end_activities))
    # Training has validated the end activities of the default dialect.
    for activity in sorted(set(end_activities) - set(options.default_dialect.end_activities)):
        _validate_end_activity(log, activity)
    rows = np.arange(len(log.times))
    is_end = log.activities.is_in(end_activities).to_numpy() & np.isfinite(log.times)
    last_end_rows = np.maximum.reduceat(np.where(is_end, rows, -1), log.offsets[:-1])
    has_end = last_end_rows >= 0
    end_rows = last_end_rows[log.event_case_indices]
    is_after_end = (end_rows >= 0) & (rows > end_rows)

    def find_cases(is_selected: BoolArray) -> BoolArray:
        return np.asarray(np.logical_or.reduceat(is_after_end & is_selected, log.offsets[:-1]))

    before_counts, after_counts = (
        np.bincount(log.activity_indices, is_counted)[log.activity_indices]
        for is_counted in (rows < end_rows, is_after_end)
    )
    is_running = ~has_end | find_cases(before_counts > after_counts)
    is_late = log.times > log.times[end_rows] + TRAILING_SECONDS
    if options.infers_case_endings:
        return (is_running | find_cases(is_late & (after_counts < MIN_FOLLOW_UP_COUNT))).astype(float)
    is_known = log.activities.is_in(list(options.known_activities)).to_numpy()
    is_running |= find_cases(is_late & ~is_known)
    return np.where(is_running, 1, np.where((is_after_end & is_known)[log.last_event_indices], np.nan, 0))


def _validate_end_activity(log: EventLog, activity: str) -> None:
    end_times = np.maximum.reduceat(np.where(log.activities == activity, log.times, -np.inf), log.offsets[:-1])
    has_activity = end_times > -np.inf
    if not has_activity.any():
        raise InputError(f"--end-activity '{activity}' is not an activity of the log.")
    later_rows = log.last_event_indices[
        has_activity & (log.times[log.last_event_indices] > end_times + TRAILING_SECONDS)
    ]
    if len(later_rows) > max(1, MAX_CONTINUING_FRACTION * has_activity.sum()):
        ((last_activity, _),) = Counter(log.activities.gather(later_rows).to_list()).most_common(1)
        raise InputError(
            f"--end-activity '{activity}': {len(later_rows):,} of the {has_activity.sum():,} cases with it continue, "
            f"most often to '{last_activity}', so it does not mark the end of a case. To predict the time to "
            f"'{activity}', train with --milestone '{activity}' instead, and set \"until\" in the request."
        )
