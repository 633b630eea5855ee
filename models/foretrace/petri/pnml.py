"""The PNML reader. It supports the ISO grammar and the dialects of ProM 5 and 6, pm4py, WoPeD, PIPE, Yasper, Tina."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from foretrace.core.errors import InputError
from foretrace.core.xml_parsing import Element, get_local_name
from foretrace.petri.diagram import BoundingBox, Diagram, DiagramEdge, DiagramShape, ShapeKind, parse_coordinates
from foretrace.petri.net import NamedTokenCounts, NetBuilder, check_node_count

SHAPE_SIZES = {"task": 36, "silent": 16, "place": 24, "end": 24}  # pixels; small enough for the spacing in editors
HIGH_LEVEL_TAGS = ("hlinitialMarking", "hlinscription", "namedsort")
ORDINARY_ARC_TYPES = {"", "normal", "regular", "default", "standard"}
READ_ARC_TYPES = {"biflow", "read", "test"}


def read_pnml(root: Element) -> NetBuilder:
    """Read the single net in the PNML document `root`."""
    nets = root.findall("{*}net") or root.findall("{*}module")
    if len(nets) != 1:
        raise InputError(f"the file contains {len(nets)} nets. Save exactly one net per file.")
    net, builder = nets[0], NetBuilder()
    if re.search("symmetric|highlevel|hlpn|colou?red", net.get("type", ""), re.IGNORECASE) or any(
        net.find(f".//{{*}}{tag}") is not None for tag in HIGH_LEVEL_TAGS
    ):
        raise InputError("coloured (high-level) nets are not supported. Unfold the net to a place/transition net.")

    elements_by_tag: dict[str, list[Element]] = defaultdict(list)
    _collect_elements(net, elements_by_tag)
    places = _index_by_id(elements_by_tag["place"], allow_repeats=True)
    transitions = _index_by_id(elements_by_tag["transition"], allow_repeats=False)
    check_node_count(len(places) + len(transitions))
    if not transitions:
        raise InputError("the net has no transitions.")
    input_arcs, output_arcs = _read_arcs(elements_by_tag, places, transitions)
    page_ids = {page.get("id") for page in elements_by_tag["page"] if page.find(".//{*}transition") is not None}
    for node_id, transition in transitions.items():
        if node_id in page_ids:  # WoPeD: the page with this id replaces the transition and uses the same places
            builder.notes.append("Subprocesses are replaced by their content.")
        elif _read_annotation(transition, "type").upper() == "XOR":  # Yasper: any one input to any one output
            check_node_count(len(builder.transitions) + len(input_arcs[node_id]) * len(output_arcs[node_id]))
            for source, target in itertools.product(input_arcs[node_id] or [None], output_arcs[node_id] or [None]):
                builder.add_transition(
                    _read_label(transition), filter(None, [source]), filter(None, [target]), (node_id,)
                )
        else:
            builder.add_transition(_read_label(transition), input_arcs[node_id], output_arcs[node_id], (node_id,))
    _check_extensions(elements_by_tag, builder)
    builder.initial_marking = _read_marking(elements_by_tag["place"], "initialMarking")
    builder.final_markings = _read_final_markings(net, places) or [
        marking for marking in [_read_marking(elements_by_tag["place"], "finalMarking")] if marking
    ]
    infer_markings(builder, {node_id: _read_annotation(place, "name") or node_id for node_id, place in places.items()})
    positions = {node_id: _read_position(node) for node_id, node in (places | transitions).items()}
    # Each page has its own coordinate origin, so the positions on several pages would overlap.
    builder.diagram = build_net_diagram(builder, {} if len(page_ids) > 1 else positions)
    return builder


def _read_position(node: Element) -> tuple[float, ...] | None:
    position = node.find("{*}graphics/{*}position")
    return None if position is None else parse_coordinates(position.get("x"), position.get("y"))


def build_net_diagram(builder: NetBuilder, positions: Mapping[str, tuple[float, ...] | None]) -> Diagram:
    """Return a shape for each place and transition. `positions` has the (x, y) centre of each shape by id.

    The shape of a transition and its arcs all have the transition's first element id.
    """
    shapes, edges = dict[str, DiagramShape](), dict[tuple[str, str], DiagramEdge]()
    final_places = {place for marking in builder.final_markings for place in marking}

    def add_shape(shape_id: str, kind: ShapeKind, label: str, symbol: str) -> None:
        size = SHAPE_SIZES[kind]
        centre = positions.get(shape_id)
        box = BoundingBox(centre[0] - size / 2, centre[1] - size / 2, size, size) if centre else None
        shapes.setdefault(shape_id, DiagramShape(shape_id, kind, label, symbol, box))

    for transition in builder.transitions:
        transition_id = transition.element_ids[0]
        add_shape(transition_id, "task" if transition.label else "silent", transition.label or "", "")
        for arcs, is_input in ((transition.input_arcs, True), (transition.output_arcs, False)):
            for place, weight in arcs.items():
                token_count = builder.initial_marking.get(place, 0)
                token_symbol = {0: "", 1: "●"}.get(token_count, str(token_count))
                add_shape(place, "end" if place in final_places else "place", "", token_symbol)
                endpoints = (place, transition_id) if is_input else (transition_id, place)
                edges[endpoints] = DiagramEdge(transition_id, *endpoints, label=str(weight) if weight > 1 else "")
    return Diagram(tuple(shapes.values()), tuple(edges.values()))


def _collect_elements(parent: Element, elements_by_tag: dict[str, list[Element]]) -> None:
    for child in parent:
        elements_by_tag[get_local_name(child)].append(child)
        if get_local_name(child) in ("page", "net"):
            _collect_elements(child, elements_by_tag)


def _index_by_id(nodes: list[Element], allow_repeats: bool) -> dict[str, Element]:
    """With `allow_repeats`, an id may recur on another page. WoPeD repeats the boundary places of a subprocess."""
    nodes_by_id: dict[str, Element] = {}
    for node in nodes:
        first_node = nodes_by_id.setdefault(node.get("id", ""), node)
        if first_node is not node and (not allow_repeats or first_node.getparent() is node.getparent()):
            raise InputError(f"line {node.sourceline}: the id '{node.get('id', '')}' is used twice.")
    return nodes_by_id


def _read_annotation(node: Element, name: str) -> str:
    """Return the value of the annotation `name`, which tools write as an attribute or in several child elements."""
    annotation = node.find(f"{{*}}{name}")
    if annotation is None:
        return node.get(name, "").strip()
    nested_text = (
        annotation.findtext("{*}text") or annotation.findtext("{*}value") or annotation.findtext("{*}token/{*}value")
    )
    return (nested_text or annotation.get("value") or annotation.text or "").strip()


def _parse_token_count(node: Element, text: str) -> int:
    """Parse a non-negative integer, or PIPE's comma-separated list of colours and counts."""
    fields = [field.strip() for field in text.split(",")]
    counts_by_colour = (
        dict(zip(fields[::2], fields[1::2], strict=False))
        if len(fields) > 1 and not fields[0].isdigit()
        else {"Default": text}
    )
    location = f"{get_local_name(node)} '{node.get('id') or node.get('idref')}'"
    if any(colour != "Default" and count != "0" for colour, count in counts_by_colour.items()):
        raise InputError(f"{location} has coloured tokens ({text}), which are not supported.")
    integer_match = re.fullmatch(r"\+?([0-9]{1,18})(\.0*)?", counts_by_colour.get("Default") or "0")
    if not integer_match:
        raise InputError(f"{location}: the token count '{text}' is not a non-negative integer.")
    return int(integer_match[1])


