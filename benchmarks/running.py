"""Prediction bias for new claims after training on a log truncated while 30% of its cases were running."""

import numpy as np

from foretrace.demo.simulation import simulate_claims, truncate_log
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.predictor import Predictor
from foretrace.inference.schemas import PredictionOptions
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.survival.censoring import read_censored_log


def run_benchmark(context):
    training_frame = truncate_log(simulate_claims(6000, days=40), 0.3)
    test_log = read_censored_log(simulate_claims(2000, seed=1))
    yield "fraction detected as running", read_censored_log(training_frame).is_running.mean()
    yield "fraction detected as running, untruncated log", test_log.is_running.mean()
    durations = test_log.times[test_log.last_event_indices] - test_log.times[test_log.offsets[:-1]]
    for name, options in (("censored", ()), ("all-finished", ("--all-finished",))):
        engine = Predictor(
            context.ensure_model(name, "--only", "predictor", *options, frame=training_frame), RuntimeConfig()
        ).engine
        forecast = engine.forecast_batch(
            PrefixBatch.from_prefixes(
                EncodedLog(test_log, engine.schema).cases, test_log.offsets[:-1], PredictionOptions()
            )
        )
        yield (
            f"{name}: median of predicted / true remaining time",
            np.median(forecast.estimates.time_to_target.median / durations),
        )
        yield (
            f"{name}: predicted / true median suffix length",
            np.median(np.diff(forecast.expected_suffixes.offsets)) / np.median(test_log.lengths - 1),
        )
