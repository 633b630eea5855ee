"""Projection of alignments onto diagram elements: deviation counts per element, and the elements that no case uses."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foretrace.conformance.results import DeviationTotal, ElementAnnotations, ElementFinding
from foretrace.petri.firing_sequences import FiredTransitions, FiringSequenceFinder, TooManyMarkingsError
from foretrace.petri.net import PetriNet

START_ELEMENT_ID = ""  # represents the position before the first step


class AlignmentMove(NamedTuple):
    """The field names equal those of `Deviation`."""

    position: int  # the number of steps of the variant before this move
    activity: str
    kind: str  # "replayed" (synchronous move), "not_allowed" (log move) or "missing" (model move)


class AlignedVariant(NamedTuple):
    moves: Sequence[AlignmentMove]
    case_count: int
    deviations: Sequence[AlignmentMove]  # the subset of `moves` that is reported as deviations


def count_deviations(variants: Iterable[AlignedVariant]) -> list[DeviationTotal]:
    """Count the cases that have each (kind, activity) deviation at least once, in descending order of count."""
    case_counts: Counter[tuple[str, str]] = Counter()
    for variant in variants:
        case_counts.update(
            dict.fromkeys(((move.kind, move.activity) for move in variant.deviations), variant.case_count)
        )
    sorted_counts = sorted(case_counts.items(), key=lambda item: (-item[1], item[0]))
    return [
        DeviationTotal.model_validate({"kind": kind, "activity": activity, "cases": case_count})
        for (kind, activity), case_count in sorted_counts
    ]


def annotate_elements(net: PetriNet, variants: Iterable[AlignedVariant]) -> ElementAnnotations | None:
    """Attribute each model move to its element, and each log move to the element of the preceding step.

    Returns None if the firing sequence search exceeds its limit and the labels do not identify the transitions.
    """
    finder, used_transitions, element_names = FiringSequenceFinder(net), set[int](), {START_ELEMENT_ID: ""}
    # Case counts by element id: with a model move, with a log move, and with a log move of each activity.
    model_move_counts, log_move_counts, activity_counts = (
        Counter[str](),
        Counter[str](),
        defaultdict[str, Counter[str]](Counter),
    )
    for variant in variants:
        model_steps = [move for move in variant.moves if move.kind != "not_allowed"]
        model_trace = [move.activity for move in model_steps]
        try:
            fired_by_step: list[FiredTransitions] | None = finder.find_fired_transitions(model_trace)
        except TooManyMarkingsError:
            fired_by_step = finder.infer_transitions_from_labels(model_trace)
        if fired_by_step is None:
            return None
        if not all(fired.visible for fired in fired_by_step[:-1]):  # an inexact alignment that the net cannot replay
            continue
        used_transitions |= _find_used_transitions(model_steps, fired_by_step)
        current_id, step_index, skipped_ids, log_moves = START_ELEMENT_ID, 0, set(), set()
        for move in variant.moves:
            if move.kind != "not_allowed":
                current_id = net.transitions[min(fired_by_step[step_index].visible)].element_ids[0]
                step_index += 1
                element_names[current_id] = move.activity
            if move in variant.deviations:
                if move.kind == "missing":
                    skipped_ids.add(current_id)
                elif move.kind == "not_allowed":
                    log_moves.add((current_id, move.activity))
        model_move_counts.update(dict.fromkeys(skipped_ids, variant.case_count))
        log_move_counts.update(dict.fromkeys((element_id for element_id, _ in log_moves), variant.case_count))
        for element_id, activity in sorted(log_moves):
            activity_counts[element_id][activity] += variant.case_count
    findings = [
        ElementFinding(
            id=element_id,
            name=element_names[element_id],
            skipped_cases=model_move_counts[element_id],
            leaving_cases=log_move_counts[element_id],
            then=dict(activity_counts[element_id].most_common()),
        )
        for element_id in sorted(
            model_move_counts + log_move_counts, key=lambda key: (-model_move_counts[key] - log_move_counts[key], key)
        )
    ]
    used_ids = {element_id for index in used_transitions for element_id in net.transitions[index].element_ids}
    all_ids = {element_id for transition in net.transitions for element_id in transition.element_ids}
    return ElementAnnotations(elements=findings, unused=sorted(all_ids - used_ids))


def _find_used_transitions(model_steps: Sequence[AlignmentMove], fired_by_step: Sequence[FiredTransitions]) -> set[int]:
    """Return the transitions of replayed steps, and the silent transitions between them.

    Model moves and the silent transitions next to them are excluded: the alignment inserted that path, and no case
    executed it.
    """
    is_replayed = [True, *(move.kind == "replayed" for move in model_steps), True]
    used_transitions = set[int]()
    for step_index, fired in enumerate(fired_by_step):
        if is_replayed[step_index + 1]:
            used_transitions |= fired.visible | (fired.silent if is_replayed[step_index] else set())
    return used_transitions
