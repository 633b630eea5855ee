"""Dynamic batching on a thread pool. Each thread alternates between two queues: single and bulk requests.

A batch contains the single requests that are queued when a thread becomes idle, so there is no batching timer. Bulk
requests are processed in slices. While single requests keep arriving, a slice is sized to take about as long as their
last batch, which bounds the latency that a bulk request adds.
"""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
BatchFunction = Callable[[list[Any]], Sequence[Any]]

EVENT_LOOP_YIELD_COUNT = 6  # event loop iterations needed to write a response and read the client's next request
SINGLE_REQUEST_IDLE_SECONDS = 1.0  # after this long without a single request, slices grow to MAX_SLICE_SECONDS
MAX_SLICE_SECONDS = 0.05  # long enough for efficient batches; also the longest wait of the first single request
MIN_SLICE_SECONDS = 0.001  # a shorter slice costs less than its dispatch to a thread
MAX_INLINE_SECONDS = 0.003  # if batches are faster, an isolated request runs on the event loop, not on a thread
MIN_REQUESTS_PER_THREAD = 8  # fewer single requests run faster as one batch than on two threads
INITIAL_SLICE_SIZE = 16  # item count of a MAX_SLICE_SECONDS slice until the cost per item is measured
MAX_SLICE_GROWTH_FACTOR = 4  # later items may cost more than the measured ones


class OverloadedError(RuntimeError):
    """A queue is full, and the client should retry later. Reported as HTTP 429."""


@dataclass(slots=True)
class _SingleRequest:
    batch_function: BatchFunction
    item: Any
    batch_size: int
    future: "asyncio.Future[Any]"


@dataclass(slots=True)
class _BulkRequest:
    batch_function: BatchFunction
    items: Sequence[Any]
    batch_size: int
    future: "asyncio.Future[list[Any]]"
    slice_results: dict[int, Sequence[Any] | Exception] = field(default_factory=dict)  # keyed by start index
    next_index: int = 0
    running_slice_count: int = 0
    last_slice_size: int = 0
    last_slice_seconds: float = 0.0

    def take_slice(self, target_seconds: float) -> list[Any]:
        """Advance `next_index` and return the items that are estimated to take `target_seconds` to process."""
        if self.last_slice_size:
            slice_size = self.last_slice_size * min(MAX_SLICE_GROWTH_FACTOR, target_seconds / self.last_slice_seconds)
        else:
            slice_size = INITIAL_SLICE_SIZE * target_seconds / MAX_SLICE_SECONDS
        items = list(self.items[self.next_index : self.next_index + max(1, min(self.batch_size, round(slice_size)))])
        self.next_index += len(items)
        return items

    def resolve_future(self) -> None:
        """Resolve `future` with the concatenated results, or with the exception of the first failed slice."""
        ordered_results = [self.slice_results[start_index] for start_index in sorted(self.slice_results)]
        results = list[Any]()
        for slice_result in ordered_results:
            if isinstance(slice_result, Exception):
                return self.future.set_exception(slice_result)
            results += slice_result
        return self.future.set_result(results)


