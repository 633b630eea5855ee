import polars as pl

from foretrace.eventlog.options import LogOptions
from foretrace.survival.censoring import read_censored_log
from foretrace.training.data.reopening import find_reopening_activities


def test_reopening_activities_exclude_closing_and_concurrent_steps():
    variants = {
        "New Active Resolved Notify Closed": 40,
        "New Active Notify Resolved Closed": 50,
        "New Resolved Active Resolved Closed": 5,
        "New Resolved New Closed": 1,
    }
    traces = [variant.split() for variant, case_count in variants.items() for _ in range(case_count)]
    events = pl.DataFrame({"activity": traces}).with_row_index("case_id").explode("activity")
    log = read_censored_log(events, LogOptions(requires_timestamps=False))
    assert find_reopening_activities(log, "Resolved") == ["Active", "New"]
