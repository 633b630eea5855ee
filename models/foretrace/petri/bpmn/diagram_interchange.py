"""The reader of BPMN Diagram Interchange (BPMN DI), which is the layout section of a BPMN file.

Planes, such as the content of a collapsed subprocess, are stacked vertically.
"""

from dataclasses import replace

from foretrace.core.xml_parsing import Element, get_local_name
from foretrace.eventlog import value_parsing
from foretrace.petri.bpmn.elements import SUBPROCESS_TAGS, BpmnDefinitions, FlowNode, is_flow_node, parse_reference
from foretrace.petri.diagram import BoundingBox, Diagram, DiagramEdge, DiagramShape, ShapeKind, parse_coordinates

PLANE_GAP_PIXELS = 70
SHAPE_KINDS_BY_TAG: dict[str, ShapeKind] = {
    "participant": "pool",
    "lane": "pool",
    "startEvent": "start",
    "endEvent": "end",
    "textAnnotation": "note",
}
GATEWAY_SYMBOLS = {"exclusiveGateway": "✕", "parallelGateway": "+", "inclusiveGateway": "○", "eventBasedGateway": "⬠"}
TRIGGER_SYMBOLS = {
    "message": "✉",
    "timer": "◷",
    "error": "↯",
    "escalation": "⮝",
    "signal": "△",
    "terminate": "●",
    "link": "➔",
    "conditional": "≣",
}


def read_diagram(definitions: BpmnDefinitions) -> Diagram:
    """Return the diagram with the file's layout, or without a layout if at most half of the nodes have a position."""
    root = definitions.root
    elements_by_id = {parse_reference(element.get("id")): element for element in root.iter("{*}*")}
    nodes = {
        node.id: node
        for scope in root.iter("{*}process", *(f"{{*}}{tag}" for tag in SUBPROCESS_TAGS))
        for node in definitions.get_nodes(scope)
    }
    shapes, edges, plane_top = list[DiagramShape](), list[DiagramEdge](), 0.0
    for plane in root.iter("{*}BPMNPlane"):
        element_pairs = [
            (di_element, elements_by_id.get(parse_reference(di_element.get("bpmnElement")))) for di_element in plane
        ]
        boxes = [box for di_element, _ in element_pairs if (box := _read_bounds(di_element, 0))]
        y_offset = plane_top - min((box.y for box in boxes), default=0)
        for di_element, element in element_pairs:
            if element is None:
                continue
            if (box := _read_bounds(di_element, y_offset)) and (shape := _build_shape(element, nodes)):
                label_box = next((_read_bounds(label, y_offset) for label in di_element.iterfind("{*}BPMNLabel")), None)
                shapes.append(replace(shape, box=box, label_box=label_box))
            elif get_local_name(element) in ("sequenceFlow", "messageFlow"):
                waypoints = (
                    parse_coordinates(point.get("x"), point.get("y")) for point in di_element.iterfind("{*}waypoint")
                )
                label_box = next((_read_bounds(label, y_offset) for label in di_element.iterfind("{*}BPMNLabel")), None)
                points = tuple((point[0], point[1] + y_offset) for point in waypoints if point)
                edges.append(
                    replace(_build_edge(element), points=points if len(points) > 1 else (), label_box=label_box)
                )
        plane_top = max((box.y + y_offset + box.height + PLANE_GAP_PIXELS for box in boxes), default=plane_top)
    positioned_ids = {shape.id for shape in shapes}
    if sum(node_id in positioned_ids for node_id in nodes) > len(nodes) / 2:
        return Diagram(tuple(shapes), tuple(edges))

    # Without a layout, dashed edges connect an activity to its boundary events and to its inner start nodes.
    shapes = [shape for node in nodes.values() if (shape := _build_shape(node.element, nodes))]
    edges = [_build_edge(element) for element in root.iter("{*}sequenceFlow", "{*}messageFlow")]
    for node in nodes.values():
        if host_id := parse_reference(node.element.get("attachedToRef")):
            edges.append(DiagramEdge("", host_id, node.id, is_message=True))
        if (inner_scope := definitions.find_inner_scope(node)) is not None:
            start_nodes = [
                inner_node
                for inner_node in definitions.get_nodes(inner_scope)
                if not inner_node.incoming and inner_node.kind != "boundaryEvent"
            ]
            edges += [DiagramEdge("", node.id, start_node.id, is_message=True) for start_node in start_nodes]
    return Diagram(tuple(shapes), tuple(edge for edge in edges if {edge.source, edge.target} <= nodes.keys()))


def _read_bounds(di_element: Element, y_offset: float) -> BoundingBox | None:
    bounds = di_element.find("{*}Bounds")
    numbers = None if bounds is None else parse_coordinates(*(bounds.get(name) for name in BoundingBox._fields))
    return BoundingBox(numbers[0], numbers[1] + y_offset, *numbers[2:]) if numbers and min(numbers[2:]) > 0 else None


def _build_shape(element: Element, nodes: dict[str, FlowNode]) -> DiagramShape | None:
    element_id, tag = parse_reference(element.get("id")), get_local_name(element)
    label = value_parsing.normalize_label(element.get("name") or element.findtext("{*}text") or "")
    if tag in SHAPE_KINDS_BY_TAG and not is_flow_node(element):
        return DiagramShape(element_id, SHAPE_KINDS_BY_TAG[tag], label)
    if element_id not in nodes:
        return None
    if tag.endswith("Gateway"):
        return DiagramShape(element_id, "gateway", label, GATEWAY_SYMBOLS.get(tag, "*"))
    if tag.endswith("Event"):
        return DiagramShape(
            element_id,
            SHAPE_KINDS_BY_TAG.get(tag, "event"),
            label,
            "".join(TRIGGER_SYMBOLS.get(trigger.kind, "") for trigger in nodes[element_id].triggers[:1]),
        )
    return DiagramShape(element_id, "group" if any(map(is_flow_node, element)) else "task", label)


def _build_edge(element: Element) -> DiagramEdge:
    flow_id, source, target = (parse_reference(element.get(name)) for name in ("id", "sourceRef", "targetRef"))
    return DiagramEdge(
        flow_id,
        source,
        target,
        value_parsing.normalize_label(element.get("name", "")),
        get_local_name(element) == "messageFlow",
    )
