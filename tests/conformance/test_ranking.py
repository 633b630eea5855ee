import pytest

from foretrace.bundle.manifest import ModelVersion
from foretrace.conformance.audit import audit_net
from foretrace.conformance.ranking import argsort_by_rank, compute_ranks
from foretrace.conformance.results import Audit
from foretrace.core.errors import InputError
from foretrace.demo import simulation
from foretrace.petri.reader import read_net
from foretrace.reports import audit_formatting


def build_audit(variant_model, **options):
    scores = audit_net(read_net(simulation.build_pnml("good")), variant_model, **options)
    return Audit.from_scores(scores, ModelVersion(name="claims", version="1"), "good")


def test_bounded_audit_has_no_rank_and_is_formatted_as_range(variant_model):
    audits = [build_audit(variant_model, work_units=work_units) for work_units in (400, 10**7)]
    assert (compute_ranks(audits), argsort_by_rank(audits)) == ([None, 1], [1, 0])
    assert " to " in audit_formatting.format_score(audits[0], "generalization")


def test_compute_ranks_rejects_different_samplers(variant_model):
    audits = [build_audit(variant_model), build_audit(variant_model, sampler="mh")]
    with pytest.raises(InputError, match="different samplers"):
        compute_ranks(audits)
