from datetime import date

import polars as pl
import pytest

from foretrace.core.errors import InputError
from foretrace.survival.censoring import read_censored_log
from foretrace.training.data.public_holidays import list_holiday_days


def build_log(year):
    return read_censored_log(pl.DataFrame({"case": ["1"], "activity": "a", "time": f"{year}-06-02 09:00"}))


@pytest.mark.parametrize(("country", "subdivision"), [("GB", "GB-ENG"), ("uk", "UK-SCT"), ("CA", "CA-ON")])
def test_list_holiday_days_requires_subdivision_if_national_calendar_is_incomplete(country, subdivision):
    with pytest.raises(InputError, match=f"needs a subdivision.*{subdivision}"):
        list_holiday_days(country, build_log(2025))


@pytest.mark.parametrize("year", [2012, 2025])
@pytest.mark.parametrize("country", ["DE", "US", "NL", "FR"])
def test_list_holiday_days_accepts_complete_national_calendar(country, year):
    assert (date(year, 12, 25) - date(1970, 1, 1)).days in list_holiday_days(country, build_log(year))


@pytest.mark.parametrize(("country", "holiday"), [("gb-eng", date(2025, 4, 21)), ("DE-Augsburg", date(2025, 8, 8))])
def test_list_holiday_days_includes_subdivision_holidays(country, holiday):
    assert (holiday - date(1970, 1, 1)).days in list_holiday_days(country, build_log(2025))


def test_list_holiday_days_lists_subdivisions_if_unknown():
    with pytest.raises(InputError, match=r"unknown.*GB-ENG"):
        list_holiday_days("GB-XX", build_log(2025))