def _read_label(transition: Element) -> str | None:
    """Return the label of `transition`. None or "" means that it is silent."""
    for extension in transition.findall("{*}toolspecific"):
        if (
            extension.get("activity") == "$invisible$"
            or extension.findtext("{*}property[@key='invisible']", "").strip().lower() == "true"
        ):
            return None
        if extension.get("tool") == "ProM" and extension.get("version", "").startswith(("4", "5")):
            event, lifecycle = (extension.findtext(f"{{*}}logevent/{{*}}{tag}", "").strip() for tag in ("name", "type"))
            event = event.replace("\\n", " ")
            return f"{event}+{lifecycle}" if event and lifecycle in ("start", "schedule") else event
    if "true" in (_read_annotation(transition, "invisible").lower(), _read_annotation(transition, "silent").lower()):
        return None
    return (
        (_read_annotation(transition, "label") or _read_annotation(transition, "name"))
        .replace("\\ncomplete", "+complete")
        .replace("\\n", " ")
    )


def _read_arcs(
    elements_by_tag: dict[str, list[Element]], places: dict[str, Element], transitions: dict[str, Element]
) -> tuple[dict[str, Counter[str]], dict[str, Counter[str]]]:
    """Return the input and output arc weights by transition id and place id. Weights of parallel arcs are summed."""
    references = {
        node.get("id"): node.get("ref", "")
        for node in elements_by_tag["referencePlace"] + elements_by_tag["referenceTransition"]
    }
    input_arcs: dict[str, Counter[str]] = defaultdict(Counter)
    output_arcs: dict[str, Counter[str]] = defaultdict(Counter)

    def resolve_endpoint(arc: Element, attribute: str) -> str:
        node_id, visited = arc.get(attribute, ""), set()
        while node_id in references and node_id not in visited:
            visited.add(node_id)
            node_id = references[node_id]
        if (node_id in places) == (node_id in transitions):
            raise InputError(
                f"arc '{arc.get('id')}' has the {attribute} '{node_id}', "
                "which is not the id of exactly one place or transition."
            )
        return node_id

    for arc in elements_by_tag["arc"]:
        source, target = resolve_endpoint(arc, "source"), resolve_endpoint(arc, "target")
        if (source in places) == (target in places):
            raise InputError(
                f"arc '{arc.get('id')}' connects two places or two transitions: '{source}' and '{target}'."
            )
        extension_types = [
            _read_annotation(extension, name)
            for extension in arc.findall("{*}toolspecific")
            for name in ("type", "arctype")
        ]
        special_types = {
            arc_type.lower()
            for arc_type in (_read_annotation(arc, "type"), _read_annotation(arc, "arctype"), *extension_types)
        } - ORDINARY_ARC_TYPES
        if special_types - READ_ARC_TYPES:
            raise InputError(
                f"arc '{arc.get('id')}' is of type '{min(special_types - READ_ARC_TYPES)}', which is not supported."
            )
        weight = _parse_token_count(arc, _read_annotation(arc, "inscription") or _read_annotation(arc, "weight") or "1")
        place, transition = (source, target) if source in places else (target, source)
        if special_types or source == place:
            input_arcs[transition][place] += weight
        if special_types or target == place:
            output_arcs[transition][place] += weight
    return input_arcs, output_arcs


