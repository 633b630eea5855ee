"""Disambiguation of local times that a clock change repeats or skips. Does not import polars.

Such a time has two interpretations (PEP 495). The default, `fold=0`, uses the UTC offset before the change. The
alternate, `fold=1`, uses the offset after it: it is later for a repeated time and earlier for a skipped one.
"""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from itertools import pairwise


def resolve_sequence(times: Sequence[float], alternate_times: Sequence[float]) -> list[float]:
    """Return epoch seconds that preserve the given order of events wherever a clock change permits it.

    `alternate_times` equals `times` for unambiguous events. A repeated time takes its alternate if it would otherwise
    precede the previous event. A skipped time is capped at the next event.
    """
    resolved = list(times)
    for index in range(1, len(resolved)):
        if resolved[index] < resolved[index - 1] <= alternate_times[index]:
            resolved[index] = alternate_times[index]
    for index in reversed(range(len(resolved) - 1)):
        if alternate_times[index] <= resolved[index + 1] < times[index]:
            resolved[index] = resolved[index + 1]
    return resolved


def resolve_datetimes(timestamps: Sequence[datetime], zone: tzinfo) -> list[float]:
    """Return epoch seconds for one case's events, listed oldest first or newest first. Naive ones are in `zone`."""
    times = [_to_epoch_seconds(timestamp, zone, fold=timestamp.fold) for timestamp in timestamps]
    alternate_times = [_to_epoch_seconds(timestamp, zone, fold=1) for timestamp in timestamps]
    direction = sum(
        (time > previous) - (time < previous)
        for (previous, previous_alternate), (time, alternate) in pairwise(zip(times, alternate_times, strict=True))
        if previous == previous_alternate or time == alternate
    )
    step = -1 if direction < 0 else 1
    return resolve_sequence(times[::step], alternate_times[::step])[::step]


def resolve_after(timestamp: datetime, previous_time: float, zone: tzinfo) -> float:
    """Return epoch seconds for a `timestamp` that is expected to follow `previous_time`. A naive one is in `zone`."""
    time, alternate_time = (_to_epoch_seconds(timestamp, zone, fold) for fold in (timestamp.fold, 1))
    return resolve_sequence([previous_time, time], [previous_time, alternate_time])[1]


def _to_epoch_seconds(timestamp: datetime, zone: tzinfo, fold: int) -> float:
    return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone, fold=fold)).timestamp()
