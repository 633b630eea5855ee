"""Per-batch choice between the CPU and the GPU.

The GPU is slower on small batches, and its sessions take seconds and about 1 GB of memory to load. Device `auto`
therefore starts on the CPU, loads the GPU sessions in a background thread once the workload is large enough, and then
benchmarks both devices.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from foretrace.core.errors import SetupError
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.engine import Engine

ResultT = TypeVar("ResultT")
MIN_GPU_WORKLOAD_SECONDS = 30.0  # past or expected CPU time on full batches; loading the GPU can take 20 s
BENCHMARK_BATCH_SIZES = (32, 64, 128, 256, 512)
MIN_GPU_SPEEDUP = 1.3  # above 1, because the threads share one GPU but each has a CPU core
GPU_NOT_NEEDED_REASON = "The GPU is not loaded until there are enough large batches to benefit from it."
GPU_NOT_FASTER_REASON = "The GPU was no faster than the CPU at any batch size."


@dataclass(frozen=True)
class DevicePlacement:
    """The execution providers of a model's ONNX graphs, and their usage."""

    providers: dict[str, str]  # execution provider by graph name, for a single request
    min_gpu_batch_size: int | None  # with device `auto`, batches of at least this many prefixes run on the GPU
    prefix_counts: dict[str, int]  # prefixes predicted so far, by execution provider
    fallback_reason: str | None

    def __str__(self) -> str:
        description = self.providers["decoder"]
        if self.min_gpu_batch_size:
            description += f", and the GPU for batches of {self.min_gpu_batch_size} or more"
        return f"{description}. {self.fallback_reason or ''}".strip()


class DeviceSelector:
    def __init__(
        self, engine: Engine, load_gpu_engine: Callable[[], Engine] | None, cuda_error: str | None = None
    ) -> None:
        """If `load_gpu_engine` is None, `engine` runs every batch. `cuda_error` is why CUDA is unavailable."""
        self.engine, self._load_gpu_engine = engine, load_gpu_engine
        self._fallback_reason = cuda_error or (GPU_NOT_NEEDED_REASON if load_gpu_engine else None)
        self._gpu: tuple[Engine, int] | None = None  # the GPU engine and its minimum batch size
        self._prefix_counts, self._full_batch_seconds, self._lock = Counter[str](), 0.0, threading.Lock()
        self.gpu_loader_thread: threading.Thread | None = None

    @property
    def placement(self) -> DevicePlacement:
        min_gpu_batch_size = self._gpu[1] if self._gpu else None
        return DevicePlacement(
            self.engine.sessions.providers, min_gpu_batch_size, dict(self._prefix_counts), self._fallback_reason
        )

    @property
    def batch_size(self) -> int:
        """The batch size of the GPU engine if it is in use, otherwise that of `engine`."""
        return (self._gpu[0] if self._gpu else self.engine).batch_size

    def select_engine(self, prefix_count: int) -> Engine:
        return self._gpu[0] if self._gpu and prefix_count >= self._gpu[1] else self.engine

    def run_batch(
        self,
        batch: PrefixBatch,
        process_batch: Callable[[Engine, PrefixBatch], ResultT],
        remaining_job_seconds: float | None = None,
    ) -> list[ResultT]:
        """Return the result of `process_batch` for each sub-batch of `batch`, run on the selected engine.

        A finite job passes its estimated `remaining_job_seconds`, which replaces the time spent so far in the decision
        to load the GPU.
        """
        engine, start_time = self.select_engine(len(batch)), time.perf_counter()
        results = [process_batch(engine, sub_batch) for sub_batch in batch.split_by_size(engine.batch_size)]
        with self._lock:
            self._prefix_counts[engine.provider] += len(batch)
            if self._load_gpu_engine and len(batch) >= engine.batch_size:
                self._full_batch_seconds += time.perf_counter() - start_time
                workload_seconds = self._full_batch_seconds if remaining_job_seconds is None else remaining_job_seconds
                if workload_seconds >= MIN_GPU_WORKLOAD_SECONDS:
                    self.gpu_loader_thread = threading.Thread(
                        target=self._benchmark_gpu, args=(self._load_gpu_engine, batch, process_batch)
                    )
                    self._load_gpu_engine = None
                    self.gpu_loader_thread.start()
        return results

    def _benchmark_gpu(
        self,
        load_gpu_engine: Callable[[], Engine],
        batch: PrefixBatch,
        process_batch: Callable[[Engine, PrefixBatch], object],
    ) -> None:
        """Time `process_batch` on both devices, and find the batch size from which the GPU is always faster."""
        try:
            gpu_engine, min_gpu_batch_size = load_gpu_engine(), None
            for size in reversed([size for size in BENCHMARK_BATCH_SIZES if size <= gpu_engine.batch_size]):
                sample = batch.select_prefixes([index % len(batch) for index in range(size)])
                gpu_seconds = _measure_seconds(gpu_engine, sample, process_batch)
                if MIN_GPU_SPEEDUP * gpu_seconds > _measure_seconds(self.engine, sample, process_batch):
                    break
                min_gpu_batch_size = size
        except Exception as error:  # a GPU failure, such as out of memory, must not stop CPU inference
            self._fallback_reason = (
                str(error) if isinstance(error, SetupError) else f"The GPU failed: {type(error).__name__}."
            )
        else:
            self._gpu, self._fallback_reason = (
                ((gpu_engine, min_gpu_batch_size), None) if min_gpu_batch_size else (None, GPU_NOT_FASTER_REASON)
            )


def _measure_seconds(
    engine: Engine, batch: PrefixBatch, process_batch: Callable[[Engine, PrefixBatch], object]
) -> float:
    """Return the shorter duration of two runs, because the first run allocates the buffers."""

    def measure_run() -> float:
        start_time = time.perf_counter()
        for sub_batch in batch.split_by_size(engine.batch_size):
            process_batch(engine, sub_batch)
        return time.perf_counter() - start_time

    return min(measure_run(), measure_run())
