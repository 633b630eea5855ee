"""Extends FastAPI's OpenAPI document with the API key scheme, RFC 9457 error responses and executable examples."""

from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.utils import get_openapi

from foretrace.service.http import error_handlers
from foretrace.service.http.authorization import AuthorizedRoute, require_access
from foretrace.service.registry import LoadedModel
from foretrace.service.schema_names import apply_schema_names
from foretrace.service.state import ServiceState

router = APIRouter(include_in_schema=False, route_class=AuthorizedRoute)


@router.get("/openapi-with-examples.json")
@require_access("any key")
async def get_document_with_examples(request: Request) -> dict[str, Any]:
    return build_document(request.app, has_key=True)


def build_document(app: FastAPI, has_key: bool = False) -> dict[str, Any]:
    """Return the OpenAPI document. Its examples use a loaded model only if `has_key` is true or the service is open."""
    service: ServiceState = app.state.service
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    schemas = document["components"]["schemas"]
    for unused_name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused_name, None)
    problem_schema = error_handlers.ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas |= problem_schema.pop("$defs") | {"Problem": problem_schema}
    document["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "An API key from `foretrace keys create`."}
    }
    error_response = {
        "description": "Error, in the RFC 9457 problem details format.",
        "content": {error_handlers.PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": error_response, "5XX": error_response}
            if service.settings.is_open:
                operation.pop("security", None)

    # If API keys are required, the examples must not reveal model data to an unauthenticated client.
    visible_models = list(service.registry.active_models.values()) if service.settings.is_open or has_key else []
    prediction_model = next((model for model in visible_models if model.loaded_predictor), None)
    events = (
        build_example_events(prediction_model)
        if prediction_model
        else [{"activity": "An activity", "timestamp": "2026-03-02T09:00:00Z"}]
    )
    model_field = {"model": prediction_model.bundle.name} if prediction_model else {}
    examples = {
        "/predict": {**model_field, "top_k": 3, "events": events},
        "/predict/batch": {**model_field, "cases": [{"events": events}, {"events": events[:1]}]},
        "/feedback": {**model_field, "cases": []},
    }
    for path, example in examples.items():
        document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"] = example
    audit_model_name = next((model.bundle.name for model in visible_models if model.bundle.manifest.variants), "")
    for operation_id, model_name in (
        ("generalization", audit_model_name),
        ("conformance", ""),
        ("worklist", model_field.get("model", "")),
    ):
        for name, field in schemas[f"Body_{operation_id}"]["properties"].items():
            if "anyOf" in field:
                _set_form_field_example(field, model_name if name == "model" else "")
    return apply_schema_names(document)


def _set_form_field_example(field: dict[str, Any], example: str) -> None:
    """Prefill an optional form field. Otherwise Swagger UI sends the word "string" or the first enum value."""
    value_schema = field["anyOf"][0]
    if "enum" in value_schema:
        value_schema["enum"] = ["", *value_schema["enum"]]
    field["examples"] = [[] if value_schema.get("type") == "array" else example]


def build_example_events(model: LoadedModel) -> list[dict[str, str]]:
    """Return up to five events from the start of a held-out case, shifted to begin on a Monday at 09:00 UTC."""
    predictor_info, start_time = model.bundle.predictor, datetime(2026, 3, 2, 9, tzinfo=UTC)
    steps = (
        predictor_info.metrics.examples[0].prefix[:5]
        if predictor_info.metrics
        else [(predictor_info.encoding.activities[0], 0.0)]
    )
    return [
        {
            "activity": activity,
            "timestamp": f"{start_time + timedelta(seconds=seconds - steps[0][1]):%Y-%m-%dT%H:%M:%SZ}",
        }
        for activity, seconds in steps
    ]
