"""Clients that exceed limits, stall or disconnect, and the isolation of other clients from them."""

import contextlib
import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from foretrace.core import limits
from foretrace.demo import simulation
from tests.support.samples import EVENTS, upload_net
from tests.support.servers import start_service, wait_until


@pytest.fixture(scope="module")
def limited_server(trained_store_directory):
    with start_service(
        trained_store_directory, "--open", read_seconds=1.5, upload_megabytes=3, queue_size=8, audits_waiting=1
    ) as server:
        yield server


@contextlib.contextmanager
def send_raw_request(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(data)
        yield connection


def build_post_request(path, body, content_length=None, content_type="application/json"):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {content_length or len(body)}"
    )
    return f"{head}\r\n\r\n".encode() + body


def read_status_code(connection):
    return int(connection.recv(4096).split()[1])


def sum_metric(server, pattern):
    return sum(map(float, re.findall(rf"^foretrace_{pattern}.* (\S+)$", server.client.get("/metrics").text, re.M)))


def count_disconnects(server, route):
    return sum_metric(server, f'request_seconds_count.*route="{route}",status="499"')


def test_batch_validation_stops_at_first_invalid_event(limited_server):
    process = psutil.Process(limited_server.process.pid)
    initial_rss_bytes = process.memory_info().rss
    problem = limited_server.client.post("/predict/batch", json={"cases": [{"events": [{}] * 2000}] * 300}).json()
    assert [error["field"] for error in problem["errors"]] == [
        f"cases[0].events[0].{field_name}" for field_name in ("activity", "timestamp")
    ]
    assert process.memory_info().rss - initial_rss_bytes < 50 * limits.MIB


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ({"cases": [0] * 500_000}, "at most 5000"),
        ({"cases": [{"events": EVENTS} | dict.fromkeys(map(str, range(5000)))]}, "5,000 fields"),
        ({"cases": [{"events": EVENTS, "case_id": "x" * limits.MAX_CASE_BYTES}]}, "8 MiB"),
        ({"cases": [], "topk": 1}, "topk"),
        ({"cases": [], "top_k": 0}, "top_k"),
        ({"top_k": 1}, "cases"),
        ([], "object"),
    ],
)
def test_batch_rejects_invalid_body_with_cause(limited_server, body, expected_text):
    response = limited_server.client.post("/predict/batch", json=body)
    assert (response.status_code, expected_text in response.json()["detail"]) == (422, True)


def test_batch_does_not_block_single_requests_or_health_checks(limited_server):
    body = {"cases": [{"events": EVENTS}] * 600, "top_k": 20}
    with ThreadPoolExecutor(5) as pool:
        batch_futures, interleaved_responses = (
            [pool.submit(limited_server.client.post, "/predict/batch", json=body) for _ in range(5)],
            [],
        )
        while not any(future.done() for future in batch_futures):
            interleaved_responses += [
                limited_server.client.post("/predict", json={"events": EVENTS}),
                limited_server.client.get("/health/live"),
            ]
    assert len(interleaved_responses) > 20
    assert {response.status_code for response in interleaved_responses} == {200}
    assert [len(future.result().json()["predictions"]) for future in batch_futures] == [600] * 5


def test_batch_is_cancelled_on_disconnect(limited_server):
    initial_prefix_count = sum_metric(limited_server, "batch_size_sum")
    with send_raw_request(
        limited_server,
        build_post_request("/predict/batch", json.dumps({"cases": [{"events": EVENTS}] * 5000, "top_k": 50}).encode()),
    ):
        wait_until(lambda: sum_metric(limited_server, "batch_size_sum") > initial_prefix_count)
    wait_until(
        lambda: count_disconnects(limited_server, "/predict/batch") and not sum_metric(limited_server, "queue_depth")
    )
    assert sum_metric(limited_server, "batch_size_sum") - initial_prefix_count < 2500


def test_feedback_is_cancelled_on_disconnect(limited_server):
    cases = [{"case_id": str(number), "events": EVENTS * 4} for number in range(2000)]
    with send_raw_request(limited_server, build_post_request("/feedback", json.dumps({"cases": cases}).encode())):
        wait_until(lambda: sum_metric(limited_server, "queue_depth"))
    wait_until(lambda: count_disconnects(limited_server, "/feedback") and not sum_metric(limited_server, "queue_depth"))
    assert limited_server.client.get("/models/claims").json()["live"]["cases"] == 0


def test_audits_are_cancelled_on_disconnect(limited_server):
    upload_net(limited_server.client).raise_for_status()
    (worker,) = psutil.Process(limited_server.process.pid).children()
    initial_audit_count = limited_server.client.get("/audits").json()["total"]
    form_body = (
        b'--b\r\nContent-Disposition: form-data; name="net"; filename="n"\r\n\r\n%s\r\n--b--'
        % simulation.build_pnml("good")
    )
    request = build_post_request("/generalization", form_body, content_type="multipart/form-data; boundary=b")
    worker.suspend()  # keeps one audit running and one queued
    with (
        send_raw_request(limited_server, request) as first,
        send_raw_request(limited_server, request) as second,
        send_raw_request(limited_server, request) as third,
    ):
        (rejected_connection,), _, _ = select.select([first, second, third], [], [], 30)
        assert read_status_code(rejected_connection) == 429
        # Wait until the job is in the worker's pipe. A job that is cancelled earlier never reaches the worker.
        with Path(f"/proc/{worker.pid}/fd/0").open("rb") as worker_stdin:
            assert select.select([worker_stdin], [], [], 30)[0]
    wait_until(lambda: not worker.is_running())
    upload_net(limited_server.client).raise_for_status()
    assert limited_server.client.get("/audits").json()["total"] == initial_audit_count + 1


@pytest.mark.parametrize(
    ("data", "expected_status_code"),
    [
        (b"", 408),
        (b"POST /predict HTTP/1.1\r\nHost: local", 408),
        (build_post_request("/predict", b"{", 100), 408),
        (b"GET / HTTP/1.1\r\nCookie: " + b"x" * limits.MAX_HEADER_BYTES, 431),
    ],
    ids=["no data", "partial headers", "partial body", "oversized headers"],
)
def test_protocol_closes_connection_of_incomplete_request(limited_server, data, expected_status_code):
    with send_raw_request(limited_server, data) as connection:
        assert read_status_code(connection) == expected_status_code
        assert connection.recv(1) == b""


def test_upload_limit_rejects_only_large_requests(limited_server):
    incomplete_request = build_post_request("/predict/batch", b" " * (2 * limits.MIB), limits.MAX_BODY_BYTES)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(send_raw_request(limited_server, incomplete_request)) for _ in range(4)]
        assert limited_server.client.post("/predict", json={"events": EVENTS}).is_success
        assert sorted(map(read_status_code, connections))[1:] == [429] * 3
    wait_until(
        lambda: limited_server.client.post("/predict/batch", content=b'{"cases": []}' + b" " * 2_000_000).is_success
    )
