"""Alignments and their metrics, against exhaustive enumeration and pm4py on small random nets."""

import random
from collections import Counter, defaultdict

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from foretrace.conformance import alignment_metrics, language, pm4py_adapter
from foretrace.conformance.alignment import align_variants
from foretrace.core.errors import InputError
from foretrace.petri.automaton import Automaton
from foretrace.petri.markings import WorkBudget
from foretrace.petri.net import NetBuilder

MAX_VARIANT_LENGTH = 4
VARIANT_LISTS = st.lists(st.text("abcz", min_size=1, max_size=MAX_VARIANT_LENGTH), min_size=1, max_size=5, unique=True)


@st.composite
def generate_net_builders(draw):
    """Generate nets with silent loops, duplicate labels and arc weights. Token counts never increase."""
    rng = random.Random(draw(st.integers(0, 10**9)))
    token_count = rng.randint(1, 3)
    builder = NetBuilder(initial_marking=Counter(rng.choices("01", k=token_count)))
    builder.final_markings = [
        Counter(rng.choices("234", k=rng.randint(1, token_count))) for _ in range(rng.randint(1, 3))
    ]
    for _ in range(rng.randint(4, 11)):
        input_count = rng.choice([1, 1, 1, 2])
        builder.add_transition(
            rng.choice([None, None, *"abc"]),
            rng.choices("01234", k=input_count),
            rng.choices("01234", k=rng.choice([1, input_count])),
        )
    return builder


def enumerate_language(builder, max_length):
    """Return the firable prefixes and the complete traces with up to `max_length` steps. The net must be bounded."""
    queue, visited, complete_traces = [("", Counter(builder.initial_marking))], set(), set()
    for trace, marking in queue:
        if any(marking == Counter(final_marking) for final_marking in builder.final_markings):
            complete_traces.add(trace)
        for label, inputs, outputs, _ in builder.transitions:
            next_marking, next_trace = marking - inputs + outputs, trace + (label or "")
            if (
                inputs <= marking
                and len(next_trace) <= max_length
                and (key := (next_trace, frozenset(next_marking.items()))) not in visited
            ):
                visited.add(key)
                queue.append((next_trace, next_marking))
    return {trace for trace, _ in queue}, complete_traces


def align_and_score(builder, variants, work_units=10**7):
    """Return (automaton, shortest trace, alignments, precision). Discards an example with no complete trace."""
    automaton = Automaton(builder.build_net(), WorkBudget(10**7))
    try:
        shortest_trace, _ = automaton.find_shortest_trace()
    except InputError:
        assert not enumerate_language(builder, 6)[1]
        assume(False)
    automaton.budget.remaining = work_units
    alignments = align_variants(automaton, variants, shortest_trace)
    precision = alignment_metrics.compute_precision(automaton, alignments, list(map(len, variants)))
    return automaton, shortest_trace, alignments, precision


@settings(max_examples=60, suppress_health_check=[HealthCheck.filter_too_much])  # many nets have no complete trace
@given(generate_net_builders(), VARIANT_LISTS)
def test_alignment_cost_precision_and_trace_count_match_brute_force(builder, variants):
    automaton, shortest_trace, alignments, precision = align_and_score(builder, variants)
    model_traces = ["".join(automaton.net.labels[label] for label in alignment.model_trace) for alignment in alignments]
    depth = max(len(variant) + alignment.cost for variant, alignment in zip(variants, alignments, strict=True)) + 1
    assume(depth <= 8)
    firable_prefixes, complete_traces = enumerate_language(builder, max(depth, MAX_VARIANT_LENGTH))
    assert len(shortest_trace) == min(map(len, complete_traces))
    assert language.count_traces(automaton, MAX_VARIANT_LENGTH) == sum(
        len(trace) <= MAX_VARIANT_LENGTH for trace in complete_traces
    )
    for variant, alignment, trace in zip(variants, alignments, model_traces, strict=True):
        assert alignment.is_exact
        assert trace in complete_traces
        min_distance = min(Indel.distance(variant, candidate) for candidate in complete_traces)
        assert alignment.cost == Indel.distance(variant, trace) == min_distance
    visited_prefixes = [trace[:length] for trace in model_traces for length in range(len(trace) + 1)]
    used_labels = defaultdict(set)
    for prefix in filter(None, visited_prefixes):
        used_labels[prefix[:-1]].add(prefix[-1])
    used_count = sum(len(used_labels[prefix]) for prefix in visited_prefixes)
    enabled_count = sum(prefix + label in firable_prefixes for prefix in visited_prefixes for label in "abc")
    assert precision.value == pytest.approx(used_count / enabled_count if enabled_count else 1)


