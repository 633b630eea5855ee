"""Routes for predictions, and for feedback on finished cases."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from foretrace.bundle.manifest import ModelVersion
from foretrace.core.errors import InputError
from foretrace.evaluation import scoring
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.predictor import Predictor
from foretrace.inference.schemas import STRICT_FIELDS, BoundedName, EventList, Prediction, PredictionOptions, Prefix
from foretrace.service.http.authorization import require_access
from foretrace.service.monitoring import feedback
from foretrace.service.monitoring.drift import LiveMetrics
from foretrace.service.routes.route_classes import (
    BulkRoute,
    RawJson,
    SingleCaseRoute,
    build_raw_cases_validator,
    encode_json,
    parse_json,
)
from foretrace.service.state import ServiceState, get_service

single_case_router = APIRouter(tags=["Predictions"], route_class=SingleCaseRoute)
bulk_router = APIRouter(tags=["Predictions"], route_class=BulkRoute)
ModelReference = Annotated[
    str | None, Field(description="`name` or `name@version`. Optional if only one model is loaded.", max_length=100)
]
Case = TypeVar("Case", bound=BaseModel)
PREDICTIONS_PER_CHUNK = 64  # limits a chunk of the streamed response to a few megabytes


class PredictRequest(PredictionOptions, Prefix):
    model: ModelReference = None


class BatchRequest(PredictionOptions):
    model: ModelReference = None
    cases: Annotated[list[RawJson], build_raw_cases_validator(Prefix)]


@dataclass
class BatchResponse:
    model: ModelVersion
    predictions: list[Prediction]


class FinishedCase(BaseModel):
    model_config = STRICT_FIELDS

    case_id: BoundedName | None = None
    events: EventList


class FeedbackRequest(BaseModel):
    model_config = STRICT_FIELDS

    model: ModelReference = None
    cases: Annotated[list[RawJson], build_raw_cases_validator(FinishedCase)]


class FeedbackResponse(BaseModel):
    model: ModelVersion
    scored: int
    duplicates: int
    too_short: int = Field(description="Number of cases with only one event, which have no prefix to score.")
    live: LiveMetrics


@dataclass(frozen=True)
class _BatchPredictor:
    """Batch function for `Batcher`. Instances for the same predictor are equal, so their requests share a batch."""

    service: ServiceState
    predictor: Predictor

    def __call__(self, cases: list[PrefixBatch]) -> list[Prediction]:
        metrics, model_name = self.service.metrics, self.predictor.version.name
        batch = PrefixBatch.concatenate_batches(cases)
        metrics.batch_size(model_name).observe(len(batch))
        metrics.prefix_count(model_name, self.predictor.device_selector.select_engine(len(batch)).provider).inc(
            len(batch)
        )
        if unseen_count := np.count_nonzero(batch.cases.tokens == self.predictor.schema.unseen_token):
            metrics.unseen_activity_count.labels(model_name).inc(int(unseen_count))
        return self.predictor.predict_batch(batch)


@single_case_router.post("/predict", operation_id="predict", summary="Predict a running case")
@require_access("predict")
async def predict_case(body: PredictRequest, request: Request) -> Prediction:
    """Predict the next activities, the most likely remaining paths and the remaining time of a running case."""
    service = await get_service(request)
    predictor = (await service.resolve_model(body.model, request)).predictor
    return await service.batcher.submit_single(
        _BatchPredictor(service, predictor), predictor.encode_request(body, body), predictor.device_selector.batch_size
    )


@bulk_router.post(
    "/predict/batch",
    operation_id="predict_batch",
    summary="Predict a batch of running cases",
    response_model=BatchResponse,
)
@require_access("predict")
async def predict_batch(body: BatchRequest, request: Request) -> Response:
    """Predict each of `cases` as POST /predict does. The predictions are in request order."""
    service = await get_service(request)
    predictor = (await service.resolve_model(body.model, request)).predictor
    encoded_cases = await _encode_cases(service, body.cases, Prefix, lambda case: predictor.encode_request(case, body))
    batch_predictor = _BatchPredictor(service, predictor)
    serialized_predictions = await service.batcher.submit_bulk(
        lambda case_slice: [encode_json(prediction) for prediction in batch_predictor(case_slice)],
        encoded_cases,
        predictor.device_selector.batch_size,
    )
    return StreamingResponse(
        _stream_batch_response(predictor.version, serialized_predictions), media_type="application/json"
    )


async def _stream_batch_response(model: ModelVersion, serialized_predictions: list[bytes]) -> AsyncIterator[bytes]:
    """Yield a `BatchResponse` in chunks. It can be hundreds of megabytes, so one copy would block the event loop."""
    yield b'{"model":%s,"predictions":[' % encode_json(model)
    for start_index in range(0, len(serialized_predictions), PREDICTIONS_PER_CHUNK):
        separator = b"," if start_index > 0 else b""
        yield separator + b",".join(serialized_predictions[start_index : start_index + PREDICTIONS_PER_CHUNK])
        await asyncio.sleep(0)
    yield b"]}"


@bulk_router.post(
    "/feedback",
    operation_id="send_feedback",
    summary="Send finished cases as feedback",
    response_model=FeedbackResponse,
)
@require_access("predict")
async def send_feedback(body: FeedbackRequest, request: Request) -> Response:
    """Measure the model's accuracy on finished cases. Only metrics are stored, and duplicate cases are counted once."""
    service = await get_service(request)
    model = await service.resolve_model(body.model, request)
    predictor = model.predictor
    encoded_cases = await _encode_cases(
        service,
        body.cases,
        FinishedCase,
        lambda case: predictor.encode_request(
            Prefix.model_construct(events=case.events, case_id=case.case_id), scoring.SCORING_OPTIONS
        ),
    )
    scorable_cases = [case for case in encoded_cases if len(case.cases.tokens) > 1]
    metrics_by_digest = await feedback.score_cases(service.batcher, predictor.engine, scorable_cases)
    new_case_count = await asyncio.to_thread(
        feedback.save_case_metrics, service.database, model.bundle, metrics_by_digest
    )
    live_metrics = await asyncio.to_thread(feedback.load_live_metrics, service.database, model.bundle)
    response = FeedbackResponse(
        model=model.version,
        scored=new_case_count,
        duplicates=len(scorable_cases) - new_case_count,
        too_short=len(encoded_cases) - len(scorable_cases),
        live=live_metrics,
    )
    return Response(response.model_dump_json(), media_type="application/json")


async def _encode_cases(
    service: ServiceState, raw_cases: list[RawJson], case_type: type[Case], encode_case: Callable[[Case], PrefixBatch]
) -> list[PrefixBatch]:
    """Parse and encode all `raw_cases` before any is predicted. An error names the index of the first invalid case."""

    def encode_case_at(index: int) -> PrefixBatch:
        try:
            return encode_case(parse_json(case_type, bytes(raw_cases[index]), "cases", index))
        except InputError as error:
            raise InputError(f"cases[{index}].{error}") from None

    return await service.batcher.submit_bulk(
        lambda indices: list(map(encode_case_at, indices)), range(len(raw_cases)), len(raw_cases)
    )
