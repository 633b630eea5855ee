"""Conformance checks of a net against a log, and audits of nets against a model's variants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foretrace.api.location import PathLike
from foretrace.bundle.manifest import Bundle
from foretrace.conformance import jobs, log_conformance
from foretrace.conformance.pm4py_adapter import from_pm4py
from foretrace.conformance.ranking import argsort_by_rank
from foretrace.conformance.results import Audit, AuditMethod, Conformance
from foretrace.conformance.variants import SamplerName
from foretrace.core.errors import InputError, prefix_error_location, require_extra
from foretrace.eventlog.options import LogOptions
from foretrace.eventlog.reader import LogSource
from foretrace.petri.net import PetriNet
from foretrace.petri.options import NetOptions
from foretrace.petri.reader import read_net, read_net_file
from foretrace.reports.jobs import render_audit_report
from foretrace.runtime.worker import SubprocessWorker

NetSource = PathLike | bytes | tuple[Any, ...] | PetriNet  # tuple: pm4py's (net, initial marking, final marking)


def load_net(source: NetSource, options: NetOptions) -> PetriNet:
    if isinstance(source, PetriNet):
        return source
    if isinstance(source, tuple):
        return from_pm4py(*source, options=options)
    if isinstance(source, bytes):
        return read_net(source, options)
    return read_net_file(Path(source), options)


def conform(
    net: NetSource,
    log: LogSource,
    *,
    reading: LogOptions | None = None,
    silent_labels: Sequence[str] = (),
    pool: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Conformance:
    """Return the cases of `log` that `net` rejects, with their deviations.

    `labels` maps transition labels of the net to activities of the log.
    """
    petri_net = load_net(net, NetOptions(tuple(silent_labels), pool, labels or {}))
    return log_conformance.check_conformance(petri_net, log, reading or LogOptions())


@dataclass(frozen=True)
class AuditRanking:
    audited_nets: list[tuple[Audit, PetriNet]]  # in rank order, best first
    errors: dict[str, InputError]  # by net name; an invalid net does not prevent auditing the others

    @property
    def audits(self) -> list[Audit]:
        return [audit for audit, _ in self.audited_nets]


class Auditor:
    """Runs audits and renders their reports in a worker subprocess."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self.worker = bundle, SubprocessWorker()

    def rank_nets(
        self, nets: dict[str, PetriNet], method: AuditMethod, sampler: SamplerName | None, discover: bool
    ) -> AuditRanking:
        if discover or method == "token":
            require_extra("pm4py", "pm4py")
        variant_files, ranking = self._bundle.variant_files, AuditRanking([], {})
        for name, net in (nets | (self.worker.run_job(jobs.run_discovery, variant_files) if discover else {})).items():
            try:
                with prefix_error_location(name):
                    scores = self.worker.run_job(jobs.run_audit, net, NetOptions(), variant_files, method, sampler)
                ranking.audited_nets.append((Audit.from_scores(scores, self._bundle.model_version, name), net))
            except InputError as error:
                ranking.errors[name] = error
        return AuditRanking([ranking.audited_nets[index] for index in argsort_by_rank(ranking.audits)], ranking.errors)

    def render_report(self, ranking: AuditRanking) -> str:
        return self.worker.run_job(render_audit_report, [(audit, net, ()) for audit, net in ranking.audited_nets])
