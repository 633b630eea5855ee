"""Diagnostics from alignments: deviations, rejected variants, activity usage, and accepted but improbable traces."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from foretrace.conformance.alignment import LOG_MOVE, Alignment
from foretrace.conformance.element_annotations import AlignedVariant, AlignmentMove
from foretrace.conformance.language import iterate_shortest_traces
from foretrace.conformance.results import ActivityUsage, Deviation, NetSummary, RejectedVariant, UnlikelyTrace
from foretrace.conformance.variants import Trace, VariantModel, VariantSets
from foretrace.petri.automaton import Automaton
from foretrace.petri.labels import suggest_label_map
from foretrace.petri.net import PetriNet

MAX_LISTED_TRACES = 10
MAX_CANDIDATE_TRACES = 300
MAX_UNLIKELY_STEP_PROBABILITY = 1e-3


def decode_moves(variant: Trace, alignment: Alignment, net: PetriNet) -> Iterator[AlignmentMove]:
    """Convert the integer moves of `alignment` to moves with a position, an activity and a kind."""
    position = 0
    for move in alignment.moves:
        if move != LOG_MOVE and move & 1:
            yield AlignmentMove(position, net.labels[move >> 1], "missing")
        else:
            yield AlignmentMove(position, variant[position], "not_allowed" if move == LOG_MOVE else "replayed")
            position += 1


def _normalize_repetitions(moves: Iterable[AlignmentMove]) -> Iterator[AlignmentMove]:
    """Put the replayed moves first in each run of one activity. An optimal alignment may skip any repetition."""
    for _, group in itertools.groupby(moves, lambda move: (move.activity, move.kind == "missing")):
        repeated_moves = list(group)
        kinds = sorted((move.kind for move in repeated_moves), key=lambda kind: kind != "replayed")
        yield from (move._replace(kind=kind) for move, kind in zip(repeated_moves, kinds, strict=True))


def build_aligned_variant(
    variant: Trace, alignment: Alignment, net: PetriNet, case_count: int, is_running: bool = False
) -> AlignedVariant:
    """Decode `alignment`. With `is_running`, missing steps after the last event are not deviations."""
    moves = list(_normalize_repetitions(decode_moves(variant, alignment, net)))
    deviations = [
        move for move in moves if move.kind != "replayed" and not (is_running and move.position == len(variant))
    ]
    return AlignedVariant(moves, case_count, deviations)


def to_deviations(moves: Iterable[AlignmentMove]) -> list[Deviation]:
    return [Deviation.model_validate(move._asdict()) for move in moves]


def summarize_net(net: PetriNet, activities: Collection[str]) -> NetSummary:
    """Return the size of `net`, and the differences between its labels and the log's `activities`."""
    unmatched_labels, unmatched_activities = (
        sorted(set(net.labels) - set(activities)),
        sorted(set(activities) - set(net.labels)),
    )
    return NetSummary(
        places=len(net.places),
        transitions=len(net.transitions),
        silent_transitions=net.silent_transition_count,
        notes=list(net.notes),
        labels_not_in_log=unmatched_labels,
        activities_not_in_net=unmatched_activities,
        suggested_labels=suggest_label_map(unmatched_labels, unmatched_activities),
        pool=net.pool,
    )


def list_rejected_variants(
    variant_sets: VariantSets, alignments: Mapping[int, Alignment], net: PetriNet
) -> list[RejectedVariant]:
    """Return up to MAX_LISTED_TRACES variants proven not to fit, by descending case count and then probability."""
    rejected_indices = [index for index, alignment in alignments.items() if alignment.cost_lower_bound]
    case_counts = dict(enumerate(variant_sets.case_counts or ()))
    rejected_indices.sort(key=lambda index: (-case_counts.get(index, 0), -variant_sets.probabilities[index]))
    return [
        RejectedVariant(
            activities=list(variant_sets.activity_traces[index]),
            observed=index < variant_sets.observed_count,
            cases=case_counts.get(index),
            probability=variant_sets.probabilities[index],
            deviations=to_deviations(
                build_aligned_variant(variant_sets.activity_traces[index], alignments[index], net, 0).deviations
            ),
        )
        for index in rejected_indices[:MAX_LISTED_TRACES]
    ]


def count_activity_usage(
    variant_sets: VariantSets, alignments: Mapping[int, Alignment], net: PetriNet
) -> list[ActivityUsage]:
    """Count, for each activity and move kind, the variants that have such a move."""
    variant_counts = Counter[tuple[str, str]]()
    for index, alignment in alignments.items():
        variant_counts.update(
            {
                (activity, kind)
                for _, activity, kind in decode_moves(variant_sets.activity_traces[index], alignment, net)
            }
        )
    return [
        ActivityUsage(
            activity=name, **{kind: variant_counts[name, kind] for kind in ("replayed", "not_allowed", "missing")}
        )
        for name in sorted({*variant_sets.activities, *net.labels})
    ]


def find_unlikely_traces(model: VariantModel, automaton: Automaton) -> list[UnlikelyTrace]:
    """Return traces that the net accepts and that have a very low probability under the generator.

    Only the shortest trace is returned for each improbable pair of consecutive steps, so the entries show distinct
    modelling errors.
    """
    stored_traces, token_by_activity = (
        set(model.sets.activity_traces),
        {name: token for token, name in enumerate(model.sets.activities, 1)},
    )
    new_traces = (
        trace
        for trace in iterate_shortest_traces(automaton)
        if trace not in stored_traces and all(name in token_by_activity for name in trace)
    )
    candidates = list(itertools.islice(new_traces, MAX_CANDIDATE_TRACES))
    token_traces = [[token_by_activity[name] for name in trace] for trace in candidates]
    traces_by_step_pair: dict[Trace, UnlikelyTrace] = {}
    for trace, probabilities in zip(candidates, model.likelihood.compute_step_probabilities(token_traces), strict=True):
        if probabilities.min() < MAX_UNLIKELY_STEP_PROBABILITY and probabilities.prod() < model.sets.threshold / 10:
            step_index = int(probabilities.argmin())
            unlikely_trace = UnlikelyTrace(
                activities=list(trace), probability=probabilities.prod(), least_likely_step=step_index
            )
            traces_by_step_pair.setdefault(("", *trace, "")[step_index : step_index + 2], unlikely_trace)
    return list(traces_by_step_pair.values())[:MAX_LISTED_TRACES]


def has_common_labels(net: PetriNet, summary: NetSummary) -> bool:
    """Return whether at least one label of `net` is an activity of the log."""
    return len(summary.labels_not_in_log) < len(net.labels)
