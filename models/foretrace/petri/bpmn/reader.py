"""The BPMN reader. It translates a file to a net, and reports deadlocks, dead tasks and unbounded places."""

from collections import Counter

from foretrace.core.errors import InputError
from foretrace.core.xml_parsing import Element
from foretrace.eventlog import value_parsing
from foretrace.petri.bpmn.builder import GuardedNetBuilder
from foretrace.petri.bpmn.diagram_interchange import read_diagram
from foretrace.petri.bpmn.elements import BpmnDefinitions, BpmnPool, is_flow_node
from foretrace.petri.bpmn.guarded_net import MAX_TOKENS_PER_PLACE, ReachabilityResult
from foretrace.petri.bpmn.pools import translate_pools
from foretrace.petri.net import NetBuilder, check_node_count

MAX_TRANSLATION_MARKINGS = 150_000  # a few seconds; converting inhibitor and reset arcs requires every marking
MAX_SOUNDNESS_CHECK_MARKINGS = 20_000  # for a net without such arcs, where the search only checks soundness
MAX_LISTED_NAMES = 8


def read_bpmn(root: Element, pool_name: str | None = None) -> NetBuilder:
    """Translate the pool `pool_name` of the BPMN document `root`, or all its pools if `pool_name` is None."""
    check_node_count(sum(map(is_flow_node, root.iter("{*}*"))))
    definitions = BpmnDefinitions(root)
    pools = _select_pools(definitions.list_pools(), pool_name)
    translation = translate_pools(definitions, pools)
    translation.net.fuse_silent_transitions()
    guarded_transitions = [transition for transition in translation.net.transitions if transition.guard_places]
    reachability = translation.net.explore_markings(
        MAX_TRANSLATION_MARKINGS if guarded_transitions else MAX_SOUNDNESS_CHECK_MARKINGS
    )
    if guarded_transitions and reachability is None:
        raise translation.node_by_transition[guarded_transitions[0]].build_error(
            "must wait for or cancel other branches, and the diagram has too many concurrent branches to analyse"
        )
    soundness_notes = _check_soundness(translation, reachability, len(pools) > 1) if reachability else []
    builder = translation.net.to_net_builder(reachability)
    if len(pools) > 1:
        builder.notes.append(
            f"The pools {_format_names([pool.name for pool in pools])} run as one case. Use --pool to select one."
        )
    builder.notes += [*definitions.notes, *soundness_notes, *translation.notes]
    builder.diagram = read_diagram(definitions)
    return builder


def _select_pools(pools: list[BpmnPool], pool_name: str | None) -> list[BpmnPool]:
    if not pools:
        raise InputError("the diagram has no task.")
    if pool_name is None:
        return pools
    matches = [pool for pool in pools if pool.name.casefold() == value_parsing.normalize_label(pool_name).casefold()]
    if not matches:
        raise InputError(
            f"no pool with tasks is named '{pool_name}'. "
            f"Available pools: {_format_names([pool.name for pool in pools])}."
        )
    return matches


def _check_soundness(
    translation: GuardedNetBuilder, reachability: ReachabilityResult, has_multiple_pools: bool
) -> list[str]:
    """Return a note for each soundness violation. Raises `InputError` if no case can terminate."""
    deadlock_locations = [_describe_deadlock(translation, marking) for marking in reachability.deadlocks[:200]]
    if not reachability.can_terminate:
        cause = f"it deadlocks at the {deadlock_locations[0]}" if deadlock_locations else "every path loops forever"
        hint = " If the message flows are only illustrative, select one pool with --pool." if has_multiple_pools else ""
        raise InputError(f"no case can complete: {cause}.{hint}")
    notes = []
    live_ids = {transition.element_ids[0] for transition in reachability.coreachable_transitions if transition.label}
    if dead_tasks := [node.name for node_id, node in translation.tasks_by_id.items() if node_id not in live_ids]:
        notes.append(f"These tasks are on no complete path: {_format_names(dead_tasks)}.")
    # Pools make their choices independently, so mismatched choices deadlock while waiting for a message. With several
    # pools, deadlocks are therefore reported only if some task is dead.
    gateway_locations = [
        location
        for location in dict.fromkeys(deadlock_locations)
        if location.startswith(("parallelGateway", "inclusiveGateway"))
    ]
    if dead_tasks or not has_multiple_pools:
        notes += [f"Some paths deadlock at the {location}." for location in gateway_locations[:MAX_LISTED_NAMES]]
    if reachability.overflowing_places and reachability.guard_markings:
        overflowing_nodes = {
            str(translation.node_by_place[place])
            for place in reachability.overflowing_places
            if place in translation.node_by_place
        }
        location = f" before the {min(overflowing_nodes)}" if overflowing_nodes else ""
        notes.append(
            f"Tokens can accumulate without bound{location}. At most {MAX_TOKENS_PER_PLACE} per place are modelled."
        )
    return notes


def _describe_deadlock(translation: GuardedNetBuilder, marking: Counter[str]) -> str:
    """Describe a node that has a token in the deadlocked `marking`, preferring a gateway."""
    nodes = [translation.node_by_place[place] for place in sorted(marking) if place in translation.node_by_place]
    if not nodes:
        return "end"
    node = min(nodes, key=lambda node: not node.kind.endswith("Gateway"))
    start_quantity = node.read_quantity("startQuantity")
    return f"{node}, whose startQuantity requires {start_quantity} tokens" if start_quantity > 1 else str(node)


def _format_names(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    suffix = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(f"'{name}'" for name in names[:MAX_LISTED_NAMES]) + suffix
