"""Routes for model details, variants, training reports and version pinning."""

import asyncio
import contextlib
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from foretrace.bundle.manifest import LogSummary, ModelVersion
from foretrace.bundle.metrics import PredictorMetrics
from foretrace.conformance.variants import VARIANT_SETS_FILE, SamplerName, VariantSets, compute_mean_holdout_recall
from foretrace.core.aliased_model import AliasedModel
from foretrace.database import pins
from foretrace.database.connection import DATABASE_UNAVAILABLE_ERRORS
from foretrace.reports import jobs as reports
from foretrace.service.http.authorization import AuthorizedRoute, require_access
from foretrace.service.http.http_protocol import cancel_on_disconnect
from foretrace.service.monitoring import feedback
from foretrace.service.monitoring.drift import LiveMetrics
from foretrace.service.registry import LoadedModel
from foretrace.service.routes.pages import build_report_response
from foretrace.service.state import CurrentService, ServiceState

router = APIRouter(tags=["Models"], route_class=AuthorizedRoute)


class ModelSummary(AliasedModel):
    name: str
    version: str
    versions: list[str]
    is_pinned: Annotated[bool, Field(alias="pinned")]
    rejection_reasons: Annotated[dict[str, list[str]], Field(alias="held_back")] = Field(
        description="Newer versions that `train` rejected as significantly worse, with the reasons."
    )
    created_at: datetime
    has_predictor: Annotated[bool, Field(alias="predicts")]
    has_variant_generator: Annotated[bool, Field(alias="audits")]
    execution_provider: str | None = Field(description="Execution provider of the decoder for single requests.")
    providers: dict[str, str] = Field(description="Execution provider of each ONNX graph.")
    min_gpu_batch_size: Annotated[int | None, Field(alias="gpu_from_batch")] = Field(
        description="With `--device auto`, the minimum batch size that runs on the GPU."
    )
    prefix_counts: Annotated[dict[str, int], Field(alias="prefixes")] = Field(
        description="Number of prefixes predicted by each execution provider in this worker process."
    )
    fallback_reason: str | None = Field(description="The reason why `--device auto` does not use CUDA.")


class ModelAttribute(AliasedModel):
    name: str
    kind: str
    values: list[str] | None = Field(description="Known values of a categorical attribute, most frequent first.")


class ModelDetail(ModelSummary):
    activities: list[str]
    attributes: list[ModelAttribute]
    milestones: list[str]
    timezone: str | None
    holidays: str | None
    log: LogSummary | None
    training_metrics: Annotated[PredictorMetrics | None, Field(alias="figures")] = Field(
        description="Accuracy metrics on held-out cases, measured during training."
    )
    live_metrics: Annotated[LiveMetrics | None, Field(alias="live")] = Field(
        description="Accuracy metrics from POST /feedback. Null while the database is unavailable."
    )
    holdout_recall: float | None = Field(description="Recall of the variant generator on held-out variants.")


class ModelListResponse(AliasedModel):
    models: list[ModelSummary]


class VariantEntry(AliasedModel):
    activities: list[str]
    is_observed: Annotated[bool, Field(alias="observed")]
    probability: float


class VariantListResponse(AliasedModel):
    model: ModelVersion
    holdout_recall: float | None
    variants: list[VariantEntry]


class PinRequest(AliasedModel):
    version: str = Field(min_length=1, coerce_numbers_to_str=True)


async def _resolve_path_model(
    service: CurrentService, request: Request, name: Annotated[str, Path(description="`name` or `name@version`.")]
) -> LoadedModel:
    return await service.resolve_model(name, request)


RequestedModel = Annotated[LoadedModel, Depends(_resolve_path_model)]


def _summarize_model(service: ServiceState, model: LoadedModel) -> ModelSummary:
    bundle, state = model.bundle, service.registry.model_states.get(model.bundle.name)
    placement = model.predictor.device_selector.placement if model.loaded_predictor else None
    return ModelSummary(
        name=bundle.name,
        version=bundle.version,
        versions=list(state.etags) if state else [],
        is_pinned=state is not None and state.resolution.pinned_version == bundle.version,
        rejection_reasons=state.resolution.rejection_reasons if state else {},
        created_at=bundle.manifest.created_at,
        has_predictor=bundle.manifest.predictor is not None,
        has_variant_generator=bundle.manifest.variants is not None,
        execution_provider=model.predictor.engine.provider if model.loaded_predictor else None,
        providers=placement.providers if placement else {},
        min_gpu_batch_size=placement.min_gpu_batch_size if placement else None,
        prefix_counts=placement.prefix_counts if placement else {},
        fallback_reason=placement.fallback_reason if placement else None,
    )


