"""Requests with an `Upgrade` header, which Java's HttpClient and `curl --http2` send by default."""

import http.client
import json
import socket

import pytest

from foretrace.core import limits
from foretrace.demo import simulation
from tests.support.samples import EVENTS
from tests.support.servers import start_service

H2C_HEADERS = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAoAAAAAIAAAAA"}
PREDICT_BODY = json.dumps({"events": EVENTS}).encode()


@pytest.fixture(scope="module")
def short_timeout_server(trained_store_directory):
    with start_service(trained_store_directory, "--open", read_seconds=2) as server:
        yield server


@pytest.fixture
def connection(short_timeout_server):
    with socket.create_connection(("127.0.0.1", short_timeout_server.port), timeout=30) as connection:
        yield connection


def build_head(headers, content_length=None):
    lines = [f"{name}: {value}" for name, value in ({"Host": "localhost"} | headers).items()]
    framing = f"Content-Length: {content_length or len(PREDICT_BODY)}"
    return "\r\n".join(["POST /predict HTTP/1.1", *lines, framing, "", ""]).encode()


def read_status_code(stream):
    """Consume one response from the buffered `stream`."""
    status_code = int(stream.readline().split()[1])
    stream.read(int(http.client.parse_headers(stream).get("Content-Length", 0)))
    return status_code


@pytest.mark.parametrize("protocol", ["h2c", "websocket", "TLS/1.2"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_upgrade_header_does_not_change_responses(short_timeout_server, protocol, is_chunked):
    client = short_timeout_server.client
    for request in (
        client.build_request("POST", "/predict", json={"events": EVENTS}),
        client.build_request("POST", "/predict/batch", json={"cases": [{"events": EVENTS}] * 3}),
        client.build_request("GET", "/health/live"),
    ):
        body, headers = request.read(), H2C_HEADERS | {"Upgrade": protocol}
        content = iter([body[:10], body[10:]]) if is_chunked and body else body
        response = client.request(request.method, request.url, content=content, headers=headers)
        assert (response.status_code, response.json()) == (200, client.send(request).json())


def test_upgrade_header_keeps_multipart_body(client):
    log = simulation.simulate_claims(600).write_csv().encode()
    response = client.post("/worklist", files={"log": ("log.csv", log)}, headers=H2C_HEADERS)
    assert response.status_code == 200, response.text


def test_upgrade_header_keeps_pipelined_requests(connection):
    closing_headers = H2C_HEADERS | {"Connection": "close, Upgrade"}
    all_headers = [H2C_HEADERS, {}, H2C_HEADERS, closing_headers]
    connection.sendall(b"".join(build_head(headers) + PREDICT_BODY for headers in all_headers))
    with connection.makefile("rb") as stream:
        assert [read_status_code(stream) for _ in all_headers] == [200] * 4
        assert stream.read() == b""


def test_upgrade_header_keeps_body_sent_after_100_continue(connection):
    with connection.makefile("rb") as stream:
        for _ in range(2):
            connection.sendall(build_head(H2C_HEADERS | {"Expect": "100-continue"}))
            assert read_status_code(stream) == 100
            connection.sendall(PREDICT_BODY)
            assert read_status_code(stream) == 200


@pytest.mark.parametrize(
    ("data", "expected_status_code"),
    [
        (build_head(H2C_HEADERS) + PREDICT_BODY[:5], 408),
        (build_head(H2C_HEADERS)[:-2] + b"Cookie: " + b"x" * limits.MAX_HEADER_BYTES, 431),
        (build_head(H2C_HEADERS, limits.MAX_BODY_BYTES + 1), 413),
        (
            b"POST /predict HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nConnection: upgrade\r\n"
            b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
            400,
        ),
    ],
    ids=["read timeout", "header limit", "body limit", "invalid chunk size"],
)
def test_upgrade_header_does_not_bypass_limits(connection, data, expected_status_code):
    connection.sendall(data)
    with connection.makefile("rb") as stream:
        assert read_status_code(stream) == expected_status_code
