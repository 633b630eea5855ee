"""The state that all scopes of one translation write to: the guarded net, and its mappings to the BPMN nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from foretrace.petri.bpmn.elements import BpmnDefinitions, FlowNode
from foretrace.petri.bpmn.guarded_net import GuardedNet, GuardedTransition
from foretrace.petri.net import check_node_count


class GuardedNetBuilder:
    def __init__(self, definitions: BpmnDefinitions) -> None:
        self.definitions, self.net, self.notes = definitions, GuardedNet(), list[str]()
        self.node_by_place: dict[str, FlowNode] = {}  # the node that consumes the place's tokens
        self.node_by_transition: dict[GuardedTransition, FlowNode] = {}
        self.tasks_by_id: dict[str, FlowNode] = {}  # only tasks with a name
        # Both by node id. An outgoing message is (place, message flow id), and an incoming message is its place.
        self.outgoing_messages: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.incoming_messages: dict[str, list[str]] = defaultdict(list)

    def add_transition(
        self,
        node: FlowNode,
        input_places: Iterable[str],
        output_places: Iterable[str],
        element_ids: Iterable[str] = (),
        *,
        label: str | None = None,
        inhibitor_places: Iterable[str] = (),
        reset_places: Iterable[str] = (),
    ) -> GuardedTransition:
        """Add a transition for `node`. A place is repeated once per token in `input_places` and `output_places`."""
        transition = GuardedTransition(
            label,
            Counter(input_places),
            Counter(output_places),
            tuple(filter(None, element_ids)),
            frozenset(inhibitor_places),
            frozenset(reset_places),
        )
        self.net.transitions.append(transition)
        self.node_by_transition[transition] = node
        check_node_count(len(self.net.transitions) // 3)  # `fuse_silent_transitions` later removes most of them
        return transition
