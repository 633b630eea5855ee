from foretrace.conformance.audit import audit_net
from foretrace.demo import simulation
from foretrace.petri.net import NetBuilder
from foretrace.petri.reader import read_net


def test_audit_of_ground_truth_net_fits_all_observed_and_majority_of_generated_variants(variant_model):
    scores = audit_net(read_net(simulation.build_pnml("good")), variant_model)
    assert scores.exact
    assert scores.observed.fitting_share == 1
    assert scores.unseen.variants
    assert scores.unseen.fitting_share > 0.5


def test_audit_of_incorrect_net_reports_its_errors(variant_model):
    scores = audit_net(read_net(simulation.build_pnml("bad")), variant_model)
    ground_truth_scores = audit_net(read_net(simulation.build_pnml("good")), variant_model)
    assert scores.generalization < ground_truth_scores.generalization - 0.1
    assert scores.net.labels_not_in_log == ["Archive claim"]
    assert "Request documents" in scores.net.activities_not_in_net
    for variant in scores.rejected_variants:
        assert all(
            variant.activities[deviation.position] == deviation.activity
            for deviation in variant.deviations
            if deviation.kind == "not_allowed"
        )
    assert len(scores.rejected_variants) == 10
    assert ["Register claim", "Reject claim", "Close claim"] in [trace.activities for trace in scores.unlikely_traces]


def test_audit_returns_bounds_and_cause_when_budget_is_exhausted(variant_model):
    net = read_net(simulation.build_pnml("good"))
    exact_scores, bounded_scores = audit_net(net, variant_model), audit_net(net, variant_model, work_units=400)
    assert not bounded_scores.exact
    bounds = bounded_scores.bounds
    assert bounds.generalization.lower <= exact_scores.generalization <= bounds.generalization.upper
    assert "markings" in bounds.cause


def test_audit_terminates_with_valid_bounds_on_unbounded_silent_loop(variant_model):
    unbounded_builder = NetBuilder(initial_marking={"start": 1}, final_markings=[{"end": 1}])
    unbounded_builder.add_transition(None, ["start"], ["start", "pending"])
    unbounded_builder.add_transition("Check policy", ["pending"], [])
    unbounded_builder.add_transition("Close claim", ["start"], ["end"])
    scores = audit_net(unbounded_builder.build_net(), variant_model, work_units=300_000)
    assert not scores.exact
    # A bounded net with the same traces.
    equivalent_builder = NetBuilder(initial_marking={"start": 1}, final_markings=[{"end": 1}])
    for label, source, target in (
        ("Check policy", "start", "start"),
        ("Close claim", "start", "end"),
        ("Check policy", "end", "end"),
    ):
        equivalent_builder.add_transition(label, [source], [target])
    exact_scores = audit_net(equivalent_builder.build_net(), variant_model)
    assert exact_scores.exact
    for metric_name in ("fitness", "precision"):
        bounds = getattr(scores.bounds, metric_name)
        assert bounds.lower - 1e-9 <= getattr(exact_scores, metric_name) <= bounds.upper + 1e-9
    assert scores.bounds.fitness.upper < 0.5
