"""Conversion between Unix time and business time."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrace.bundle.time_model_parameters import HourlyRates
from foretrace.survival.business_calendar import (
    BusinessCalendar,
    BusinessClock,
    get_hour_slot,
    to_business_seconds,
    to_timestamp,
)

HOURLY_WEIGHTS = np.zeros((8, 24))
HOURLY_WEIGHTS[:5, 9:17] = 4.2
HOLIDAY = (datetime(2025, 12, 25, tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)).days
CLOCK = BusinessClock.from_hourly_rates(
    BusinessCalendar.from_timezone("Europe/Berlin", np.array([HOLIDAY])), HourlyRates(HOURLY_WEIGHTS, np.zeros(1, bool))
)


@given(st.floats(1.73e9, 1.78e9))
def test_business_clock_round_trip_returns_timestamp_or_next_opening_time(timestamp):
    round_trip = to_timestamp(to_business_seconds(timestamp, CLOCK), CLOCK)
    assert HOURLY_WEIGHTS[get_hour_slot(round_trip + 0.01, CLOCK.calendar)]
    if HOURLY_WEIGHTS[get_hour_slot(timestamp, CLOCK.calendar)]:
        assert round_trip == pytest.approx(timestamp, abs=0.01)
    else:
        assert timestamp <= round_trip < timestamp + 3 * 86_400
        assert get_hour_slot(round_trip + 0.01, CLOCK.calendar)[1] == 9
