"""Text and numeric timestamp formats, and separate date and time-of-day columns."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrace.core.errors import InputError

INSTANT = datetime(2024, 3, 14, 8, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1710403200000", {}),
        ("45365.333333333", {}),
        ("2024-03-14T13:30:00+0530", {}),
        ("2024-03-14 04:30:00-03:30", {}),
        ("2024-03-14 09:00", {"timezone": "Europe/Berlin"}),
        ("2024-03-14 04:00 EDT", {}),
        ("2024-03-14 16:00 CST", {"timezone": "Asia/Shanghai"}),
        ("2024-03-14 04:00 America/New_York", {}),
        ("2024-03-14T09:00[Europe/Paris]", {}),
        ("2024-03-14T09:00+01:00[Europe/Paris]", {}),
        ("Thu Mar 14 2024 09:00:00 GMT+0100 (Central European Standard Time)", {}),
        ("Thu Mar 14 08:00:00 2024", {}),
        ("Thursday, March 14th, 2024 at 8:00 a.m.", {}),
        ("Donnerstag, 14. März 2024 um 08:00 Uhr", {}),
        ("14 Mrz 2024 08:00", {}),
        ("jeu. 14 mars 2024 8h00", {}),
        ("14 de marzo de 2024 08:00", {}),
        ("14 mrt 2024 08:00", {}),
        ("14 марта 2024 08:00", {}),
        ("2024年3月14日 8:00", {}),
        ("20240314T080000Z", {}),
        ("20240314 08:00", {}),
        ("20240314080000000", {}),
        ("14MAR2024:08:00:00", {}),
        ("14|3|2024 8h00", {"time_format": "%d|%m|%Y %Hh%M"}),
        ("2024-074 08:00", {"time_format": "%Y-%j %H:%M"}),
        ("475112", {"time_format": "hours"}),
    ],
)
def test_read_log_parses_timestamp_format(read_files, text, options):
    assert read_files(f'case|activity|time\n1|a|"{text}"\n', **options).times[0] == INSTANT


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("2024-03-14 08:00 IST", {}, "--timezone"),
        ("14.03.24 08:00", {"time_format": "%d.%m.%Y %H:%M"}, "not a valid timestamp.*change --time-format '%d.%m.%Y"),
        ("0024-03-14 08:00", {}, "not a valid timestamp"),
        ("14.03.2024", {"time_format": "%d.%Q"}, "'%d.%Q' is invalid"),
        ("2403140800 2403150915 2404011745", {}, "--time-format"),
        ("33000 36000 40000 45000", {}, "--time-format"),
    ],
)
def test_read_log_rejects_ambiguous_or_invalid_timestamps(read_files, text, options, message):
    cells = text.split() if text.replace(" ", "").isdigit() else [text]
    with pytest.raises(InputError, match=message):
        read_files(
            "case,activity,time\n" + "".join(f"1,a{index},{cell}\n" for index, cell in enumerate(cells)), **options
        )


@given(
    timestamp=st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)),
    quarter_hours=st.integers(-48, 56),
    date=st.sampled_from(["%Y-%m-%d", "%d.%m.%y", "%m/%d/%Y", "%a %d %b %Y", "%B %d (%Y)", "%y%m%d"]),
    clock=st.sampled_from(["", " %H:%M", "T%H%M%S", " %I.%M.%S %p", " %H:%M:%S,%f"]),
    zone=st.sampled_from(["", " %z"]),
)
def test_time_format_matches_strptime(read_files, timestamp, quarter_hours, date, clock, zone):
    time_format = date + clock + zone
    text = timestamp.replace(tzinfo=timezone(quarter_hours * timedelta(minutes=15))).strftime(time_format)
    text = text.replace("+0000", "Z")
    expected = datetime.strptime(text, time_format)
    log = read_files(f"case;activity;time\n1;a;{text}\n", time_format=time_format)
    assert log.times[0] == pytest.approx(expected.replace(tzinfo=expected.tzinfo or UTC).timestamp(), abs=1e-6)
    assert (log.timezone == "UTC") == (not expected.utcoffset())


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Date,Time", "14.03.2024,08:00"),
        ("UDATE,UTIME", "20240314,80000"),
        ("Datum,Wann,Dauer", "14.03.2024,8:00:00,0:15:00"),
        ("Start Date,Start Time,End Date,End Time", "2024-03-13,17:00,2024-03-14,08:00"),
        ("date,time", "45365,0.333333333"),
    ],
)
def test_read_log_combines_date_and_clock_columns(read_files, header, cells):
    assert read_files(f"case,activity,{header}\n1,a,{cells}\n").times[0] == INSTANT


def test_read_log_requires_clock_column_option_for_two_candidates(read_files):
    content = "case,activity,date,in,out\n1,a,14/03/2024,07:00,08:00\n"
    with pytest.raises(InputError, match="--clock-column"):
        read_files(content)
    assert read_files(content, clock_column="out", time_format="%d/%m/%Y").times[0] == INSTANT


@pytest.mark.parametrize(
    ("header", "cells"), [("Date,Time", "2024-03-14,45"), ("End Date,Start Time", "2024-03-14,17:00")]
)
def test_read_log_does_not_combine_date_with_unrelated_column(read_files, header, cells):
    log = read_files(f"case,activity,{header}\n1,a,{cells}\n", time_column=header.split(",")[0])
    assert log.times[0] == INSTANT - 8 * 3600
