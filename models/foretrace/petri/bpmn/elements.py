"""The object model of a BPMN file: processes, flow nodes and sequence flows, independent of the tool's dialect."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from foretrace.core.errors import InputError
from foretrace.core.xml_parsing import Element, get_local_name
from foretrace.eventlog import value_parsing

SUBPROCESS_TAGS = ("subProcess", "transaction", "adHocSubProcess")


def parse_reference(text: str | None) -> str:
    """Return the id in `text`, without any namespace prefix."""
    return (text or "").strip().rpartition(":")[2]


def read_boolean_attribute(element: Element, name: str, default: bool) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}.get(element.get(name, "").strip().lower(), default)


def is_flow_node(element: Element) -> bool:
    tag = get_local_name(element).lower()
    return tag.endswith(("task", "gateway", "event", "subprocess", "callactivity", "transaction"))


@dataclass(frozen=True)
class EventTrigger:
    """An event definition."""

    kind: str  # such as message, timer, error, terminate or link
    key: str  # must be equal in the catching and the throwing event; "" matches every trigger of the same kind
    can_repeat: bool


@dataclass(eq=False)
class FlowNode:
    """An activity, gateway or event."""

    element: Element
    triggers: list[EventTrigger]
    incoming: list["SequenceFlow"] = field(default_factory=list)
    outgoing: list["SequenceFlow"] = field(default_factory=list)

    @cached_property
    def id(self) -> str:
        return parse_reference(self.element.get("id"))

    @cached_property
    def kind(self) -> str:
        return get_local_name(self.element)

    @cached_property
    def name(self) -> str:
        return value_parsing.normalize_label(self.element.get("name", ""))

    @property
    def is_activity(self) -> bool:
        return not self.kind.endswith(("Gateway", "Event"))

    @property
    def is_event_subprocess(self) -> bool:
        return read_boolean_attribute(self.element, "triggeredByEvent", False)

    def read_quantity(self, attribute: str) -> int:
        """Return the token count in `startQuantity` or `completionQuantity`, clamped to 1..1000. The default is 1."""
        text = self.element.get(attribute, "").strip()
        return min(max(1, int(text)), 1000) if text.isdecimal() and len(text) < 10 else 1

    def find_trigger(self, *kinds: str) -> EventTrigger | None:
        return next((trigger for trigger in self.triggers if trigger.kind in kinds), None)

    def __str__(self) -> str:
        """Describe the node for messages. Many gateways and events are unnamed, and use the nearest named node."""
        if self.name:
            return f"{self.kind} '{self.name}'"
        for preposition, neighbours in (
            ("after", self._iterate_breadth_first(is_forward=False)),
            ("before", self._iterate_breadth_first(is_forward=True)),
        ):
            if named_node := next((node for node in neighbours if node.name), None):
                return f"{self.kind} {preposition} '{named_node.name}'"
        return f"{self.kind} '{self.id}'"

    def _iterate_breadth_first(self, is_forward: bool) -> Iterator["FlowNode"]:
        queue = [self]
        for node in queue:
            yield node
            neighbours = (
                [flow.target for flow in node.outgoing] if is_forward else [flow.source for flow in node.incoming]
            )
            queue += [neighbour for neighbour in neighbours if neighbour not in queue]

    def build_error(self, reason: str) -> InputError:
        """Return an error with the node's line and description. `reason` is a predicate, such as "is not supported"."""
        return InputError(f"line {self.element.sourceline}: the {self} {reason}.")


@dataclass(eq=False)
class SequenceFlow:
    id: str
    source: FlowNode
    target: FlowNode
    is_conditional: bool = False
    is_default: bool = False


@dataclass(frozen=True)
class BpmnPool:
    name: str
    nodes: list[FlowNode]