def get_live_metrics(service: ServiceState, model: LoadedModel) -> LiveMetrics | None:
    """Return the feedback metrics of `model`, or None if the database is unavailable."""
    with contextlib.suppress(*DATABASE_UNAVAILABLE_ERRORS):
        return feedback.load_live_metrics(service.database, model.bundle)
    return None


@router.get("/models", operation_id="list_models", summary="List models")
@require_access("any key")
async def list_models(service: CurrentService) -> ModelListResponse:
    """List the active version of each model."""
    return ModelListResponse(
        models=[_summarize_model(service, model) for model in service.registry.active_models.values()]
    )


@router.get("/models/{name}", operation_id="get_model", summary="Get model details")
@require_access("any key")
def get_model(service: CurrentService, model: RequestedModel) -> ModelDetail:
    """Return the model's activities and attributes, its training metrics and its live metrics."""
    predictor, variants = model.bundle.manifest.predictor, model.bundle.manifest.variants
    schema, component = predictor.encoding if predictor else None, predictor or variants
    attributes = [
        ModelAttribute(name=name, kind="category", values=known_values)
        for name, known_values in (schema.categories if schema else {}).items()
    ]
    attributes += [
        ModelAttribute(name=name, kind="quantity", values=None) for name in (schema.quantities if schema else ())
    ]
    return ModelDetail(
        **dict(_summarize_model(service, model)),
        activities=schema.activities if schema else variants.activities if variants else [],
        attributes=attributes,
        milestones=schema.milestones if schema else [],
        holidays=schema.holidays if schema else None,
        timezone=schema.timezone if schema else None,
        log=component.log if component else None,
        training_metrics=predictor.metrics if predictor else None,
        live_metrics=get_live_metrics(service, model),
        holdout_recall=variants.holdout_recall if variants else None,
    )


@router.get("/models/{name}/variants", operation_id="list_variants", summary="List the variants of a model")
@require_access("audit")
def list_variants(model: RequestedModel, sampler: SamplerName | None = None) -> VariantListResponse:
    """List the observed and generated variants against which POST /generalization scores a net."""
    variant_sets = VariantSets.model_validate_json(model.bundle.variant_files[VARIANT_SETS_FILE])
    selected_sets = variant_sets.select_sets(sampler)
    variants = [
        VariantEntry(
            activities=list(variant_sets.activity_traces[index]),
            is_observed=index < variant_sets.observed_count,
            probability=variant_sets.probabilities[index],
        )
        for index in variant_sets.list_variant_indices(selected_sets)
    ]
    return VariantListResponse(
        model=model.version, holdout_recall=compute_mean_holdout_recall(selected_sets), variants=variants
    )


@router.get(
    "/models/{name}/report", operation_id="model_report", summary="Get the training report", response_class=HTMLResponse
)
@require_access("any key")
async def get_model_report(service: CurrentService, request: Request, model: RequestedModel) -> HTMLResponse:
    """Return the training report as a self-contained HTML page."""
    live_metrics = await asyncio.to_thread(get_live_metrics, service, model)
    drifted_metrics = (
        [name for name, comparison in live_metrics.metrics.items() if comparison.has_drifted] if live_metrics else []
    )
    async with cancel_on_disconnect(request):
        html = await service.worker_pool.run_job(
            reports.render_model_report, model.version, model.bundle.manifest, drifted_metrics=drifted_metrics
        )
    return build_report_response(html)


def _apply_pin_change(service: ServiceState, name: str) -> ModelSummary:
    """Reload the pins and models in this worker process. Other workers apply the change at their next poll."""
    service.refresh_keys_and_pins()
    service.registry.refresh_models()
    return _summarize_model(service, service.registry.find_model(name) or service.registry.fetch_version(name))


@router.put("/models/{name}/pin", operation_id="pin_version", summary="Pin a version")
@require_access("admin")
def pin_version(service: CurrentService, name: str, body: PinRequest) -> ModelSummary:
    """Serve `version` on all replicas, even if newer versions are published."""
    pins.pin_version(service.database, service.registry.store, name, body.version)
    return _apply_pin_change(service, name)


@router.delete("/models/{name}/pin", operation_id="unpin_version", summary="Remove the version pin")
@require_access("admin")
def unpin_version(service: CurrentService, name: str) -> ModelSummary:
    """Serve the newest version that `train` did not reject."""
    pins.unpin_version(service.database, service.registry.store, name)
    return _apply_pin_change(service, name)


@router.post("/models/{name}/rollback", operation_id="roll_back", summary="Roll back to the previous version")
@require_access("admin")
def roll_back_version(service: CurrentService, name: str) -> ModelSummary:
    """Pin the version that precedes the active version."""
    pins.roll_back_version(service.database, service.registry.store, name)
    return _apply_pin_change(service, name)
