"""Open-case detection and summary interval coverage, on exports that are later than the training log.

The exports have no column that marks running cases.
"""

from datetime import timedelta

import numpy as np
import polars as pl

from benchmarks.context import as_frame
from foretrace import api

# Export times, as quantiles of the case start times.
TRAINING_QUANTILE = 0.65
WORKLIST_QUANTILES = np.linspace(0.68, 0.9, 8)


def run_benchmark(context):
    events, timestamp = as_frame(context.log), pl.col("timestamp")
    spans = events.group_by("case_id").agg(start=timestamp.min(), end=timestamp.max())

    def export_log(quantile):
        export_time = spans["start"].quantile(quantile, "lower")
        return export_time, events.filter(timestamp <= export_time)

    context.ensure_model("backlog", "--only", "predictor", frame=export_log(TRAINING_QUANTILE)[1])
    model, rows = api.load("backlog", store=context.store), []
    for export_time, exported_log in map(export_log, WORKLIST_QUANTILES):
        worklist = model.worklist(exported_log, as_of=export_time)
        running_cases = spans.filter(pl.col("start") <= export_time, pl.col("end") > export_time)
        true_positives = running_cases.join(worklist.cases, "case_id", "semi")
        forecasts = {1: worklist.summary.overall.finish_in_day, 7: worklist.summary.overall.finish_in_week}
        is_covered = [
            forecast.low <= (true_positives["end"] <= export_time + timedelta(days)).sum() <= forecast.high
            for days, forecast in forecasts.items()
        ]
        rows.append(
            (len(true_positives) / len(worklist.cases), len(true_positives) / len(running_cases), np.mean(is_covered))
        )
    names = ("open-case precision", "open-case recall", "summary interval coverage")
    yield from zip(names, np.mean(rows, axis=0), strict=True)
