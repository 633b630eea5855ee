"""Accuracy with `as_of`, deadlines and missing attributes. For ratios to an alternative, below 1 is better."""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.context import as_frame
from foretrace.core.progress import ignore_progress
from foretrace.evaluation.prefix_evaluation import evaluate_prefixes
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.predictor import Predictor
from foretrace.inference.remaining_time.model import END_TARGET
from foretrace.inference.schemas import PredictionOptions
from foretrace.runtime.onnx_runtime import RuntimeConfig


def run_benchmark(context):
    engine, rows, rng = context.predictor.engine, context.prefix_rows, np.random.default_rng(0)
    cases = EncodedLog(context.test_log, engine.schema).cases
    remaining_seconds = cases.times[cases.find_last_events(rows)] - cases.times[rows]
    gap_seconds = cases.times[rows + 1] - cases.times[rows]

    def predict_times(idle_seconds=0, deadline_seconds=0):
        as_of = cases.times[rows] + idle_seconds
        batch = PrefixBatch.from_prefixes(
            cases, rows, PredictionOptions(expected_suffix=False), as_of=as_of, deadlines=as_of + deadline_seconds
        )
        return engine.predict_remaining_time(batch, END_TARGET)

    idle_seconds, medians_at_event = rng.uniform(0, gap_seconds), predict_times().median
    errors = np.abs(predict_times(idle_seconds).median - (remaining_seconds - idle_seconds))
    # A scheduled run samples a prefix with probability proportional to the gap until its next event.
    for name, weights in (("each prefix once", None), ("at a random time", gap_seconds)):
        for alternative, estimates in (
            ("ignoring", medians_at_event),
            ("subtracting", np.maximum(0, medians_at_event - idle_seconds)),
        ):
            yield (
                f"as_of, {name}: MAE / MAE of {alternative} the idle time",
                np.average(errors, weights=weights)
                / np.average(np.abs(estimates - (remaining_seconds - idle_seconds)), weights=weights),
            )

    deadline_seconds = rng.permutation(remaining_seconds) * rng.uniform(0.5, 1.5, len(rows))
    miss_probabilities = predict_times(deadline_seconds=deadline_seconds).deadline_miss_probability
    yield (
        "deadline calibration error",
        np.abs(
            np.bincount(
                (miss_probabilities * 9.999).astype(int), miss_probabilities - (remaining_seconds > deadline_seconds)
            )
        ).sum()
        / len(rows),
    )

    def measure_accuracy(bundle, log):
        return evaluate_prefixes(
            Predictor(bundle, RuntimeConfig()).engine, bundle.predictor.baseline, log, ignore_progress
        ).overall

    accuracy = measure_accuracy(context.ensure_model(), context.test_log)
    yield (
        "next event time: MAE / MAE of the median gap",
        accuracy.next_event_mae_seconds / accuracy.baseline_next_event_mae_seconds,
    )
    if context.attributes:
        log_without_attributes = replace(context.test_log, attributes=pl.DataFrame())
        omitted_accuracy = measure_accuracy(context.ensure_model(), log_without_attributes)
        retrained_accuracy = measure_accuracy(
            context.ensure_model("bare", frame=as_frame(context.training_log)[:, :3]), log_without_attributes
        )
        yield (
            "attributes omitted: MAE / MAE of a model trained without them",
            omitted_accuracy.mae_seconds / retrained_accuracy.mae_seconds,
        )
        yield (
            "attributes omitted: similarity of a model trained without them / similarity",
            retrained_accuracy.similarity / omitted_accuracy.similarity,
        )
