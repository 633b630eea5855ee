"""Time zones, clock changes and RFC 9557 suffixes in log files."""

import io
from datetime import UTC, datetime, timedelta
from importlib import resources
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace.core.errors import InputError
from foretrace.eventlog import value_parsing
from foretrace.eventlog.options import LogOptions
from foretrace.survival.censoring import read_censored_log

ZONE_NAMES = ["America/Vancouver", "America/Havana", "Africa/Casablanca", "Australia/Lord_Howe", "Europe/Dublin"]
BERLIN = {"timezone": "Europe/Berlin"}
REPEATED_HOUR_EVENTS = [("Alarm", "01:50"), ("Acknowledge", "02:45"), ("Fix", "02:10"), ("Close", "03:30")]


def load_packaged_zone(name):
    with resources.files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
        return ZoneInfo.from_file(file)


def build_csv(events, date=""):
    return "case,activity,time\n" + "".join(f"1,{activity},{date}{time}\n" for activity, time in events)


def format_utc_times(log):
    return [f"{datetime.fromtimestamp(time, UTC):%H:%M}" for time in log.times]


@pytest.mark.parametrize("zone_name", ZONE_NAMES)
@pytest.mark.parametrize("source_type", ["text", "named zone", "polars", "pandas"])
def test_read_log_uses_packaged_zone_rules(zone_name, source_type):
    local_times = [datetime(2026, 1, 1) + index * timedelta(minutes=375) for index in range(2900)]
    frame = pl.DataFrame({"case": range(len(local_times)), "activity": "a", "time": local_times})
    if source_type == "pandas":
        frame = pd.DataFrame(frame.to_dict(as_series=False))
    elif source_type != "polars":
        zone_suffix = f" {zone_name}" if source_type == "named zone" else ""
        frame = frame.with_columns(pl.col("time").cast(pl.String) + zone_suffix)
    timezone = None if source_type == "named zone" else zone_name
    log = read_censored_log(frame, LogOptions(timezone=timezone, all_finished=True, case_column="case"))
    for zone in (load_packaged_zone(zone_name), value_parsing.parse_timezone(zone_name)):
        assert log.times.tolist() == [time.replace(tzinfo=zone).timestamp() for time in local_times]


@settings(max_examples=40)
@given(st.sampled_from([*ZONE_NAMES, "Europe/Berlin", "Africa/Cairo", "Pacific/Apia"]), st.integers(1975, 2060))
def test_read_log_matches_zoneinfo_around_each_transition(zone_name, year):
    zone = load_packaged_zone(zone_name)
    days = [datetime(year, 1, 1) + timedelta(index) for index in range(365)]
    days = [day for day in days if zone.utcoffset(day) != zone.utcoffset(day + timedelta(1))] or days[:1]
    local_times = [day + index * timedelta(minutes=30) for day in days for index in range(-48, 96)]
    frame = pl.DataFrame({"case": range(len(local_times)), "activity": "a", "time": local_times})
    log = read_censored_log(frame, LogOptions(timezone=zone_name, all_finished=True, case_column="case"))
    assert log.times.tolist() == sorted(time.replace(tzinfo=zone).timestamp() for time in local_times)


def test_read_log_keeps_instants_of_zoned_parquet_column(read_files):
    instant = datetime(2026, 12, 1, 12, tzinfo=UTC)
    frame = pl.DataFrame({"case": ["1"], "activity": "a", "time": [instant]})
    frame.with_columns(pl.col("time").dt.convert_time_zone("America/Vancouver")).write_parquet(file := io.BytesIO())
    log = read_files(file.getvalue())
    assert (log.times[0], log.timezone) == (instant.timestamp(), "America/Vancouver")


def test_read_log_accepts_date_without_midnight(read_files):
    log = read_files(
        build_csv([("a", "2024-04-25"), ("b", "2024-04-26"), ("c", "2024-04-27")]), timezone="Africa/Cairo"
    )
    assert format_utc_times(log) == ["22:00", "22:00", "21:00"]
    assert not any("skipped" in note for note in log.notes)


