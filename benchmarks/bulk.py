"""Bulk scoring on all cores and on each device, relative to one core. CUDA is measured only if available."""

import contextlib
import os

import numpy as np

from benchmarks.context import measure_command, measure_seconds
from foretrace.core.cpu_count import count_usable_cpus
from foretrace.core.progress import ignore_progress
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.predictor import Predictor
from foretrace.inference.schemas import PredictionOptions
from foretrace.runtime.onnx_runtime import RuntimeConfig, get_cuda_error_message
from foretrace.worklist.batch_scoring import BatchScorer

CASES_PER_CORE = 20_000  # about ten seconds of work


def run_benchmark(context):
    context.ensure_model()
    devices = ["cpu"] if get_cuda_error_message() else ["cpu", "cuda"]
    yield from measure_scoring(context, devices)
    yield from measure_predict_command(context, 50_000, [*devices, "auto"])
    if "cuda" in devices:
        cases = context.write_repeated_cases(1_000_000)
        seconds = {device: _time_predict_command(context, cases, device) for device in [*devices, "auto"]}
        for device, elapsed_seconds in seconds.items():
            yield f"foretrace predict, a million cases, {device}: seconds", elapsed_seconds


def measure_scoring(context, devices):
    """Time scoring from encoded cases to the output table, with the model already loaded."""
    cases, rng = EncodedLog(context.test_log, context.predictor.schema).cases, np.random.default_rng(0)

    def measure_rate(device):
        scorer = BatchScorer(
            Predictor(context.ensure_model(), RuntimeConfig(device)), has_suffixes=True, has_horizons=False
        )
        batch = PrefixBatch.from_prefixes(
            cases, rng.choice(context.prefix_rows, CASES_PER_CORE * count_usable_cpus()), PredictionOptions(top_k=3)
        )
        list(scorer.iterate_tables(batch[: len(batch) // 8], ignore_progress))
        return len(batch) / measure_seconds(lambda: list(scorer.iterate_tables(batch, ignore_progress)))

    with _restrict_to_one_core():
        single_core_rate = measure_rate("cpu")
    yield "scoring, one core: cases per second", single_core_rate
    for device in devices:
        yield (
            f"scoring, {count_usable_cpus()} cores, {device}: speedup vs. one core",
            measure_rate(device) / single_core_rate,
        )


def measure_predict_command(context, case_count, devices):
    """Time `foretrace predict`, including start-up, reading and writing."""
    cases = context.write_repeated_cases(case_count)
    with _restrict_to_one_core():
        single_core_seconds = _time_predict_command(context, cases, "cpu")
    yield "foretrace predict, one core: seconds", single_core_seconds
    for device in devices:
        seconds = _time_predict_command(context, cases, device)
        yield (
            f"foretrace predict, {count_usable_cpus()} cores, {device}: speedup vs. one core",
            single_core_seconds / seconds,
        )


def _time_predict_command(context, cases, device):
    output_path = cases.with_suffix(".parquet")
    return measure_command(
        "predict", cases, "--model", "model", "--store", context.store, "--out", output_path, "--device", device
    )[0]


@contextlib.contextmanager
def _restrict_to_one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    count_usable_cpus.cache_clear()
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        count_usable_cpus.cache_clear()
