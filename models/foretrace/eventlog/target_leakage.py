"""Target leakage detection: finds attribute columns of any type that were filled in retrospectively.

Each column is tested on its value at the first event of each case, when the outcome cannot yet be known.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from foretrace.core.arrays import BoolArray, Float64Array, Int64Array
from foretrace.core.errors import InputError
from foretrace.eventlog.log import EventLog
from foretrace.eventlog.options import DataQualityCheck, LogOptions
from foretrace.eventlog.timestamps.parser import mask_placeholders, parse_timestamps

MIN_CASE_COUNT = 20  # with fewer cases, any column can match the outcome by coincidence
MIN_CASES_PER_DURATION_BIN = 5
CASE_PAIR_COUNT = 20_000  # random pairs from which a concordance is estimated
MIN_NUMERIC_CONCORDANCE = 0.95  # with the duration; an amount that legitimately affects the duration reaches 0.8
MIN_DISTINCT_NUMBERS = 5  # a numeric column with fewer values is tested as a category
MIN_BIN_CONCORDANCE = 0.995  # with the duration, for a category that is a binned duration
TIMESTAMP_TOLERANCE_SECONDS = 60
MIN_RUNNING_MARKER_FRACTION = 0.3  # of the running cases, for a value that almost no finished case has
MAX_ERROR_RATIO = 0.02  # errors when predicting a target from a leaking column, relative to the majority baseline
# An activity is an outcome if this fraction of its cases have it among their last `LAST_STEP_COUNT` steps.
MIN_LATE_OCCURRENCE_FRACTION = 0.9
LAST_STEP_COUNT = 3
MAX_OUTCOMES = 10  # activities that are tested as outcomes
MIN_CASES_PER_VALUE = 3
# A serial number or compact timestamp, or else a day and a year that do not form a decimal number.
POSSIBLE_TIMESTAMP_PATTERN = r"^[0-9]{5}|[0-9](?:[^0-9.]|[^0-9]{2,}|\.[0-9]+[^0-9]+)[0-9]|\p{L}.*[0-9]\.[0-9]"
REASON_PREFIX = "at the first event, it"


def detect_duration_leakage(log: EventLog, first_values: pl.Series) -> str | None:
    """Return a description of how a column leaks the case duration or the running status, or None.

    `first_values` has one entry per case: the column's text at the first event.
    """
    if reason := _detect_running_marker(log, first_values):
        return reason
    case_indices = np.flatnonzero(first_values.is_not_null().to_numpy() & log.is_scorable)
    if len(case_indices) < MIN_CASE_COUNT:
        return None
    finished_log, cells = (
        replace(log, attributes=pl.DataFrame()).select_cases(case_indices),
        first_values.gather(case_indices),
    )
    start_times = finished_log.times[finished_log.offsets[:-1]]
    durations, numbers = (
        finished_log.times[finished_log.last_event_indices] - start_times,
        cells.cast(pl.Float64, strict=False),
    )
    if not numbers.has_nulls() and numbers.n_unique() >= MIN_DISTINCT_NUMBERS:
        if _estimate_concordance(numbers.to_numpy(), durations) >= MIN_NUMERIC_CONCORDANCE:
            return f"{REASON_PREFIX} already correlates with the case duration"
        if np.std(numbers.to_numpy() - finished_log.lengths) == 0:
            return f"{REASON_PREFIX} already gives the number of steps in the case"
    if (timestamps := _try_parse_timestamps(cells, log)) is not None:
        is_match = (
            np.abs(finished_log.times - timestamps[finished_log.event_case_indices]) <= TIMESTAMP_TOLERANCE_SECONDS
        )
        is_later_step = (
            finished_log.times > start_times[finished_log.event_case_indices] + 2 * TIMESTAMP_TOLERANCE_SECONDS
        )
        if np.logical_or.reduceat(is_match & is_later_step, finished_log.offsets[:-1]).mean() > 0.5:
            return f"{REASON_PREFIX} already holds the timestamp of a later step"
        # The threshold is lower, since the value may be rounded to the day or slightly precede the end.
        if _estimate_concordance(timestamps - start_times, durations) >= 0.85:
            return f"{REASON_PREFIX} already holds the end time of the case"
    return f"{REASON_PREFIX} already groups the cases by duration" if _is_binned_duration(cells, durations) else None


def _detect_running_marker(log: EventLog, first_values: pl.Series) -> str | None:
    """Return a description of a value that is frequent in running cases and rare in finished ones, or None.

    The value must also be rare in recent finished cases, since otherwise it may only be newly introduced.
    """
    if log.is_running.sum() < MIN_CASE_COUNT / 2:
        return None
    cells = mask_placeholders(first_values) if first_values.str.contains(r"[0-9]:[0-9]{2}").any() else first_values
    is_recent = np.arange(len(log)) >= np.quantile(np.flatnonzero(log.is_running), 0.1)
    finished_groups = [cells.filter(~log.is_running), cells.filter(~log.is_running & is_recent)]
    if len(finished_groups[1]) < MIN_CASE_COUNT / 2:
        return None
    for value, running_fraction in (
        cells.filter(log.is_running).rename("value").value_counts(normalize=True).iter_rows()
    ):
        max_finished_fraction = running_fraction / (
            5 if value is None else 100
        )  # nulls also occur in some finished cases
        if running_fraction >= MIN_RUNNING_MARKER_FRACTION and all(
            group.eq_missing(value).sum() <= max_finished_fraction * len(group) for group in finished_groups
        ):
            return f"{REASON_PREFIX} is {'empty' if value is None else repr(value)} only in running cases"
    return None


def _try_parse_timestamps(cells: pl.Series, log: EventLog) -> Float64Array | None:
    """Return `cells` as Unix seconds, or None if they are not timestamps."""
    if not (log.dialect.time_format or cells.str.contains(POSSIBLE_TIMESTAMP_PATTERN).any()):
        return None
    options = LogOptions(timezone=log.timezone, accept=tuple(DataQualityCheck), training_dialect=log.dialect)
    try:
        return parse_timestamps(mask_placeholders(cells), str, options).seconds.to_numpy()
    except InputError:
        return None


def _estimate_concordance(values: Float64Array, targets: Float64Array) -> float:
    """Estimate the concordance index c of two arrays of shape (cases,) from random pairs, and return max(c, 1 - c).

    Pairs with a tie in either array are excluded. Returns 0 if at most 2% of the pairs remain.
    """
    left, right = np.random.default_rng(0).integers(len(values), size=(2, CASE_PAIR_COUNT))
    signs = np.sign(values[left] - values[right]) * np.sign(targets[left] - targets[right])
    concordant_count, discordant_count = (signs > 0).sum(), (signs < 0).sum()
    comparable_count = concordant_count + discordant_count
    return (
        float(max(concordant_count, discordant_count) / comparable_count)
        if comparable_count > CASE_PAIR_COUNT / 50
        else 0.0
    )


def _is_binned_duration(cells: pl.Series, durations: Float64Array) -> bool:
    """Return whether the categories in `cells` are bins of `durations` (seconds, one per case).

    Genuine case types may separate the durations equally well, so the ranges must also be adjacent: the maximum of each
    category is at least 80% of the minimum of the next.
    """
    codes = _encode_values(cells)
    is_frequent = np.bincount(codes)[codes] >= MIN_CASES_PER_DURATION_BIN
    if is_frequent.sum() < MIN_CASE_COUNT:
        return False
    seconds, group_indices = durations[is_frequent], np.unique(codes[is_frequent], return_inverse=True)[1]
    groups = np.split(seconds[np.argsort(group_indices)], np.bincount(group_indices).cumsum()[:-1])
    ranges = np.array(sorted((group.min(), group.max()) for group in groups))
    if len(groups) < 2 or not (ranges[:-1, 1] >= 0.8 * ranges[1:, 0]).all():
        return False
    medians = np.array([np.median(group) for group in groups])
    return _estimate_concordance(medians[group_indices], seconds) >= MIN_BIN_CONCORDANCE


class VariantLeakageDetector:
    """Tests columns against the variants of a log's finished cases, which are encoded once for all columns."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._activity_names = log.activities.unique().sort().to_list()
        self._variant_codes = _encode_values(log.build_traces()["trace"].list.join("\0"))
        self._is_among_last_steps = (
            log.last_event_indices[log.event_case_indices] - np.arange(len(log.times)) < LAST_STEP_COUNT
        )

    def detect_leakage(self, column_name: str) -> str | None:
        """Return a description of how the column predicts the variant, or None.

        The column may instead determine the variant legitimately, as a request type does.
        """
        if column_name.casefold().removeprefix("case:").startswith("variant"):
            return "a variant is known only after the case has ended"
        value_codes = _encode_values(self._log.attributes[column_name].gather(self._log.offsets[:-1]))
        is_selected = ~self._log.is_running & (value_codes > 0)
        value_counts = np.bincount(value_codes[is_selected], minlength=value_codes.max() + 1)
        is_selected &= value_counts[value_codes] >= MIN_CASES_PER_VALUE
        if is_selected.sum() < MIN_CASE_COUNT:
            return None
        for description, targets in self._generate_targets(is_selected):
            error_count = _count_majority_errors(value_codes[is_selected], targets[is_selected])
            baseline_error_count = is_selected.sum() - np.bincount(targets[is_selected]).max()
            if baseline_error_count >= MIN_CASE_COUNT / 2 and error_count <= MAX_ERROR_RATIO * baseline_error_count:
                return f"{REASON_PREFIX} already predicts {description}"
        return None

    def _generate_targets(self, is_selected: BoolArray) -> Iterator[tuple[str, Int64Array]]:
        """Yield each target that a column might leak: its description, and its integer codes of shape (cases,)."""
        log = self._log
        yield "the activity sequence of the case", self._variant_codes
        yield "the number of steps in the case", log.lengths
        yield "the last activity of the case", log.activity_indices[log.last_event_indices]
        counts = np.bincount(log.activity_indices[self._is_among_last_steps & is_selected[log.event_case_indices]])
        for activity in np.argsort(counts, kind="stable")[::-1][: min(MAX_OUTCOMES, np.count_nonzero(counts))]:
            is_activity = log.activity_indices == activity
            occurs = np.logical_or.reduceat(is_activity, log.offsets[:-1])
            occurs_late = np.logical_or.reduceat(is_activity & self._is_among_last_steps, log.offsets[:-1])
            if occurs_late[is_selected].sum() >= MIN_LATE_OCCURRENCE_FRACTION * occurs[is_selected].sum():
                yield f"whether the case will reach '{self._activity_names[activity]}'", occurs.astype(np.int64)


def _encode_values(cells: pl.Series) -> Int64Array:
    """Return an integer code for each cell: 0 for null, and from 1 for the distinct values."""
    codes = {None: 0}
    return np.array([codes.setdefault(cell, len(codes)) for cell in cells.to_list()], np.int64)


def _count_majority_errors(value_codes: Int64Array, targets: Int64Array) -> int:
    """Count the cases whose target is not the most frequent among the cases with the same value."""
    target_count = targets.max() + 1
    pairs, pair_counts = np.unique(value_codes * target_count + targets, return_counts=True)
    value_offsets = np.flatnonzero(np.diff(pairs // target_count, prepend=-1))
    return len(targets) - int(np.maximum.reduceat(pair_counts, value_offsets).sum())
