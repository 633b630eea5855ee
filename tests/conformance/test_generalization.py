"""The generalization score, on a log with mostly rare variants and on a complete log."""

from dataclasses import replace

from foretrace.conformance.audit import audit_net
from foretrace.demo import simulation
from foretrace.petri.net import NetBuilder
from foretrace.petri.reader import read_net


def build_prefix_tree_net(variants):
    """Return a net that accepts exactly `variants`."""
    builder = NetBuilder(initial_marking={"()": 1}, final_markings=[{"end": 1}])
    for prefix in {variant[:length] for variant in variants for length in range(1, len(variant) + 1)}:
        builder.add_transition(prefix[-1], [str(prefix[:-1])], [str(prefix)])
    for variant in variants:
        builder.add_transition(None, [str(variant)], ["end"])
    return builder.build_net()


def build_flower_net(activities):
    """Return a net that accepts every sequence of `activities`."""
    builder = NetBuilder(initial_marking={"centre": 1}, final_markings=[{"centre": 1}])
    for activity in activities:
        builder.add_transition(activity, ["centre"], ["centre"])
    return builder.build_net()


def test_generalization_penalizes_and_reports_overfitting_and_underfitting(variant_model):
    variant_sets = variant_model.sets
    observed_variants = variant_sets.activity_traces[: variant_sets.observed_count]
    overfitted = audit_net(build_prefix_tree_net(observed_variants), variant_model)
    underfitted = audit_net(build_flower_net(variant_sets.activities), variant_model)
    ground_truth = audit_net(read_net(simulation.build_pnml("good")), variant_model)
    assert ground_truth.generalization > max(underfitted.generalization, overfitted.generalization)
    assert (overfitted.exact, overfitted.by_cases.deviating_cases, overfitted.avatar > 0.8) == (True, 0, True)
    assert "memorises" in overfitted.notes[0]
    assert "nearly everything" in underfitted.notes[0]
    assert "shares no label" in audit_net(build_flower_net(["Other"]), variant_model).notes[0]
    assert not ground_truth.notes
    assert ground_truth.interval.lower < ground_truth.generalization <= ground_truth.interval.upper


def test_generalization_on_complete_log_is_1_only_for_net_of_observed_variants(variant_model):
    traces, observed_count = variant_model.sets.activity_traces, variant_model.sets.observed_count
    complete_model = replace(variant_model, sets=variant_model.sets.replace_fields(case_counts=[5] * observed_count))
    assert audit_net(build_prefix_tree_net(traces[:observed_count]), complete_model).generalization == 1
    assert audit_net(build_prefix_tree_net(traces[: observed_count + 30]), complete_model).generalization < 1
    assert audit_net(build_prefix_tree_net(traces[1:observed_count]), complete_model).generalization < 1