@given(generate_net_builders(), VARIANT_LISTS, st.randoms(use_true_random=False))
def test_alignment_is_invariant_to_ids_order_and_redundant_silent_transitions(builder, variants, rng):
    new_ids = dict(zip("01234", rng.sample("vwxyz", 5), strict=True))

    def rename_places(marking):
        return Counter({new_ids[place]: count for place, count in marking.items()})

    equivalent_builder = NetBuilder(
        initial_marking={"new": 1}, final_markings=[rename_places(marking) for marking in builder.final_markings]
    )
    equivalent_builder.add_transition(None, ["new"], rename_places(builder.initial_marking))
    for label, inputs, outputs, _ in rng.sample(builder.transitions, len(builder.transitions)):
        equivalent_builder.add_transition(label, rename_places(inputs), rename_places(outputs))
    assert align_and_score(builder, variants)[2:] == align_and_score(equivalent_builder, variants)[2:]


@given(generate_net_builders(), VARIANT_LISTS, st.integers(0, 300))
def test_alignment_bounds_contain_exact_values_when_budget_is_exhausted(builder, variants, work_units):
    _, _, exact_alignments, exact_precision = align_and_score(builder, variants)
    _, _, bounded_alignments, bounded_precision = align_and_score(builder, variants, work_units)
    assert bounded_precision.lower - 1e-9 <= exact_precision.value <= bounded_precision.upper + 1e-9
    for exact_alignment, bounded_alignment in zip(exact_alignments, bounded_alignments, strict=True):
        assert bounded_alignment.cost_lower_bound <= exact_alignment.cost <= bounded_alignment.cost
        assert not bounded_alignment.is_exact or bounded_alignment == exact_alignment


@settings(max_examples=40, suppress_health_check=[HealthCheck.filter_too_much])
@given(generate_net_builders(), VARIANT_LISTS)
def test_fitness_matches_pm4py_alignments(builder, variants):
    # pm4py's alignment search may not terminate on weighted arcs. The brute-force test covers those.
    builder.transitions = [
        transition
        for transition in builder.transitions
        if max((*transition.input_arcs.values(), *transition.output_arcs.values())) == 1
    ]
    builder.final_markings = builder.final_markings[:1]
    automaton, shortest_trace, alignments, _ = align_and_score(builder, variants)
    from pm4py.algo.conformance.alignments.petri_net import algorithm

    pm4py_net = pm4py_adapter.to_pm4py(automaton.net)

    def compute_pm4py_cost(trace):  # in pm4py, a visible move costs 10,000 and a silent move costs 1
        result = algorithm.apply_trace(trace, *pm4py_net, variant=algorithm.Variants.VERSION_DIJKSTRA_NO_HEURISTICS)
        return result["cost"] // 10_000

    empty_trace, *traces = pm4py_adapter.to_pm4py_log(["", *variants])
    for trace, alignment in zip(traces, alignments, strict=True):
        expected_fitness = 1 - compute_pm4py_cost(trace) / (len(trace) + compute_pm4py_cost(empty_trace))
        fitness = alignment_metrics.compute_fitness(alignment, len(trace), len(shortest_trace), True)
        assert fitness.value == pytest.approx(expected_fitness)


def test_alignment_is_exact_for_twenty_optional_parallel_branches():
    branches, rng = [f"step {index}" for index in range(20)], random.Random(0)
    builder = NetBuilder(initial_marking={"start": 1}, final_markings=[{"end": 1}])
    builder.add_transition("open", ["start"], branches)
    builder.add_transition("close", [f"{branch} done" for branch in branches], ["end"])
    for branch in branches:
        for label in (branch, None):
            builder.add_transition(label, [branch], [f"{branch} done"])
    variants = [["open", *rng.sample(branches, 12), "close"] for _ in range(20)]
    variants.append(["open", "step 1", "step 1", "close"])
    automaton = Automaton(builder.build_net(), WorkBudget(4_000_000))
    alignments = align_variants(automaton, variants, automaton.find_shortest_trace()[0])
    assert [(alignment.cost, alignment.is_exact) for alignment in alignments] == [(0, True)] * 20 + [(1, True)]
    precision = alignment_metrics.compute_precision(automaton, alignments, list(map(len, variants)))
    assert precision.lower == precision.upper < 0.5
