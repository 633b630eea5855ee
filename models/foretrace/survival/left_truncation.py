"""Detect left truncation: an export that contains only the cases that were open on or after some date.

The filter "closed this year, or open" is an example. Its older cases are only the slow ones, so the time before that
date would bias training.
"""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from foretrace.eventlog.log import EventLog

TRUNCATION_QUANTILE = 0.02  # of the end times; earlier ones may belong to running cases misclassified as finished
MIN_EARLY_CASE_COUNT = 30
MAX_ENDED_FRACTION = 0.1  # of the early cases; without truncation, at least half end before the truncation time


def detect_left_truncation(log: EventLog) -> EventLog:
    """Return `log` with `truncation_time` and a note if it appears left-truncated, and otherwise unchanged.

    An early case starts more than the median case duration before the candidate truncation time. The log is truncated
    if it has at least MIN_EARLY_CASE_COUNT of them, and at most MAX_ENDED_FRACTION end before that time.
    """
    start_times, end_times = log.times[log.offsets[:-1]], log.times[log.last_event_indices]
    if log.is_running.all():
        return log
    truncation_time = float(np.quantile(end_times[~log.is_running], TRUNCATION_QUANTILE))
    is_early = start_times < truncation_time - np.median((end_times - start_times)[~log.is_running])
    if (
        is_early.sum() < MIN_EARLY_CASE_COUNT
        or (~log.is_running & (end_times < truncation_time))[is_early].mean() > MAX_ENDED_FRACTION
    ):
        return log
    note = (
        f"Almost no case ends before {datetime.fromtimestamp(truncation_time, UTC):%Y-%m-%d}, although "
        f"{is_early.sum():,} cases started much earlier. The export appears to omit the cases that ended before that "
        "date, so waiting times are counted from that date."
    )
    return replace(log, truncation_time=truncation_time, notes=(*log.notes, note))
