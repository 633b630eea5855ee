"""Route classes for the prediction endpoints, which parse the request and serialize the response in one pass each.

Both require an endpoint with the signature `(body, request)`. Its annotations define the OpenAPI schema as usual.
"""

import asyncio
import contextlib
from functools import cache
from typing import Annotated, Any, TypeVar, get_type_hints

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, PlainValidator, ValidationError

from foretrace.core import limits
from foretrace.service.http.authorization import AuthorizedRoute, RouteHandler
from foretrace.service.http.http_protocol import cancel_on_disconnect

Body = TypeVar("Body", bound=BaseModel)
RawJson = msgspec.Raw  # an unparsed JSON value, as a view of the request body
# Each reported error allocates a dict, and a body can contain millions of unknown fields.
MAX_VALIDATION_ERROR_COUNT = 1000
MASK_CHUNK_BYTES = limits.MIB  # processed between two yields to the event loop
encode_json = msgspec.json.Encoder().encode  # serializes the response dataclasses twice as fast as Pydantic


def parse_json(body_type: type[Body], data: bytes, *location: str | int) -> Body:
    """Validate `data` as `body_type`. `location` is the path of `data` in the request body, for error messages."""
    if len(data) > limits.MAX_CASE_BYTES:
        raise _build_validation_error(
            location, f"Input exceeds the limit of {limits.MAX_CASE_BYTES // limits.MIB} MiB per case"
        )
    try:
        return body_type.model_validate_json(data)
    except ValidationError as error:
        if error.error_count() > MAX_VALIDATION_ERROR_COUNT:
            raise _build_validation_error(
                location, f"Input has {error.error_count():,} fields that are unknown or invalid"
            ) from None
        error_details = error.errors(include_input=False, include_url=False)
        raise RequestValidationError(
            [{**detail, "loc": (*location, *detail["loc"])} for detail in error_details]
        ) from None


def _build_validation_error(location: tuple[str | int, ...], message: str) -> RequestValidationError:
    return RequestValidationError([{"loc": location, "msg": message}])


class SingleCaseRoute(AuthorizedRoute):
    """Route for a request with one case. This is the hot path."""

    def build_endpoint_handler(self) -> RouteHandler:
        endpoint, body_type = self.endpoint, get_type_hints(self.endpoint)["body"]

        async def handle_request(request: Request) -> Response:
            request.app.state.service.batcher.check_capacity()  # under overload, reject before parsing the body
            prediction = await endpoint(parse_json(body_type, await request.body()), request)
            return Response(encode_json(prediction), media_type="application/json")

        return handle_request


def build_raw_cases_validator(case_type: type[BaseModel]) -> PlainValidator:
    """Return a validator that leaves the `cases` of a `BulkRoute` unparsed, but documents them as `list[case_type]`."""
    documented_type = Annotated[list[case_type], Field(max_length=limits.MAX_BATCH_CASES)]  # type: ignore[valid-type]
    return PlainValidator(list, json_schema_input_type=documented_type)


class BulkRoute(AuthorizedRoute):
    """Route for a request with many `cases`. The endpoint is cancelled if the client disconnects.

    The endpoint receives the cases unparsed, because parsing all of them in one call would block other requests.
    """

    def build_endpoint_handler(self) -> RouteHandler:
        endpoint, body_type = self.endpoint, get_type_hints(self.endpoint)["body"]
        fields = [(name, RawJson, RawJson()) for name in body_type.model_fields]
        envelope_decoder = msgspec.json.Decoder(msgspec.defstruct("Body", fields, forbid_unknown_fields=True))

        async def handle_request(request: Request) -> Response:
            try:
                raw_fields, raw_cases = await _split_body(envelope_decoder, await request.body())
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise _build_validation_error((), str(error)[:200]) from None
            body = parse_json(
                body_type, msgspec.json.encode({name: raw for name, raw in raw_fields.items() if raw} | {"cases": []})
            )
            body.cases = raw_cases
            with request.app.state.service.batcher.reserve_capacity(len(raw_cases)):
                async with cancel_on_disconnect(request):
                    response: Response = await endpoint(body, request)
            return response

        return handle_request


async def _split_body(
    envelope_decoder: "msgspec.json.Decoder[Any]", body: bytes
) -> tuple[dict[str, RawJson], list[RawJson]]:
    """Return the raw JSON of each top-level field and of each case.

    Pydantic accepts `NaN` and `Infinity` and msgspec does not, so msgspec then splits a copy of `body` in which they
    are masked. `msgspec.Raw` is a view of the decoded buffer: restoring the buffer gives Pydantic the original bytes.
    """

    def split_buffer(buffer: bytes | bytearray) -> tuple[dict[str, RawJson], list[RawJson]]:
        fields = msgspec.structs.asdict(envelope_decoder.decode(buffer))
        return fields, _split_cases(fields["cases"])

    with contextlib.suppress(msgspec.DecodeError):
        return split_buffer(body)
    masked = await _mask_non_finite_literals(body)
    fields_and_cases = split_buffer(masked)
    memoryview(masked)[:] = body
    return fields_and_cases


async def _mask_non_finite_literals(body: bytes) -> bytearray:
    """Copy `body` with each literal replaced by digits of the same length, which are valid inside strings too."""
    masked = bytearray()
    for start in range(0, len(body), MASK_CHUNK_BYTES):
        masked += body[start : start + MASK_CHUNK_BYTES]
        overlap_start = max(0, start - len(b"Infinity"))  # a literal may span two chunks
        masked[overlap_start:] = masked[overlap_start:].replace(b"NaN", b"111").replace(b"Infinity", b"11111111")
        await asyncio.sleep(0)
    return masked


def _split_cases(raw_cases: RawJson) -> list[RawJson]:
    try:
        return [case for case in msgspec.structs.astuple(_build_bounded_cases_decoder().decode(raw_cases)) if case]
    except msgspec.DecodeError:
        raise _build_validation_error(
            ("cases",), f"Input should be a list of at most {limits.MAX_BATCH_CASES} cases"
        ) from None


@cache
def _build_bounded_cases_decoder() -> "msgspec.json.Decoder[Any]":
    """Return a decoder for a JSON array of at most `MAX_BATCH_CASES` items.

    An array-like struct fails at the first excess item, whereas a list would be fully allocated before its length
    check.
    """
    fields = [(f"case_{index}", RawJson, RawJson()) for index in range(limits.MAX_BATCH_CASES)]
    return msgspec.json.Decoder(msgspec.defstruct("Cases", fields, array_like=True, forbid_unknown_fields=True))
