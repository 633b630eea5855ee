"""Looks up the public holidays of a country or subdivision."""

from collections import Counter
from datetime import UTC, date, datetime
from functools import cache
from statistics import median

import holidays
import numpy as np

from foretrace.core.arrays import Int64Array
from foretrace.core.errors import InputError
from foretrace.eventlog.log import EventLog

FUTURE_YEAR_COUNT = 20  # years after the log's export time for which holidays are listed
COMPARED_YEAR_COUNT = 7  # enough that a holiday with a fixed date falls on a working day in most of them
MAX_OMITTED_HOLIDAYS_PER_YEAR = 1


def list_holiday_days(country: str | None, log: EventLog) -> Int64Array:
    """Return the sorted holidays as days since 1970-01-01, from the log's first year on.

    `country` is an ISO 3166 code with an optional subdivision, such as DE or DE-BY.
    """
    if not country:
        return np.empty(0, np.int64)
    first_year, last_year = (datetime.fromtimestamp(time, UTC).year for time in (log.times.min(), log.export_time))
    code, _, subdivision = country.upper().partition("-")
    try:
        national_calendar = holidays.country_holidays(code)
    except NotImplementedError:
        raise InputError(
            f"--holidays: unknown country '{country}'. Use an ISO 3166 code, such as NL or DE-BY."
        ) from None
    subdivision_codes = ", ".join(f"{code}-{name}" for name in national_calendar.subdivisions)
    if not subdivision and (omitted_names := _find_omitted_holidays(code, last_year)):
        raise InputError(
            f"--holidays: '{country}' needs a subdivision, because its national calendar omits holidays that most "
            f"subdivisions observe ({', '.join(omitted_names)}). Use one of: {subdivision_codes}."
        )
    subdivision = {name.upper(): name for name in national_calendar.subdivisions}.get(subdivision, subdivision)
    try:
        days = holidays.country_holidays(
            code, subdivision or None, range(first_year, last_year + FUTURE_YEAR_COUNT + 1)
        )
    except NotImplementedError:
        raise InputError(
            f"--holidays: '{country}' has an unknown ISO 3166-2 subdivision. Use one of: {subdivision_codes or code}."
        ) from None
    return np.array(sorted((day - date(1970, 1, 1)).days for day in days), np.int64)


@cache
def _find_omitted_holidays(code: str, last_year: int) -> list[str]:
    """Return the names of holidays that most subdivisions observe on a working day of the national calendar.

    The list is empty if the median year up to `last_year` has at most `MAX_OMITTED_HOLIDAYS_PER_YEAR` of them.
    """
    years = range(last_year - COMPARED_YEAR_COUNT + 1, last_year + 1)
    national_calendar = holidays.country_holidays(code, years=years)
    calendars = [holidays.country_holidays(code, name, years) for name in national_calendar.subdivisions]
    subdivision_counts = Counter(day for calendar in calendars for day in calendar)
    omitted_days = sorted(
        day
        for day, count in subdivision_counts.items()
        if count > len(calendars) / 2 and national_calendar.is_working_day(day)
    )
    if median(sum(day.year == year for day in omitted_days) for year in years) <= MAX_OMITTED_HOLIDAYS_PER_YEAR:
        return []
    latest_days = [day for day in omitted_days if day.year == omitted_days[-1].year]
    return [next(calendar[day] for calendar in calendars if day in calendar) for day in latest_days]
