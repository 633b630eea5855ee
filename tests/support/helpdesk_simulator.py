"""A synthetic help desk log. Tickets wait for the caller, are resolved, and close automatically five days later."""

import random
from datetime import UTC, date, datetime, timedelta

import polars as pl

FIRST_DAY = datetime(2025, 3, 3, tzinfo=UTC)
AUTO_CLOSE_DELAY = timedelta(days=5)
HOLIDAYS = {date(2025, 4, 18), date(2025, 4, 21), date(2025, 5, 1), date(2025, 5, 29), date(2025, 6, 9)}  # Germany


def is_business_time(timestamp):
    return timestamp.weekday() < 5 and 8 <= timestamp.hour < 17 and timestamp.date() not in HOLIDAYS


def add_business_hours(timestamp, business_hours):
    while business_hours > 0 or not is_business_time(timestamp):
        step_hours = min(business_hours, 1) if is_business_time(timestamp) else 1
        business_hours -= step_hours * is_business_time(timestamp)
        timestamp += timedelta(hours=step_hours)
    return timestamp.replace(microsecond=0)


def simulate_tickets(ticket_count=900, days=130, stuck_fraction=0.015):
    """Return the log as exported after `days`. The `open` column is the true status of each ticket.

    Of the tickets that wait for the caller, `stuck_fraction` get no reply before the export.
    """
    rng, rows, export_time = random.Random(0), [], FIRST_DAY + timedelta(days)
    for ticket_index in range(ticket_count):
        steps = [("New", add_business_hours(FIRST_DAY + timedelta(rng.uniform(0, days)), rng.uniform(0, 9)))]
        steps.append(("Active", add_business_hours(steps[-1][1], rng.lognormvariate(0.5, 0.6))))
        if rng.random() < 0.6:
            steps.append(("Awaiting", add_business_hours(steps[-1][1], rng.lognormvariate(0.5, 0.6))))
            steps.append(("Active", add_business_hours(steps[-1][1], rng.lognormvariate(3, 0.8))))
            if rng.random() < stuck_fraction:
                steps[-1] = ("Active", export_time + timedelta(400))
        steps.append(("Resolved", add_business_hours(steps[-1][1], rng.lognormvariate(1, 0.6))))
        steps.append(("Closed", steps[-1][1] + AUTO_CLOSE_DELAY))
        rows += [
            (f"T{ticket_index}", activity, timestamp, steps[-1][1] > export_time)
            for activity, timestamp in steps
            if timestamp <= export_time
        ]
    return pl.DataFrame(rows, ["case_id", "activity", "timestamp", "open"], orient="row")
