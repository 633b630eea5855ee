"""Log reading: XES compared with pm4py, and time and peak memory for large CSV files."""

import warnings

import polars as pl

from benchmarks.context import as_frame, measure_command, measure_seconds
from foretrace.survival.censoring import read_censored_log


def run_benchmark(context):
    import pandas as pd
    import pm4py

    warnings.simplefilter("ignore")
    frame, xes_path = as_frame(context.log), context.arguments.xes or context.directory / "log.xes"
    if not context.arguments.xes:
        column_names = {"case_id": "case:concept:name", "activity": "concept:name", "timestamp": "time:timestamp"}
        pm4py.write_xes(pd.DataFrame(frame.rename(column_names).to_dict(as_series=False)), str(xes_path))
    foretrace_seconds = measure_seconds(lambda: read_censored_log(xes_path), 3)
    pm4py_seconds = measure_seconds(lambda: pm4py.read_xes(str(xes_path)))
    yield from (
        ("XES, seconds", foretrace_seconds),
        ("XES with pm4py, seconds", pm4py_seconds),
        ("XES, speedup vs. pm4py", pm4py_seconds / foretrace_seconds),
    )
    for event_count in (500_000, 5_000_000):
        copies = [frame.with_columns(pl.col("case_id") + f"-{copy}") for copy in range(1 + event_count // len(frame))]
        seconds, megabytes = measure_command("inspect", context.write_csv("large", pl.concat(copies).head(event_count)))
        yield from (
            (f"inspect, {event_count:,} events: seconds", seconds),
            (f"inspect, {event_count:,} events: MB", megabytes),
        )