class BpmnDefinitions:
    """The root element of a BPMN file. Each scope (a process or subprocess element) is parsed on first use."""

    def __init__(self, root: Element) -> None:
        self.root, self.notes = root, list[str]()
        self._root_elements_by_id = {parse_reference(child.get("id")): child for child in root}
        self._nodes_by_scope: dict[Element, list[FlowNode]] = {}
        self.processes = {parse_reference(process.get("id")): process for process in root.findall("{*}process")}

    def get_nodes(self, scope: Element) -> list[FlowNode]:
        """Return the flow nodes directly in `scope`, connected by their sequence flows."""
        if scope not in self._nodes_by_scope:
            nodes = [FlowNode(child, self._read_triggers(child)) for child in scope if is_flow_node(child)]
            self._nodes_by_scope[scope] = nodes
            self._connect_nodes(scope, {node.id: node for node in nodes})
        return self._nodes_by_scope[scope]

    def find_inner_scope(self, node: FlowNode) -> Element | None:
        """Return the scope that a subprocess or call activity runs, or None if the file defines no activity in it."""
        scope: Element | None = node.element if node.kind in SUBPROCESS_TAGS else None
        if node.kind == "callActivity":
            called_references = [
                node.element.get("calledElement"),
                *node.element.xpath(".//*[local-name()='calledElement']/@processId"),
            ]
            scope = next(
                (
                    self.processes[process_id]
                    for process_id in map(parse_reference, called_references)
                    if process_id in self.processes
                ),
                None,
            )
        return scope if scope is not None and (node.is_event_subprocess or self._has_activity(scope)) else None

    def list_pools(self) -> list[BpmnPool]:
        """Return the processes that no other process calls. A process with no activity is external, and is omitted."""
        participant_names = {
            parse_reference(participant.get("processRef")): participant.get("name")
            for participant in self.root.iterfind("{*}collaboration/{*}participant")
        }
        call_activities = (FlowNode(element, []) for element in self.root.iter("{*}callActivity"))
        called_processes = [
            scope
            for caller in call_activities
            if (scope := self.find_inner_scope(caller)) is not None and scope not in caller.element.iterancestors()
        ]
        return [
            BpmnPool(
                value_parsing.normalize_label(participant_names.get(process_id) or process.get("name") or process_id),
                self.get_nodes(process),
            )
            for process_id, process in self.processes.items()
            if self._has_activity(process) and process not in called_processes
        ]

    def list_message_flows(self) -> list[tuple[str, str, str]]:
        """Return (flow id, source id, target id) for each message flow."""
        flows = self.root.iterfind("{*}collaboration/{*}messageFlow")
        return [
            (
                parse_reference(flow.get("id")),
                parse_reference(flow.get("sourceRef")),
                parse_reference(flow.get("targetRef")),
            )
            for flow in flows
        ]

    def _has_activity(self, scope: Element) -> bool:
        return any(is_flow_node(child) and FlowNode(child, []).is_activity for child in scope)

    def _read_triggers(self, element: Element) -> list[EventTrigger]:
        referenced_definitions = [
            self._root_elements_by_id.get(parse_reference(reference.text))
            for reference in element.findall("{*}eventDefinitionRef")
        ]
        triggers = []
        for definition in [*element, *(target for target in referenced_definitions if target is not None)]:
            if (kind := get_local_name(definition).removesuffix("EventDefinition")) != get_local_name(definition):
                key = parse_reference(definition.get(f"{kind}Ref"))
                if kind == "link":
                    key = value_parsing.normalize_label(definition.get("name") or element.get("name") or "")
                # A timer with neither a date nor a duration may be a cycle.
                fires_once = any(definition.findtext(f"{{*}}{tag}", "").strip() for tag in ("timeDate", "timeDuration"))
                triggers.append(EventTrigger(kind, key, can_repeat=not fires_once))
        return triggers

    def _connect_nodes(self, scope: Element, nodes: dict[str, FlowNode]) -> None:
        """Attach the sequence flows of `scope` to `nodes`. Each pair of link events becomes a flow with an empty id."""
        flows = []
        for flow_element in scope.findall("{*}sequenceFlow"):
            flow_id = parse_reference(flow_element.get("id"))
            source, target = (nodes.get(parse_reference(flow_element.get(name))) for name in ("sourceRef", "targetRef"))
            if source and target:
                is_conditional = flow_element.find("{*}conditionExpression") is not None
                is_default = parse_reference(source.element.get("default")) == flow_id != ""
                flows.append(SequenceFlow(flow_id, source, target, is_conditional, is_default))
            elif source or target:
                problem = f"from the {source} has no target" if source else f"into the {target} has no source"
                self.notes.append(f"A sequence flow {problem}, and is ignored.")
        link_events = [(node, link.key) for node in nodes.values() if (link := node.find_trigger("link"))]
        catch_events = {link_name: node for node, link_name in link_events if node.kind == "intermediateCatchEvent"}
        for node, link_name in link_events:
            if node.kind == "intermediateThrowEvent":
                if link_name not in catch_events:
                    raise node.build_error("throws a link, but no catching link event has the same name")
                flows.append(SequenceFlow("", node, catch_events[link_name]))
        for flow in flows:
            flow.source.outgoing.append(flow)
            flow.target.incoming.append(flow)
