"""The dynamic batcher: batch formation, capacity limits, slicing, cancellation and error isolation."""

import asyncio
import threading
import time

import pytest

from foretrace.service.batching import Batcher, OverloadedError


def run_with_batcher(run_scenario, single_capacity=99, thread_count=1):
    async def main():
        batcher = Batcher(single_capacity, 1000, lambda depth: None, thread_count)
        try:
            return await run_scenario(batcher)
        finally:
            batcher.close()

    return asyncio.run(main())


def test_batcher_groups_requests_by_batch_function():
    batches = []

    def double_items(items):
        batches.append(items)
        return [2 * item for item in items]

    requests = [(double_items, 1), (list, 2), *((double_items, item) for item in range(3, 8))]
    results = run_with_batcher(
        lambda batcher: asyncio.gather(
            *(batcher.submit_single(batch_function, item, 4) for batch_function, item in requests)
        )
    )
    assert results == [2, 2, 6, 8, 10, 12, 14]
    assert batches == [[1, 3, 4, 5], [6, 7]]


def test_batcher_rejects_request_when_queue_is_full():
    async def run_scenario(batcher):
        futures = [batcher.submit_single(list, item, 4) for item in (1, 2)]
        with pytest.raises(OverloadedError):
            batcher.submit_single(list, 3, 4)
        return await asyncio.gather(*futures)

    assert run_with_batcher(run_scenario, 2) == [1, 2]


def test_batcher_fails_only_request_that_raised():
    def invert_items(items):
        return [1 / item for item in items]

    def run_scenario(batcher):
        requests = (
            batcher.submit_single(invert_items, 0, 4),
            batcher.submit_single(invert_items, 2, 4),
            batcher.submit_bulk(invert_items, [4, 0], 4),
        )
        return asyncio.gather(*requests, return_exceptions=True)

    first, second, third = run_with_batcher(run_scenario)
    assert (type(first), second, type(third)) == (ZeroDivisionError, 0.5, ZeroDivisionError)


def test_batcher_has_separate_single_and_bulk_capacities():
    async def run_scenario(batcher):
        with batcher.reserve_capacity(900):
            bulk_tasks = [asyncio.create_task(batcher.submit_bulk(list, range(180), 64)) for _ in range(5)]
            await asyncio.sleep(0)
            assert await batcher.submit_single(list, "single", 64) == "single"
            assert not all(task.done() for task in bulk_tasks)
            with pytest.raises(OverloadedError), batcher.reserve_capacity(101):
                pass
            return await asyncio.gather(*bulk_tasks)

    assert run_with_batcher(run_scenario, 1) == [list(range(180))] * 5


def test_batcher_shrinks_slices_while_single_requests_arrive():
    batch_sizes = []

    def process_slowly(items):
        batch_sizes.append(len(items))
        time.sleep(0.002 * len(items))
        return items

    async def run_scenario(batcher):
        await batcher.submit_single(process_slowly, 0, 64)
        bulk_task = asyncio.create_task(batcher.submit_bulk(process_slowly, range(60), 64))
        while not bulk_task.done():
            await batcher.submit_single(process_slowly, 0, 64)

    run_with_batcher(run_scenario)
    assert sorted(batch_sizes)[len(batch_sizes) * 9 // 10] <= 3


def test_batcher_skips_cancelled_requests():
    processed_items, release_event = [], threading.Event()

    def wait_for_release(items):
        processed_items.extend(items)
        release_event.wait(5)
        return items

    async def run_scenario(batcher):
        bulk_task = asyncio.create_task(batcher.submit_bulk(wait_for_release, range(100), 2))
        while not processed_items:
            await asyncio.sleep(0.001)
        batcher.submit_single(wait_for_release, "cancelled", 2).cancel()
        bulk_task.cancel()
        release_event.set()
        await batcher.submit_bulk(wait_for_release, ["last"], 2)

    run_with_batcher(run_scenario)
    assert processed_items == [0, 1, "last"]


@pytest.mark.parametrize("is_bulk", [False, True])
def test_batcher_runs_batches_in_parallel_and_preserves_order(is_bulk):
    barrier = threading.Barrier(2, timeout=20)

    def wait_at_barrier(items):
        barrier.wait()
        return items

    def run_scenario(batcher):
        if is_bulk:
            return batcher.submit_bulk(wait_at_barrier, range(32), 16)
        return asyncio.gather(*(batcher.submit_single(wait_at_barrier, item, 64) for item in range(32)))

    assert run_with_batcher(run_scenario, thread_count=2) == list(range(32))


def test_bulk_request_raises_error_of_earliest_slice():
    later_slice_failed = threading.Event()

    def raise_error(items):
        if items[0]:
            later_slice_failed.set()
        else:
            later_slice_failed.wait(20)
        raise ValueError(f"at {items[0]}")

    with pytest.raises(ValueError, match="at 0"):
        run_with_batcher(lambda batcher: batcher.submit_bulk(raise_error, range(32), 16), thread_count=2)
