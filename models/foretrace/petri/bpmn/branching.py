"""Split and join semantics: the sets of sequence flows that a node can activate, and the inclusive join's condition."""

import itertools
from collections.abc import Iterator, Mapping

from foretrace.petri.bpmn.elements import FlowNode, SequenceFlow

EXCLUSIVE_GATEWAY_KINDS = ("exclusiveGateway", "eventBasedGateway")
MAX_INCLUSIVE_BRANCHES = 10  # every subset of the branches becomes a transition


def enumerate_splits(node: FlowNode) -> Iterator[list[SequenceFlow]]:
    """Yield each set of outgoing sequence flows that `node` can put tokens on."""
    if node.kind in EXCLUSIVE_GATEWAY_KINDS:
        yield from ([flow] for flow in node.outgoing)
        return
    optional_flows = [
        flow for flow in node.outgoing if node.kind == "inclusiveGateway" or flow.is_conditional or flow.is_default
    ]
    if node.kind == "parallelGateway" or len(node.outgoing) == 1:
        optional_flows = []
    _check_branch_count(node, len(optional_flows))
    mandatory_flows = [flow for flow in node.outgoing if flow not in optional_flows]
    default_flows = [flow for flow in optional_flows if flow.is_default]
    conditional_flows = [flow for flow in optional_flows if not flow.is_default]
    for subset_size in range(len(conditional_flows) + 1):
        for subset in itertools.combinations(conditional_flows, subset_size):
            if activated_flows := mandatory_flows + (list(subset) or default_flows):
                yield activated_flows


def enumerate_inclusive_joins(
    node: FlowNode, input_places: list[str], predecessors: Mapping[str, set[str]]
) -> Iterator[tuple[tuple[str, ...], set[str]]]:
    """Yield each non-empty subset of `input_places`, with the places that must be empty for `node` to consume it.

    The join is enabled if every upstream token that can reach an empty incoming flow can also reach a marked one
    (BPMN 2.0, 13.3.3). `predecessors` maps a place to the places one transition upstream, excluding the join itself.
    """
    _check_branch_count(node, len(input_places))
    upstream_places = {input_place: _find_upstream_places(input_place, predecessors) for input_place in input_places}
    for subset_size in range(1, len(input_places) + 1):
        for marked_places in itertools.combinations(input_places, subset_size):
            inhibitor_places = {
                place
                for input_place in input_places
                if input_place not in marked_places
                for place in upstream_places[input_place]
            }
            yield (
                marked_places,
                inhibitor_places.difference(*(upstream_places[input_place] for input_place in marked_places)),
            )


def _find_upstream_places(start_place: str, predecessors: Mapping[str, set[str]]) -> set[str]:
    queue = [start_place]
    for place in queue:
        queue += predecessors.get(place, set()).difference(queue)
    return set(queue)


def _check_branch_count(node: FlowNode, branch_count: int) -> None:
    if branch_count > MAX_INCLUSIVE_BRANCHES:
        raise node.build_error(f"has more than {MAX_INCLUSIVE_BRANCHES} inclusive branches")
