"""The worklist route, which ranks the open cases of an uploaded event log by risk."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response

from foretrace.bundle.manifest import ModelVersion
from foretrace.core import limits
from foretrace.eventlog.column_aliases import to_name_tuple
from foretrace.inference.schemas import Rfc3339Time
from foretrace.service.http.authorization import AuthorizedRoute, require_access
from foretrace.service.http.http_protocol import cancel_on_disconnect
from foretrace.service.routes.uploads import FormString, FormStringList, LogUpload
from foretrace.service.state import CurrentService
from foretrace.worklist import jobs
from foretrace.worklist.options import DEFAULT_EXPLAINED_ROW_COUNT, WorklistOptions
from foretrace.worklist.results import WorklistSummary

router = APIRouter(tags=["Predictions"], route_class=AuthorizedRoute)
MEDIA_TYPES = {"json": "application/json", "csv": "text/csv; charset=utf-8"}


@dataclass
class WorklistResponse:
    model: ModelVersion
    summary: WorklistSummary | None
    notes: list[str]
    warnings: list[str]  # the notes that may affect the result
    cases: list[dict[str, Any]]


@router.post(
    "/worklist",
    operation_id="worklist",
    summary="Rank the open cases of an event log",
    response_model=WorklistResponse,
    responses={200: {"content": {"text/csv": {}}}},
)
@require_access("predict")
async def create_worklist(
    service: CurrentService,
    request: Request,
    log: LogUpload,
    model: FormString = None,
    as_of: Annotated[Rfc3339Time | None, Form()] = None,
    open_only: Annotated[bool, Form()] = True,
    due: FormStringList = None,
    due_column: FormString = None,
    due_format: FormString = None,
    until: FormString = None,
    outcomes: FormStringList = None,
    keep: FormStringList = None,
    by: FormString = None,
    explain: Annotated[bool, Form()] = False,
    explain_top: Annotated[int, Form(ge=1)] = DEFAULT_EXPLAINED_ROW_COUNT,
    top_k: Annotated[int, Form(ge=0, le=limits.MAX_TOP_K)] = 0,
    events: Annotated[bool, Form(description="Include each case's events in POST /predict format.")] = False,
    format: Annotated[jobs.OutputFormat, Form()] = "json",
) -> Response:
    """Return the result of `foretrace predict --open-only`. The form fields are its options. Nothing is stored."""
    loaded_model = await service.resolve_model(model, request)
    options = WorklistOptions(
        as_of=as_of,
        open_only=open_only,
        due=to_name_tuple(due),
        due_column=due_column,
        due_format=due_format,
        until=until,
        outcomes=to_name_tuple(outcomes),
        keep=to_name_tuple(keep),
        by=by,
        explain=explain,
        explain_top=explain_top,
        top_k=top_k,
        events=events and format == "json",
    )
    async with cancel_on_disconnect(request):
        content = await service.worker_pool.run_job(
            jobs.render_worklist, loaded_model.bundle, log.files, log.options, options, format
        )
    return Response(content, media_type=MEDIA_TYPES[format])
