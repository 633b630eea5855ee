"""Overload, shutdown, multiple workers, a full disk and SIGKILL."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import polars as pl
import psutil
import pytest

from foretrace.demo.simulation import simulate_claims
from tests.integration.workers import start_slow_audit
from tests.support.samples import EVENTS, upload_net
from tests.support.servers import FORETRACE_EXECUTABLE, measure_command, run_command, start_service, wait_until

BODY = json.dumps({"events": EVENTS, "top_k": 20})
REQUEST = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()


async def send_concurrent_requests(port, connection_count, requests_per_connection):
    """Return response counts by `(status code, has a Retry-After header)`."""
    status_counts = Counter()

    async def send_requests():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(requests_per_connection):
            writer.write(REQUEST)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            status_counts[int(head.split()[1]), b"retry-after" in head] += 1
        writer.close()

    await asyncio.gather(*(send_requests() for _ in range(connection_count)))
    return status_counts


def test_predict_returns_429_with_bounded_memory_at_ten_times_capacity(store):
    with start_service(store.directory, "--open", queue_size=32) as server:
        process, rss_samples = psutil.Process(server.process.pid), []
        for _ in range(4):
            assert set(asyncio.run(send_concurrent_requests(server.port, 320, 25))) == {(200, False), (429, True)}
            rss_samples.append(process.memory_info().rss)
            assert server.client.post("/predict", content=BODY).is_success
    assert rss_samples[-1] < 1.1 * rss_samples[0]


def test_audit_returns_429_when_queue_is_full(store):
    with start_service(store.directory, "--open", audits_waiting=1) as server, ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: upload_net(server.client, method="token").status_code, range(6))) == {200, 429}


def test_service_finishes_running_audit_on_sigterm(store):
    with start_service(store.directory, "--open") as server, ThreadPoolExecutor(1) as pool:
        future, worker = start_slow_audit(server, pool)
        server.process.terminate()
        assert future.result().is_success
        server.process.wait(30)
        assert not worker.is_running()


def test_metrics_are_summed_over_workers(store):
    with start_service(store.directory, "--open", "--workers", 2) as server:
        wait_until(lambda: server.output.read_text().count("startup complete") == 2)
        assert asyncio.run(send_concurrent_requests(server.port, 40, 5)) == {(200, False): 200}
        for _ in range(6):
            metrics = httpx.get(f"{server.url}/metrics", trust_env=False).text
            assert 'foretrace_request_seconds_count{model="claims",route="/predict",status="200"} 200.0' in metrics
            assert 'foretrace_batch_size_sum{model="claims"} 200.0' in metrics


def read_tree(directory):
    return {path.relative_to(directory): path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def train_arguments(tmp_path):
    simulate_claims(200).write_csv(tmp_path / "log.csv")
    return [
        "train",
        tmp_path / "log.csv",
        "--name",
        "claims",
        "--only",
        "predictor",
        "--epochs",
        "3",
        "--force",
        "--store",
    ]


def test_train_leaves_store_unchanged_and_resumes_after_sigkill(store, train_arguments):
    initial_tree = read_tree(store.directory)
    with subprocess.Popen(
        [FORETRACE_EXECUTABLE, *train_arguments, store.directory], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("adversarial"))
        process.send_signal(signal.SIGKILL)
    assert read_tree(store.directory) == initial_tree
    assert "Resuming" in run_command(*train_arguments, store.directory, "--resume").stdout
    assert store.list_model_versions("claims") == ["1", "2"]


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a tmpfs requires root")
def test_train_leaves_store_unchanged_on_full_disk(store, train_arguments, tmp_path):
    initial_tree, mount_point = read_tree(store.directory), tmp_path / "disk"
    mount_point.mkdir()
    size_bytes = sum(len(data or "") for data in initial_tree.values()) + 300_000
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size_bytes}", "tmpfs", mount_point], check=True)
    try:
        shutil.copytree(store.directory, mount_point / "store")
        assert "No space left" in run_command(*train_arguments, mount_point / "store", exit_code=1).stderr
        assert read_tree(mount_point / "store") == initial_tree
    finally:
        subprocess.run(["umount", mount_point], check=True)


def test_audit_worker_exits_when_service_is_killed(store):
    with start_service(store.directory, "--open") as server, ThreadPoolExecutor(1) as pool:
        _, worker = start_slow_audit(server, pool)
        server.process.kill()
        wait_until(lambda: has_exited(worker), 5)


def test_blocked_worker_exits_when_parent_is_killed():
    code = """
import time
from foretrace.runtime.worker import SubprocessWorker

worker = SubprocessWorker()
worker.run_job(int)
print(flush=True)
worker.run_job(time.sleep, 100)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        time.sleep(0.5)  # let the worker receive the second job
        parent.kill()
    wait_until(lambda: has_exited(worker), 10)


def test_http_workers_exit_when_supervisor_is_killed(store):
    with start_service(store.directory, "--open", "--workers", 2) as server:
        wait_until(lambda: server.output.read_text().count("startup complete") == 2)
        descendants = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        wait_until(lambda: all(map(has_exited, descendants)), 30)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("case_count", "activity_count", "component"), [(1500, 4000, None), (83_000, 12, "variants")])
def test_train_uses_under_two_gigabytes_with_many_activities_or_variants(
    case_count, activity_count, component, tmp_path
):
    rng = np.random.default_rng(0)
    case_ids = np.repeat(np.arange(case_count), rng.integers(5, 40 if case_count < 5000 else 14, case_count) + 3)
    times = pl.from_epoch(pl.Series(1_700_000_000 + 600 * np.arange(len(case_ids))))
    activities = [f"step {number}" for number in rng.integers(0, activity_count, len(case_ids))]
    pl.DataFrame({"case": case_ids, "activity": activities, "time": times}).write_csv(tmp_path / "log.csv")
    command = ["train", tmp_path / "log.csv", "--name", "m", "--store", tmp_path, "--all-finished", "--epochs", 1]
    assert measure_command(*command, *(["--only", component] if component else []))[1] < 2000
