"""Latency of single predictions and health checks while other clients send large requests."""

import json
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

import httpx
import numpy as np

from benchmarks.load import build_request_bodies
from benchmarks.shapes import lengthen_prefix
from tests.support.servers import start_service

ROUND_COUNT = 12


def run_benchmark(context):
    context.ensure_model()
    prefixes, case_ids = context.prefixes, count()
    long_cases = [{"events": lengthen_prefix(prefix)["events"][:99]} for prefix in prefixes[:8]]
    workloads = {
        "feedback, 8 cases of 99 events": (
            "/feedback",
            [[{"cases": [case | {"case_id": next(case_ids)} for case in long_cases]} for _ in range(ROUND_COUNT)]],
        ),
        "five batches of 1,500": ("/predict/batch", [[{"cases": prefixes[:1500]}]] * 5),
        "5,000 cases with top_k 50": ("/predict/batch", [[{"cases": prefixes, "top_k": 50}]]),
    }
    with start_service(context.store, "--open") as server, ThreadPoolExecutor(5) as pool:
        single_bodies = cycle(build_request_bodies(prefixes, top_k=3))

        def post_prediction():
            return server.client.post("/predict", json=next(single_bodies))

        def send_bodies(path, bodies):
            for body in bodies:
                with httpx.stream("POST", server.url + path, content=body, timeout=600, trust_env=False) as response:
                    deque(response.raise_for_status().iter_raw(), 0)

        def measure_under_load(send_request, path, bodies_by_client):
            serialized_bodies = [
                [json.dumps(body | {"model": "model"}) for body in bodies] for bodies in bodies_by_client
            ]
            futures, seconds = [pool.submit(send_bodies, path, bodies) for bodies in serialized_bodies], []
            while not all(future.done() for future in futures):
                seconds.append(_time_request(send_request))
            for future in futures:
                future.result()
            return seconds

        idle_median_seconds = np.median([_time_request(post_prediction) for _ in range(300)])
        for name, workload in workloads.items():
            yield (
                f"{name}: single request median / idle median",
                np.median(measure_under_load(post_prediction, *workload)) / idle_median_seconds,
            )
            yield (
                f"{name}: slowest health check, ms",
                1e3 * max(measure_under_load(lambda: server.client.get("/health/live"), *workload)),
            )


def _time_request(send_request):
    start = time.perf_counter()
    send_request().raise_for_status()
    return time.perf_counter() - start