def _check_extensions(elements_by_tag: dict[str, list[Element]], builder: NetBuilder) -> None:
    """Reject capacities and priorities, which change the traces. Add a note for ignored data guards and timing."""
    for place in elements_by_tag["place"]:
        if _parse_token_count(place, _read_annotation(place, "capacity")):
            raise InputError(
                f"place '{place.get('id')}' has a capacity, which is not supported. Model it with a complement place."
            )
    if len({_read_annotation(transition, "priority") or "1" for transition in elements_by_tag["transition"]}) > 1:
        raise InputError("transitions have different priorities, which are not supported.")
    if any(_read_annotation(transition, "guard") not in ("", "true") for transition in elements_by_tag["transition"]):
        builder.notes.append("Data guards are ignored: only the control flow is audited.")
    if any(
        _read_annotation(transition, "timed") == "true" or transition.find("{*}delay") is not None
        for transition in elements_by_tag["transition"]
    ):
        builder.notes.append("Timing is ignored: only the control flow is audited.")


def _read_marking(places: list[Element], annotation_name: str) -> NamedTokenCounts:
    return {
        place.get("id", ""): count
        for place in places
        if (count := _parse_token_count(place, _read_annotation(place, annotation_name)))
    }


def _read_final_markings(net: Element, places: dict[str, Element]) -> list[NamedTokenCounts]:
    final_markings: list[NamedTokenCounts] = []
    for marking in net.iterfind(".//{*}finalmarkings/{*}marking"):
        token_counts = {
            place.get("idref", ""): _parse_token_count(place, place.findtext("{*}text", "1").strip())
            for place in marking
        }
        if unknown_places := token_counts.keys() - places.keys():
            raise InputError(f"a final marking refers to the unknown place '{min(unknown_places)}'.")
        if any(token_counts.values()):  # tools write an empty marking if none is defined
            final_markings.append(+Counter(token_counts))
    return final_markings


def infer_markings(builder: NetBuilder, place_names: dict[str, str]) -> None:
    """Fill in missing markings as for a workflow net: one token in the only source place, or in the only sink place.

    `place_names` maps place ids to the names used in messages.
    """
    input_places = {place for transition in builder.transitions for place in transition.input_arcs}
    output_places = {place for transition in builder.transitions for place in transition.output_arcs}

    def mark_unique_place(candidates: set[str], marking_kind: str, place_role: str) -> NamedTokenCounts:
        candidate_names = ", ".join(sorted(place_names[place] for place in candidates)[:10])
        if len(candidates) != 1:
            raise InputError(
                f"the net has no {marking_kind} marking, and none can be inferred: a workflow net has one "
                f"{place_role} place, and this net has {len(candidates)}"
                f"{f' ({candidate_names})' if candidate_names else ''}. Save the marking with the net."
            )
        builder.notes.append(
            f"The file has no {marking_kind} marking; it is taken to be one token in the only {place_role} place, "
            f"'{candidate_names}'."
        )
        return dict.fromkeys(candidates, 1)

    builder.initial_marking = builder.initial_marking or mark_unique_place(
        input_places - output_places, "initial", "source"
    )
    builder.final_markings = builder.final_markings or [
        mark_unique_place(output_places - input_places, "final", "sink")
    ]
