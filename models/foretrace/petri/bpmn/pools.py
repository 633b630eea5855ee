"""Translation of a collaboration: its pools become one guarded net, connected by message flows and signals."""

import itertools
from collections.abc import Iterator, Sequence

from foretrace.core import limits
from foretrace.petri.bpmn.builder import GuardedNetBuilder
from foretrace.petri.bpmn.elements import BpmnDefinitions, BpmnPool, FlowNode
from foretrace.petri.bpmn.scope import ScopeTranslator
from foretrace.petri.net import check_node_count


def translate_pools(definitions: BpmnDefinitions, pools: Sequence[BpmnPool]) -> GuardedNetBuilder:
    builder = GuardedNetBuilder(definitions)
    _connect_pools(builder, pools)
    root_scopes = [ScopeTranslator(builder, pool.nodes, f"{index}/", None, None) for index, pool in enumerate(pools)]
    for scope in root_scopes:
        scope.translate_nodes()
    if not builder.net.initial_marking:
        first_node = pools[0].nodes[0]
        raise first_node.build_error(
            "is in a diagram in which every pool needs a message or signal to start. Select one pool with --pool"
        )
    return builder


def _connect_pools(builder: GuardedNetBuilder, pools: Sequence[BpmnPool]) -> None:
    """Add a place for each message or signal between two nodes of `pools`. External messages are assumed to arrive."""
    nodes = {node.id: node for pool in pools for node in _iterate_nested_nodes(builder.definitions, pool.nodes, [])}
    message_flows = [flow for flow in builder.definitions.list_message_flows() if flow[1] in nodes and flow[2] in nodes]
    if len(message_flows) < len(builder.definitions.list_message_flows()):
        builder.notes.append("Messages from outside the translated pools are assumed to arrive.")
    start_events = [node for pool in pools for node in pool.nodes if node.kind == "startEvent"]
    signal_events = [
        (node, signal.key) for node in nodes.values() if (signal := node.find_trigger("signal")) and signal.key
    ]
    for (thrower, throw_key), (catcher, catch_key) in itertools.product(signal_events, signal_events):
        if (
            throw_key == catch_key
            and catcher in start_events
            and thrower.kind in ("endEvent", "intermediateThrowEvent")
        ):
            message_flows.append(("", thrower.id, catcher.id))
    for index, (flow_id, source_id, target_id) in enumerate(message_flows):
        builder.node_by_place[place := f"message {index}"] = nodes[target_id]
        builder.outgoing_messages[source_id].append((place, flow_id))
        builder.incoming_messages[target_id].append(place)
        if nodes[target_id] not in start_events:  # discards a message that is never received
            builder.add_transition(nodes[target_id], [place], [])


def _iterate_nested_nodes(
    definitions: BpmnDefinitions, nodes: list[FlowNode], call_stack: list[FlowNode]
) -> Iterator[FlowNode]:
    """Yield `nodes` and, recursively, the nodes of their subprocesses and called processes."""
    for node in nodes:
        yield node
        if (inner_scope := definitions.find_inner_scope(node)) is not None:
            if node in call_stack or len(call_stack) > limits.MAX_NET_NESTING_DEPTH:
                raise node.build_error("calls itself, which is not supported")
            yield from _iterate_nested_nodes(definitions, definitions.get_nodes(inner_scope), [*call_stack, node])
            check_node_count(len(call_stack))
