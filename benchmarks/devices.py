"""`--device auto` compared with `cpu` over HTTP, then each device in process. CUDA is measured only if available."""

import os

import numpy as np
import torch

from benchmarks.baselines import build_eager_predictor
from benchmarks.context import measure_seconds
from benchmarks.load import build_request_bodies, run_load_test
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.device_selection import GPU_NOT_NEEDED_REASON, MIN_GPU_WORKLOAD_SECONDS
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.predictor import Predictor
from foretrace.inference.schemas import PredictionOptions
from foretrace.runtime.onnx_runtime import CUDA_PROVIDER, RuntimeConfig, get_cuda_error_message
from tests.support.servers import start_service

CONNECTION_COUNTS = (1, 32, 512)
ROUND_COUNT, ROUND_SECONDS = 3, 3


def run_benchmark(context):
    context.ensure_model()
    cores = sorted(os.sched_getaffinity(0))
    yield from measure_over_http(context, cores, 0)
    # With many cores, the batches are too small for `auto` to select the GPU, so also measure on one core.
    if not get_cuda_error_message():
        yield from measure_over_http(context, cores[-1:], 3 * MIN_GPU_WORKLOAD_SECONDS)
    yield from measure_in_process(context)


def measure_over_http(context, cores, max_warm_up_seconds):
    """Measure the two servers alternately, after enough full load for `auto` to select a device."""
    bodies, affinity = build_request_bodies(context.prefixes), ["taskset", "-c", ",".join(map(str, cores))]
    with (
        start_service(
            context.store, "--open", "--device", "cpu", command_prefix=affinity, queue_size=1024
        ) as cpu_server,
        start_service(
            context.store, "--open", "--device", "auto", command_prefix=affinity, queue_size=1024
        ) as auto_server,
    ):

        def measure_rate(server, connection_count):
            return run_load_test(f"{server.url}/predict", bodies, connection_count, ROUND_SECONDS).requests_per_second

        def get_placement():
            return auto_server.client.get("/models").json()["models"][0]

        for _ in range(round(max_warm_up_seconds / ROUND_SECONDS)):
            if get_placement()["fallback_reason"] == GPU_NOT_NEEDED_REASON:
                measure_rate(auto_server, max(CONNECTION_COUNTS))
        for connection_count in CONNECTION_COUNTS:
            rates = np.array(
                [
                    (measure_rate(cpu_server, connection_count), measure_rate(auto_server, connection_count))
                    for _ in range(ROUND_COUNT)
                ]
            )
            yield (
                f"{len(cores)} cores, {connection_count} connections: cpu, requests per second",
                np.median(rates[:, 0]),
            )
            yield (
                f"{len(cores)} cores, {connection_count} connections: auto / cpu",
                np.median(rates[:, 1] / rates[:, 0]),
            )
        yield (
            f"{len(cores)} cores: prefixes that auto sent to the GPU",
            get_placement()["prefixes"].get(CUDA_PROVIDER, 0),
        )


def measure_in_process(context):
    torch.set_num_threads(1)
    bundle = context.ensure_model()
    predictors = {"one CPU core": context.predictor, "eager PyTorch, one CPU core": build_eager_predictor(bundle)}
    if not get_cuda_error_message():
        predictors["CUDA"] = Predictor(bundle, RuntimeConfig("cuda"))
    if torch.cuda.is_available():
        predictors["eager PyTorch, CUDA"] = build_eager_predictor(bundle, "cuda")
    cases, rng = EncodedLog(context.test_log, context.predictor.schema).cases, np.random.default_rng(0)
    for name, predictor in predictors.items():
        predictor.warm_up()
        for batch_size in (1, 32, 256, 2048):

            def predict_batch(engine=predictor.engine, batch_size=batch_size):
                engine.forecast_batch(
                    PrefixBatch.from_prefixes(
                        cases, rng.choice(context.prefix_rows, batch_size), PredictionOptions(top_k=5)
                    )
                )

            seconds = measure_seconds(predict_batch, 2 + 200 // batch_size)
            yield from (
                (f"{name}, batch {batch_size}: ms", 1e3 * seconds),
                (f"{name}, batch {batch_size}: prefixes per second", batch_size / seconds),
            )
