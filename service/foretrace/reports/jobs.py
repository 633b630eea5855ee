"""Report rendering. The service runs it in a `SubprocessWorker`, so it never imports the plotting libraries."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from foretrace.bundle.manifest import Manifest, ModelVersion
from foretrace.bundle.metrics import PredictorMetrics
from foretrace.conformance.ranking import argsort_by_rank
from foretrace.conformance.results import Audit, Conformance
from foretrace.core.errors import InputError, prefix_error_location
from foretrace.eventlog.options import LogOptions
from foretrace.petri.net import PetriNet
from foretrace.petri.options import NetOptions
from foretrace.reports import audit_formatting, metric_formatting

if TYPE_CHECKING:
    from foretrace.reports.svg_renderer import RenderedDiagram

MAX_REPORTED_CASES = 500


def render_model_report(
    model: ModelVersion,
    manifest: Manifest,
    evaluated: tuple[str, PredictorMetrics] | None = None,
    drifted_metrics: Sequence[str] = (),
) -> str:
    """Render the model report with the training metrics, or with `evaluated`, a `(log name, metrics)` pair.

    `drifted_metrics` names the live metrics that have become worse since training.
    """
    from foretrace.reports import plots

    log_name, metrics = evaluated or (None, manifest.predictor and manifest.predictor.metrics)
    return _render_template(
        "model.html",
        model=model,
        manifest=manifest,
        log_name=log_name,
        metrics=metrics,
        drifted_metrics=drifted_metrics,
        plots=plots,
        formatting=metric_formatting,
    )


def render_audit_report(audited_nets: Sequence[tuple[Audit, PetriNet | bytes, Sequence[str]]]) -> str:
    """Render the report for `(audit, net or its file contents, silent labels)` entries, in rank order."""
    ranked_nets = [audited_nets[index] for index in argsort_by_rank([audit for audit, _, _ in audited_nets])]
    audits, diagrams = [audit for audit, _, _ in ranked_nets], [_render_audited_net(*entry) for entry in ranked_nets]
    return _render_template("audit.html", audits=audits, diagrams=diagrams, formatting=audit_formatting)


def _render_audited_net(audit: Audit, net: PetriNet | bytes, silent_labels: Sequence[str]) -> "RenderedDiagram | None":
    """Return None for a stored net file that the current reader rejects."""
    from foretrace.conformance.jobs import as_net
    from foretrace.reports.svg_renderer import render_diagram

    try:
        return render_diagram(as_net(net, NetOptions(tuple(silent_labels), audit.net.pool)).diagram, audit.marks)
    except InputError:
        return None


def render_conformance_report(result: Conformance, net: PetriNet, net_name: str, log_name: str) -> str:
    from foretrace.reports.svg_renderer import render_diagram

    return _render_template(
        "conformance.html",
        result=result,
        diagram=render_diagram(net.diagram, result.marks),
        max_reported_cases=MAX_REPORTED_CASES,
        formatting=audit_formatting,
        net_name=net_name,
        log_name=log_name,
    )


def check_and_report_conformance(
    net: bytes, net_options: NetOptions, log: Mapping[str, bytes], log_options: LogOptions, net_name: str, log_name: str
) -> str:
    from foretrace.conformance.jobs import as_net
    from foretrace.conformance.log_conformance import check_conformance

    with prefix_error_location("net"):
        petri_net = as_net(net, net_options)
    return render_conformance_report(check_conformance(petri_net, log, log_options), petri_net, net_name, log_name)


def _render_template(template_name: str, **variables: object) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader("foretrace.reports"), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template_name).render(**variables)
