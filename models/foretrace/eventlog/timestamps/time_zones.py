"""Vectorized conversion between local time and UTC.

All rules come from `value_parsing.parse_timezone`, as for requests. The time zone database built into polars is never
used.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from foretrace.core.arrays import Int64Array
from foretrace.eventlog import value_parsing

# CST, IST and BST are omitted: each denotes several zones, so they require --timezone.
ABBREVIATION_OFFSET_HOURS = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    **dict.fromkeys(("cet", "met", "mez", "west"), 1),
    **dict.fromkeys(("cest", "mest", "mesz", "eet"), 2),
    **{"eest": 3, "msk": 3, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}
SEASON_SAMPLE_DATES = (datetime(2024, 1, 15), datetime(2024, 7, 15))
MICROSECONDS_PER_MINUTE = 60_000_000
MICROSECONDS_PER_DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MIN_DAY, _MAX_DAY = -700_000, 2_900_000  # since 1970; within the range of `datetime`


class Instants(NamedTuple):
    seconds: pl.Series  # epoch seconds; null if the clock is null, or its zone is unknown or contradicts its offset
    alternate_seconds: pl.Series  # null unless a clock change repeats or skips the time; see `clock_changes`


class _Transitions(NamedTuple):
    """All in microseconds. `offsets[i]` applies before `instants[i]`, and the last offset after all of them."""

    instants: Int64Array
    offsets: Int64Array


def resolve_zone_name(zone_name: str, default_zone: tzinfo) -> tzinfo | None:
    """Return the zone for a lowercase `zone_name`, or None. The abbreviations of `default_zone` take precedence."""
    if zone_name.startswith("["):  # an RFC 9557 suffix, in which `CET` is the IANA zone with summer time
        return value_parsing.find_timezone(zone_name[1:-1]) or resolve_zone_name(zone_name[1:-1], default_zone)
    for date in SEASON_SAMPLE_DATES:
        if (default_zone.tzname(date) or "").lower() == zone_name:
            return timezone(default_zone.utcoffset(date) or timedelta())
    if zone_name in ABBREVIATION_OFFSET_HOURS:
        return timezone(timedelta(hours=ABBREVIATION_OFFSET_HOURS[zone_name]))
    return value_parsing.find_timezone(zone_name) if "/" in zone_name else None


def convert_clocks_to_utc(parsed: pl.DataFrame, default_timezone: str) -> Instants:
    """Convert each `clock` to UTC by its `offset`, or else its `zone`, or else `default_timezone`.

    `zone` is optional. The offset of a row that `is_critical` must be valid in the row's zone.
    """
    default_zone, clocks = value_parsing.parse_timezone(default_timezone), parsed["clock"].dt.epoch("us")
    offsets = parsed["offset"].cast(pl.Int64) * MICROSECONDS_PER_MINUTE
    has_no_offset = offsets.is_null()
    instants, alternates = clocks - offsets, clocks.clear(len(clocks))
    if has_no_offset.any():
        local_instants, alternates = _convert_to_utc(clocks.set(~has_no_offset, None), default_zone)
        instants = instants.fill_null(local_instants)
    if "zone" in parsed.columns and parsed["zone"].count():
        rows = parsed.select("zone", clock=clocks, explicit=clocks - offsets).with_row_index()
        rows = rows.filter(has_no_offset | parsed["is_critical"]).drop_nulls("zone")
        instants = instants.scatter(rows["index"], None)
        alternates = alternates.scatter(rows["index"], None)
        for (zone_name,), group in rows.group_by("zone"):
            if (zone := resolve_zone_name(str(zone_name), default_zone)) is not None:
                default, alternate = _convert_to_utc(group["clock"], zone)
                explicit = group["explicit"]
                is_contradicted = (explicit != default) & explicit.ne_missing(alternate)
                instants = instants.scatter(group["index"], explicit.fill_null(default).set(is_contradicted, None))
                alternates = alternates.scatter(group["index"], alternate.set(explicit.is_not_null(), None))
    return Instants(_convert_to_seconds(instants), _convert_to_seconds(alternates))


def _convert_to_seconds(microseconds: pl.Series) -> pl.Series:
    """Divide in NumPy. Polars multiplies by the reciprocal, which can differ from `datetime.timestamp` by one ULP."""
    return pl.Series(microseconds.name, microseconds.to_numpy() / 1e6, nan_to_null=True)


def compute_offsets(instants: pl.Series, zone: tzinfo) -> pl.Series:
    """Return the UTC offset of `zone` at each of `instants`. Both are in microseconds."""
    transitions = _find_transitions(instants, zone)
    return pl.Series(transitions.offsets[np.searchsorted(transitions.instants, _to_array(instants), "right")])


def _convert_to_utc(clocks: pl.Series, zone: tzinfo) -> tuple[pl.Series, pl.Series]:
    """Return the `fold=0` instants of local `clocks`, and the `fold=1` instants where they differ, in microseconds."""
    instants, offsets = _find_transitions(clocks, zone)
    alternates = clocks.clear(len(clocks))
    if not len(instants):
        return clocks - int(offsets[0]), alternates
    # Each transition repeats or skips one interval of local time, so an odd index is inside such an interval.
    bounds = np.sort(np.concatenate([instants + offsets[:-1], instants + offsets[1:]]))
    indices = np.searchsorted(bounds, _to_array(clocks), "right")
    if len(rows := np.flatnonzero(indices & 1)):
        alternates = alternates.scatter(rows, clocks.gather(rows) - pl.Series(offsets[indices[rows] // 2 + 1]))
    return clocks - pl.Series(offsets[indices >> 1]), alternates


def _find_transitions(times: pl.Series, zone: tzinfo) -> _Transitions:
    """Find the offset changes within a day of any of `times`, which are local or UTC microseconds.

    `zoneinfo` does not expose its transitions, so the offset is sampled daily and each change is located by bisection.
    """

    def get_offset(seconds: int) -> int:
        offset = (_EPOCH + timedelta(seconds=seconds)).astimezone(zone).utcoffset() or timedelta()
        return offset // timedelta(microseconds=1)

    def locate_change(start: int, end: int) -> int:
        initial = get_offset(start)
        return start + bisect_left(range(start, end), True, key=lambda seconds: get_offset(seconds) != initial)

    if zone.utcoffset(None) is not None or not times.count():
        return _Transitions(np.empty(0, np.int64), np.array([get_offset(0)]))
    days = (times // MICROSECONDS_PER_DAY).unique().drop_nulls().clip(_MIN_DAY, _MAX_DAY).to_numpy()
    sample_times = (np.unique(days[:, None] + np.arange(-2, 4)) * 86_400).tolist()
    samples = [(seconds, get_offset(seconds)) for seconds in sample_times]
    instants, offsets = [], [samples[0][1]]
    for (start, before), (end, after) in pairwise(samples):
        if before != after:
            instants.append(locate_change(start, end) * 1_000_000)
            offsets.append(after)
    return _Transitions(np.array(instants, np.int64), np.array(offsets))


def _to_array(times: pl.Series) -> Int64Array:
    return times.fill_null(0).to_numpy()