class Batcher:
    """Schedules single and bulk requests. Only the event loop accesses the queues. Cancelled requests are skipped.

    `single_capacity` is the maximum number of queued single requests, and `bulk_capacity` the maximum number of
    reserved cases. `report_depth` receives the sum of both current counts.
    """

    def __init__(
        self, single_capacity: int, bulk_capacity: int, report_depth: Callable[[int], None], thread_count: int = 1
    ) -> None:
        self.single_capacity, self.bulk_capacity, self._report_depth = single_capacity, bulk_capacity, report_depth
        self._single_queue: deque[_SingleRequest] = deque()
        self._bulk_queue: deque[_BulkRequest] = deque()
        self._reserved_case_count = 0
        self._idle_at, self._single_batch_seconds = 0.0, MAX_INLINE_SECONDS
        self._thread_count, self._executor = thread_count, ThreadPoolExecutor(thread_count, "predict")
        self._drain_tasks: set[asyncio.Task[None]] = set()  # one per busy thread
        self._running_single_count = 0

    def check_capacity(self) -> None:
        """Raise `OverloadedError` if the queue of single requests is full."""
        if len(self._single_queue) >= self.single_capacity:
            raise OverloadedError(
                f"The prediction queue is full (limit: {self.single_capacity} requests). Retry later."
            )

    @contextlib.contextmanager
    def reserve_capacity(self, case_count: int) -> Iterator[None]:
        """Reserve `case_count` of `bulk_capacity` during the block. Any count is accepted if nothing is reserved."""
        if self._reserved_case_count and self._reserved_case_count + case_count > self.bulk_capacity:
            raise OverloadedError(
                f"The batch and feedback queue is full (limit: {self.bulk_capacity:,} cases). Retry later."
            )
        self._reserved_case_count += case_count
        try:
            yield
        finally:
            self._reserved_case_count -= case_count

    def submit_single(
        self, batch_function: Callable[[list[Item]], Sequence[Result]], item: Item, batch_size: int
    ) -> "asyncio.Future[Result]":
        """Queue `item`. Requests with an equal `batch_function` are batched, up to `batch_size` items."""
        self.check_capacity()
        request = _SingleRequest(batch_function, item, batch_size, asyncio.get_running_loop().create_future())
        self._single_queue.append(request)
        if not self._drain_tasks or len(self._single_queue) >= MIN_REQUESTS_PER_THREAD:
            self._start_drain_task()
        return request.future

    async def submit_bulk(
        self, batch_function: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item], batch_size: int
    ) -> list[Result]:
        """Process `items` in slices of at most `batch_size`, and return the results in input order."""
        if not len(items):
            return []
        request = _BulkRequest(batch_function, items, batch_size, asyncio.get_running_loop().create_future())
        self._bulk_queue.append(request)
        self._start_drain_task()
        return await request.future

    def _start_drain_task(self) -> None:
        if len(self._drain_tasks) < self._thread_count:
            self._drain_tasks.add(asyncio.create_task(self._drain_queues()))

    async def _drain_queues(self) -> None:
        while self._single_queue or self._bulk_queue:
            self._report_depth(len(self._single_queue) + self._reserved_case_count)
            if self._single_queue:
                requests = self._take_batch()
                self._running_single_count += len(requests)
                await self._process_batch(requests)
                self._running_single_count -= len(requests)
                await self._yield_to_clients()
            if self._bulk_queue:
                await self._process_slice(self._bulk_queue.popleft())
                await self._yield_to_clients()
        self._report_depth(0)
        self._drain_tasks.discard(asyncio.current_task())

    async def _yield_to_clients(self) -> None:
        """Run the event loop so that clients that just received a response can join the next batch.

        Otherwise the clients split into two alternating groups, each with the fixed cost of a batch.
        """
        can_grow_batch = (
            len(self._single_queue) < self._single_queue[0].batch_size if self._single_queue else bool(self._bulk_queue)
        )
        for _ in range(EVENT_LOOP_YIELD_COUNT if can_grow_batch else 0):
            await asyncio.sleep(0)

    def _take_batch(self) -> list[_SingleRequest]:
        """Dequeue this thread's portion of the requests that have the same `batch_function` as the oldest request."""
        first_request, requests = self._single_queue[0], list[_SingleRequest]()
        deferred_requests = list[_SingleRequest]()
        requests_per_thread = max(
            MIN_REQUESTS_PER_THREAD,
            math.ceil((len(self._single_queue) + self._running_single_count) / self._thread_count),
        )
        while self._single_queue and len(requests) < min(requests_per_thread, first_request.batch_size):
            request = self._single_queue.popleft()
            if not request.future.done():
                (requests if request.batch_function == first_request.batch_function else deferred_requests).append(
                    request
                )
        self._single_queue.extendleft(reversed(deferred_requests))
        if self._single_queue:
            self._start_drain_task()
        return requests

    async def _process_batch(self, requests: list[_SingleRequest]) -> None:
        if not requests:
            return
        try:
            should_run_inline = (
                self._running_single_count == 1
                and not self._bulk_queue
                and self._single_batch_seconds < MAX_INLINE_SECONDS
            )
            results, self._single_batch_seconds = await self._run_batch_function(
                requests[0].batch_function, [request.item for request in requests], should_run_inline
            )
        except Exception as error:
            if len(requests) > 1:  # retry individually, so that only the request that caused the error fails
                for request in requests:
                    await self._process_batch([request])
            elif not requests[0].future.done():
                requests[0].future.set_exception(error)
            return
        self._idle_at = time.monotonic() + SINGLE_REQUEST_IDLE_SECONDS
        for request, result in zip(requests, results, strict=True):
            if not request.future.done():
                request.future.set_result(result)

    async def _process_slice(self, request: _BulkRequest) -> None:
        if request.future.done() or request.next_index == len(request.items):
            return
        target_seconds = MAX_SLICE_SECONDS
        if time.monotonic() < self._idle_at:
            target_seconds = min(target_seconds, max(self._single_batch_seconds, MIN_SLICE_SECONDS))
        start_index, items = request.next_index, request.take_slice(target_seconds)
        if request.next_index < len(request.items):
            self._bulk_queue.append(request)
            self._start_drain_task()
        request.running_slice_count += 1
        try:
            request.slice_results[start_index], request.last_slice_seconds = await self._run_batch_function(
                request.batch_function, items
            )
            request.last_slice_size = len(items)
        except Exception as error:
            request.slice_results[start_index], request.next_index = error, len(request.items)
        request.running_slice_count -= 1
        if request.next_index == len(request.items) and not request.running_slice_count and not request.future.done():
            request.resolve_future()

    async def _run_batch_function(
        self, batch_function: BatchFunction, items: list[Any], should_run_inline: bool = False
    ) -> tuple[Sequence[Any], float]:
        """Return the results and the elapsed seconds. `should_run_inline` runs on the event loop, not on a thread."""
        start_time = time.perf_counter()
        results = (
            batch_function(items)
            if should_run_inline
            else await asyncio.get_running_loop().run_in_executor(self._executor, batch_function, items)
        )
        return results, time.perf_counter() - start_time

    def close(self) -> None:
        self._executor.shutdown()
