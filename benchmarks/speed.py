"""Throughput and latency, compared with FastAPI without a model, LitServe and the paper's network."""

import sys
import time
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import psutil
import torch

from benchmarks import baselines
from benchmarks.context import measure_command, measure_seconds
from benchmarks.load import SERVER_AFFINITY, build_request_bodies, run_load_test
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.encoding import features
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.schemas import PredictionOptions
from foretrace.training.suffix.network import SuffixGenerator
from foretrace.training.suffix.presets import PAPER_NETWORK
from tests.support.servers import find_free_port, run_subprocess, start_server, start_service


def start_baseline_server(*arguments):
    port = find_free_port()
    return start_server(
        [*SERVER_AFFINITY, sys.executable, "-m", "benchmarks.baselines", port, *arguments], port, "/health"
    )


def run_benchmark(context):
    context.ensure_model()
    default_bodies = build_request_bodies(context.prefixes)
    with start_baseline_server() as no_model_server:
        no_model_rate = run_load_test(f"{no_model_server.url}/predict", default_bodies).requests_per_second
        no_model_latency_ms = run_load_test(f"{no_model_server.url}/predict", default_bodies, 1, 3).median_ms
    yield from (
        ("no model: requests per second", no_model_rate),
        ("no model: single request latency, ms", no_model_latency_ms),
    )

    start_time = time.perf_counter()
    with start_service(context.store, "--open", command_prefix=SERVER_AFFINITY) as server:
        yield "ready, seconds", time.perf_counter() - start_time
        for name, bodies in (
            ("beam only", build_request_bodies(context.prefixes, expected_suffix=False)),
            ("default", default_bodies),
        ):
            service_rate = run_load_test(f"{server.url}/predict", bodies).requests_per_second
            latency_ms = run_load_test(f"{server.url}/predict", bodies, 1, 3).median_ms
            yield from (
                (f"{name}: requests per second", service_rate),
                (f"{name}: throughput / no model", service_rate / no_model_rate),
            )
            yield from (
                (f"{name}: single request latency, ms", latency_ms),
                (f"{name}: latency / no model", latency_ms / no_model_latency_ms),
            )
        yield "worker, MB", psutil.Process(server.process.pid).memory_info().rss / 2**20
        batch_bodies = build_request_bodies(
            [{"cases": context.prefixes[start : start + 200]} for start in range(0, len(default_bodies), 200)]
        )
        batch_rate = 200 * run_load_test(f"{server.url}/predict/batch", batch_bodies, 1, 10).requests_per_second
        sequential_rate = run_load_test(f"{server.url}/predict", default_bodies, 1).requests_per_second
    log_path = context.write_running_cases("running", context.prefixes * 6)
    command = ["predict", log_path, "--model", "model", "--store", context.store, "--top-k", 5]
    command_rate = 6 * len(default_bodies) / measure_command(*command, "--out", log_path.with_suffix(".parquet"))[0]
    for name, rate in (("/predict/batch", batch_rate), ("foretrace predict", command_rate)):
        yield from (
            (f"{name}: prefixes per second", rate),
            (f"{name}: speedup vs. sequential requests", rate / sequential_rate),
        )
        yield f"{name}: speedup vs. 32 concurrent requests", rate / service_rate
    yield "--help, seconds", measure_seconds(lambda: run_subprocess("--help"), 5)

    best_litserve_rate = 0
    for batch_size, batch_timeout_seconds in ((8, 0.001), (16, 0.005), (32, 0.005), (32, 0.02)):
        with start_baseline_server(context.store, batch_size, batch_timeout_seconds) as litserve:
            best_litserve_rate = max(
                best_litserve_rate, run_load_test(f"{litserve.url}/predict", default_bodies).requests_per_second
            )
    yield from (
        ("LitServe, best batching: requests per second", best_litserve_rate),
        ("default: speedup vs. LitServe", service_rate / best_litserve_rate),
    )
    yield from measure_in_process(context)


def count_decoder_calls(engine, batch):
    decoder = Mock(wraps=engine.sessions.decoder)
    replace(engine, sessions=replace(engine.sessions, decoder=decoder)).forecast_batch(batch)
    return decoder.call_count


def measure_in_process(context):
    """Time one prefix at a time with beam size 5. The paper's encoder reads the entire prefix."""
    torch.set_num_threads(1)
    engine, engine_seconds, paper_seconds = context.predictor.engine, [], []
    cases = EncodedLog(context.test_log, engine.schema).cases
    paper_generator = SuffixGenerator(engine.schema, PAPER_NETWORK).eval()
    for rows in context.prefix_rows[:100, None]:
        batch = PrefixBatch.from_prefixes(cases, rows, PredictionOptions(top_k=5, expected_suffix=False))
        step_count = count_decoder_calls(engine, batch)
        prefix_length = int(rows[0] - cases.case_starts[rows[0]]) + 1
        full_window_schema = engine.schema.replace_fields(
            inputs=engine.schema.inputs.replace_fields(window=prefix_length)
        )
        inputs = features.build_features(full_window_schema, cases, rows, np.zeros(1))
        engine_seconds.append(measure_seconds(lambda batch=batch: engine.forecast_batch(batch), 3))
        paper_seconds.append(
            measure_seconds(
                lambda inputs=inputs, step_count=step_count: baselines.run_paper_beam_search(
                    paper_generator, inputs, step_count
                )
            )
        )
    yield from (
        ("one prefix, ms", 1e3 * np.mean(engine_seconds)),
        ("one prefix, the paper's network, ms", 1e3 * np.mean(paper_seconds)),
    )
    yield "one prefix: speedup vs. the paper's network", sum(paper_seconds) / sum(engine_seconds)