@pytest.mark.parametrize(("close_time", "expected"), [("04:00", ["01:30", "02:00"]), ("03:10", ["01:10", "01:10"])])
def test_read_log_keeps_order_in_skipped_hour(read_files, close_time, expected):
    log = read_files(
        build_csv([("Alarm", "01:50"), ("Retry", "02:30"), ("Close", close_time)], "2024-03-31 "), **BERLIN
    )
    assert log.activities.to_list() == ["Alarm", "Retry", "Close"]
    assert format_utc_times(log) == ["00:50", *expected]
    assert any("skipped by a clock change" in note for note in log.notes)


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("event_range", [slice(4), slice(3), slice(1, 4)])
@pytest.mark.parametrize("suffix", ["", "[Europe/Berlin]"])
def test_read_log_follows_row_order_in_repeated_hour(read_files, step, event_range, suffix):
    events = [(activity, time + suffix) for activity, time in REPEATED_HOUR_EVENTS[event_range]]
    log = read_files(build_csv(events[::step], "2024-10-27 "), **({} if suffix else BERLIN))
    assert log.activities.to_list() == [activity for activity, _ in events]
    assert format_utc_times(log) == ["23:50", "00:45", "01:10", "02:30"][event_range]


def test_read_log_resolves_repeated_hour_per_case(read_files):
    rows = ["1,a,02:45", "2,a,02:20", "1,b,02:10", "2,b,02:50", "1,c,02:50"]
    log = read_files("case,activity,time\n" + "\n".join(row.replace(",02", ",2024-10-27 02") for row in rows), **BERLIN)
    assert format_utc_times(log) == ["00:20", "00:50", "00:45", "01:10", "01:50"]


def test_read_log_follows_order_column_in_repeated_hour(read_files):
    rows = sorted(f"2024-10-27 {time},1,{name},{rank}\n" for rank, (name, time) in enumerate(REPEATED_HOUR_EVENTS))
    log = read_files("time,case,activity,sys_mod_count\n" + "".join(rows), **BERLIN)
    assert log.activities.to_list() == [activity for activity, _ in REPEATED_HOUR_EVENTS]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("2024-07-14 03:00 Etc/GMT+5", {}),
        ("2024-07-14 22:00 Etc/GMT-14", {}),
        ("2024-07-14 03:00 Etc/GMT+5", {"time_format": "%Y-%m-%d %H:%M %Z"}),
        ("2024-07-14 13:00 GMT+5", {}),
        ("2024-07-14 04:00 America/Port-au-Prince", {}),
        ("2024-07-14T03:00[Etc/GMT+5]", {}),
        ("2024-07-14T10:00[!Europe/Berlin][u-ca=iso8601]", {}),
        ("2024-07-14T10:00:00+02:00[!CET][!u-ca=hebrew]", {}),
        ("2024-07-14T10:00:00+02:00[Mars/Olympus][foo=bar]", {}),
        ("2024-07-14T08:00Z[!Europe/Berlin]", {}),
        ("2024-07-14T08:00Z[UTC]", {}),
        ("2024-07-14T09:00[+01:00]", {}),
        ("2024-07-14T10:00[u-ca=iso8601]", BERLIN),
        ("2024-07-14[America/Anchorage]", {}),
        ("2024-07-14T10:00:00+02:00[Europe/Berlin]", {"time_format": "%Y-%m-%dT%H:%M:%S%z"}),
        ("2024-07-14 04:00 [EDT]", {}),
    ],
)
def test_read_log_parses_zone_in_timestamp(read_files, text, options):
    expected = datetime(2024, 7, 14, 8, tzinfo=UTC)
    assert read_files(build_csv([("a", text)]), **options).times[0] == expected.timestamp()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2024-07-14T10:00+01:00[!Europe/Berlin]", "contradicts the UTC offset"),
        ("2024-07-14T10:00+02:00[!Mars/Olympus]", "critical time zone"),
        ("2024-07-14T10:00+02:00[Europe/Berlin][!foo=bar]", "not a valid timestamp"),
    ],
)
def test_read_log_rejects_unsatisfied_critical_suffix(read_files, text, message):
    with pytest.raises(InputError, match=f"line 2.*{message}"):
        read_files(build_csv([("a", text)]))
