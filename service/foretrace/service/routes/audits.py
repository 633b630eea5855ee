"""Routes for generalization audits, conformance checks and stored audits."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from foretrace.bundle.store import NAME_PATTERN
from foretrace.conformance import jobs
from foretrace.conformance.results import Audit, AuditMethod, AuditSummary, Conformance
from foretrace.conformance.variants import SamplerName
from foretrace.core.errors import prefix_error_location
from foretrace.reports import jobs as reports
from foretrace.service import audits
from foretrace.service.http.authorization import AuthorizedRoute, require_access
from foretrace.service.http.http_protocol import cancel_on_disconnect
from foretrace.service.routes.pages import build_report_response
from foretrace.service.routes.uploads import LogUpload, NetUpload
from foretrace.service.state import CurrentService

router = APIRouter(tags=["Audits"], route_class=AuthorizedRoute)


class AuditListResponse(BaseModel):
    audits: list[AuditSummary]
    total: int
    next_offset: int | None


@router.post("/generalization", operation_id="generalization", summary="Audit a process model")
@require_access("audit")
async def audit_generalization(
    service: CurrentService,
    request: Request,
    net: NetUpload,
    model: Annotated[
        str | None, Form(description="`name` or `name@version`. Optional if only one model is loaded.")
    ] = None,
    method: Annotated[
        AuditMethod,
        Form(description="`exact` uses alignments. `token` is the AVATAR paper's token replay score (needs pm4py)."),
    ] = "exact",
    sampler: Annotated[
        SamplerName | None, Form(description="The sampler whose stored unseen variants are used.")
    ] = None,
) -> Audit:
    """Measure how well a Petri net or BPMN diagram covers observed and unseen variants, and locate its errors.

    The audit is stored.
    """
    loaded_model = await service.resolve_model(model, request)
    variant_files = loaded_model.bundle.variant_files
    with prefix_error_location("net"):
        async with cancel_on_disconnect(request):
            scores = await service.worker_pool.run_job(
                jobs.run_audit, net.data, net.options, variant_files, method, sampler
            )
    audit = Audit.from_scores(scores, loaded_model.version, net.name)
    await asyncio.to_thread(audits.save_audit, service.database, audit, net.data, net.options.silent_labels)
    return audit


@router.post(
    "/conformance",
    operation_id="conformance",
    summary="Check an event log against a process model",
    response_model=Conformance,
    responses={200: {"content": {"text/html": {}}}},
)
@require_access("audit")
async def check_conformance(
    service: CurrentService,
    request: Request,
    net: NetUpload,
    log: LogUpload,
    format: Annotated[Literal["json", "html"], Form(description="`html` returns a report page.")] = "json",
) -> Response:
    """Find the cases of `log` that do not fit `net`, and their deviations. Needs no model and stores nothing."""
    job_arguments = (net.data, net.options, log.files, log.options)
    async with cancel_on_disconnect(request):
        if format == "html":
            return build_report_response(
                await service.worker_pool.run_job(
                    reports.check_and_report_conformance, *job_arguments, net.name, log.name
                )
            )
        return Response(
            await service.worker_pool.run_job(jobs.run_conformance_check, *job_arguments), media_type="application/json"
        )


@router.get("/audits", operation_id="list_audits", summary="List audits")
@require_access("audit")
def list_audits(
    service: CurrentService,
    model: Annotated[str | None, Query(pattern=f"^{NAME_PATTERN}$")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> AuditListResponse:
    """List the stored audits, newest first."""
    summaries, total_count = audits.list_audits(service.database, model, limit, offset)
    return AuditListResponse(
        audits=summaries, total=total_count, next_offset=offset + limit if offset + limit < total_count else None
    )


@router.get("/audits/{id}", operation_id="get_audit", summary="Get an audit")
@require_access("audit")
def get_audit(service: CurrentService, id: str) -> Audit:
    """Return a stored audit, in the format of POST /generalization."""
    return audits.load_audit(service.database, id)[0]


@router.delete("/audits/{id}", operation_id="delete_audit", summary="Delete an audit", status_code=204)
@require_access("admin")
def delete_audit(service: CurrentService, id: str) -> None:
    """Delete a stored audit and its net."""
    audits.delete_audit(service.database, id)


@router.get(
    "/audits/{id}/report", operation_id="audit_report", summary="Get an audit report", response_class=HTMLResponse
)
@require_access("audit")
async def get_audit_report(
    service: CurrentService,
    request: Request,
    id: str,
    compare: Annotated[
        list[str] | None, Query(description="Ids of other audits to compare with this one.", max_length=8)
    ] = None,
) -> HTMLResponse:
    """Return the audit as a self-contained HTML page."""
    stored_audits = [
        await asyncio.to_thread(audits.load_audit, service.database, audit_id) for audit_id in [id, *(compare or ())]
    ]
    async with cancel_on_disconnect(request):
        return build_report_response(await service.worker_pool.run_job(reports.render_audit_report, stored_audits))
