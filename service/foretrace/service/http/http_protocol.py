"""HTTP/1.1 protocol with a read timeout and a header size limit, and request cancellation on client disconnect."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator
from typing import Any

import httptools
from starlette.requests import ClientDisconnect, Request
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from foretrace.core import limits
from foretrace.service.http.error_handlers import build_problem_response

MIN_BYTES_PER_SECOND = 16_384  # a slow mobile connection; a client below this average rate is timed out
INVALID_REQUEST_MESSAGE = "Invalid HTTP request received."


class ReadTimeoutProtocol(HttpToolsProtocol):
    """Adds a read timeout and a header size limit to uvicorn's HTTP/1.1 protocol, which has neither.

    One timer per connection checks the progress, so there is no timer cost per request.

    `Upgrade` headers are ignored, as RFC 9110 section 7.8 allows. httptools skips the body of a request that has one,
    so the request head is parsed a second time without that header.
    """

    def __init__(self, *arguments: Any, read_timeout_seconds: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._read_timeout_seconds = read_timeout_seconds
        self._request_started_at = self._last_data_at = time.monotonic()
        self._received_byte_count, self._is_reading_headers, self._is_request_incomplete = 0, True, True
        self._head_to_reparse = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(self._read_timeout_seconds, self._check_timeout)
        # TCP_USER_TIMEOUT (Linux only) also disconnects a client that stops reading its response.
        with contextlib.suppress(AttributeError, OSError):
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * self._read_timeout_seconds)
            )

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._last_data_at = time.monotonic()
        self._start_request_if_idle()
        self._received_byte_count += len(data)
        self._unset_keepalive_if_required()
        try:
            self._parse_requests(data)
        except httptools.HttpParserError:
            self.logger.warning(INVALID_REQUEST_MESSAGE)
            self.send_400_response(INVALID_REQUEST_MESSAGE)
        if self._is_reading_headers and self._received_byte_count > limits.MAX_HEADER_BYTES:
            self._reject_request(431, f"The request headers exceed the limit of {limits.MAX_HEADER_BYTES // 1024} KiB.")

    def _parse_requests(self, data: bytes | memoryview) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]  # the argument is the offset of the end of the request head
            head, self._head_to_reparse = self._head_to_reparse, b""
            if not head:  # CONNECT: the remaining data is not HTTP
                return None
            # After `Connection: close`, the previous parser discards all input. The leniency is the one uvicorn sets.
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            self._parse_requests(head)

    def _serialize_head_without_upgrade(self) -> bytes:
        request_line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        header_lines = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([request_line, *header_lines, b"", b""])

    def on_message_begin(self) -> None:
        self._start_request_if_idle()  # a pipelined request can arrive in the same chunk as the previous one
        super().on_message_begin()

    def _start_request_if_idle(self) -> None:
        if not self._is_request_incomplete:
            self._request_started_at, self._received_byte_count = self._last_data_at, 0
            self._is_reading_headers = self._is_request_incomplete = True

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers):
            self._head_to_reparse = self._serialize_head_without_upgrade()
        else:
            self._is_reading_headers = False
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._head_to_reparse:
            self._is_request_incomplete = False
            super().on_message_complete()

    def _check_timeout(self) -> None:
        now = time.monotonic()
        # The client is not at fault if its request is complete, or if the server has paused reading.
        if not self._is_request_incomplete or self.flow.read_paused:
            self._last_data_at = now
            deadline = now + self._read_timeout_seconds
        else:
            deadline = (
                min(self._last_data_at, self._request_started_at + self._received_byte_count / MIN_BYTES_PER_SECOND)
                + self._read_timeout_seconds
            )
        if deadline > now:
            self._timer = self.loop.call_later(deadline - now, self._check_timeout)
        else:
            self._reject_request(
                408, f"The request was incomplete after the read timeout of {self._read_timeout_seconds:g} seconds."
            )

    def _reject_request(self, status_code: int, detail: str) -> None:
        has_response_started = not self._is_reading_headers and self.cycle.response_started
        if not (has_response_started or self.transport.is_closing()):
            error_response = build_problem_response(status_code, detail, headers={"Connection": "close"})
            head = b"".join(b"%s: %s\r\n" % header for header in error_response.raw_headers)
            self.transport.write(STATUS_LINE[status_code] + head + b"\r\n" + error_response.body)
        self.transport.close()


@contextlib.asynccontextmanager
async def cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block and raise `ClientDisconnect` if the client disconnects.

    The route must read the request body first, because the remaining ASGI messages are discarded.
    """

    async def wait_for_disconnect(cancel_scope: asyncio.Timeout) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        cancel_scope.reschedule(0)

    cancel_scope = asyncio.timeout(None)
    try:
        async with cancel_scope:
            disconnect_task = asyncio.create_task(wait_for_disconnect(cancel_scope))
            try:
                yield
            finally:
                disconnect_task.cancel()
    except TimeoutError:
        if cancel_scope.expired():
            raise ClientDisconnect from None
        raise
