"""Device selection, tested with two CPU engines and a fake clock that advances by their simulated costs."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from foretrace.core.errors import SetupError
from foretrace.inference import device_selection
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.device_selection import DeviceSelector
from foretrace.inference.schemas import PredictionOptions, Prefix
from foretrace.runtime.onnx_runtime import CPU_PROVIDER, CUDA_PROVIDER
from tests.support.samples import EVENTS


@pytest.fixture
def build_engine(predictor, monkeypatch):
    clock = threading.local()
    monkeypatch.setattr(device_selection, "time", SimpleNamespace(perf_counter=lambda: getattr(clock, "now", 0.0)))

    def build_fake_engine(provider, call_seconds, prefix_seconds):
        sessions = predictor.engine.sessions

        def run_encoder(inputs):
            clock.now = getattr(clock, "now", 0.0) + call_seconds + prefix_seconds * len(inputs["ids"])
            return sessions.encoder(inputs)

        return replace(
            predictor.engine, sessions=replace(sessions, encoder=run_encoder, providers={"decoder": provider})
        )

    return build_fake_engine


@pytest.fixture
def run_batch(predictor):
    def run_and_get_provider(selector, size, **options):
        """Run a batch of `size` prefixes, wait for the GPU benchmark, and return the provider that ran the batch."""
        batch = PrefixBatch.concatenate_batches(
            [predictor.encode_request(Prefix(events=EVENTS), PredictionOptions())] * size
        )
        (provider,) = set(
            selector.run_batch(
                batch, lambda engine, sub_batch: engine.estimate_prefixes(sub_batch) and engine.provider, **options
            )
        )
        if selector.gpu_loader_thread:
            selector.gpu_loader_thread.join()
        return provider

    return run_and_get_provider


def test_selector_routes_batches_to_faster_device(build_engine, run_batch):
    selector = DeviceSelector(build_engine(CPU_PROVIDER, 0, 0.2), lambda: build_engine(CUDA_PROVIDER, 15, 0.01))
    assert [run_batch(selector, 64) for _ in range(3)] == [CPU_PROVIDER] * 3
    assert [run_batch(selector, size) for size in (1, 127, 128, 900)] == [
        CPU_PROVIDER,
        CPU_PROVIDER,
        CUDA_PROVIDER,
        CUDA_PROVIDER,
    ]
    assert (selector.placement.min_gpu_batch_size, selector.placement.prefix_counts) == (
        128,
        {CPU_PROVIDER: 320, CUDA_PROVIDER: 1028},
    )


def test_selector_does_not_load_gpu_for_small_batches_or_short_jobs(build_engine, run_batch):
    selector = DeviceSelector(build_engine(CPU_PROVIDER, 5, 0.2), lambda: build_engine(CUDA_PROVIDER, 0, 0))
    for _ in range(20):
        run_batch(selector, 8)
        run_batch(selector, 64, remaining_job_seconds=5)
    assert selector.gpu_loader_thread is None
    run_batch(selector, 64, remaining_job_seconds=600)
    assert run_batch(selector, 64) == CUDA_PROVIDER


def test_selector_falls_back_to_cpu_if_gpu_is_slower_or_fails(build_engine, run_batch):
    def raise_out_of_memory():
        raise SetupError("out of memory")

    for load_gpu_engine, expected_reason in (
        (lambda: build_engine(CUDA_PROVIDER, 1, 0.3), "no faster"),
        (raise_out_of_memory, "out of memory"),
    ):
        selector = DeviceSelector(build_engine(CPU_PROVIDER, 0, 0.2), load_gpu_engine)
        assert [run_batch(selector, 512, remaining_job_seconds=600) for _ in range(2)] == [CPU_PROVIDER] * 2
        assert expected_reason in selector.placement.fallback_reason
