"""Renders a diagram as SVG, with findings marked on its elements. All lengths are in SVG user units."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from foretrace.conformance.results import ElementAnnotations
from foretrace.petri.diagram import BoundingBox, Diagram, DiagramEdge, DiagramShape, Point
from foretrace.reports.findings import DiagramFinding, collect_findings
from foretrace.reports.layout import compute_layout, wrap_label

MARGIN = 45  # space around the shapes for labels and finding badges
CHARACTER_WIDTH = 6.2  # mean over characters
LINE_HEIGHT = 13
CIRCULAR_KINDS = ("start", "event", "end", "place")
BACKGROUND_KINDS = ("pool", "group")


@dataclass(frozen=True)
class RenderedDiagram:
    svg: Markup | None  # None if the diagram is too large
    width: float
    findings: list[DiagramFinding]  # numbered from 1 in the SVG


def render_diagram(diagram: Diagram, annotations: ElementAnnotations | None) -> RenderedDiagram:
    findings = collect_findings(diagram, annotations) if annotations else []
    positioned_diagram = compute_layout(diagram)
    if positioned_diagram is None:
        return RenderedDiagram(None, 0, findings)
    boxes = {shape.id: shape.box for shape in positioned_diagram.shapes if shape.box}
    routes = [(edge, route) for edge in positioned_diagram.edges if (route := _compute_route(edge, boxes))]
    unused_ids = set(annotations.unused if annotations else ())
    finding_kinds = {finding.element_id: finding.kind for finding in findings if finding.kind != "unused"}
    # Draw in order of descending area, so that no shape hides a smaller one.
    shapes = sorted(positioned_diagram.shapes, key=lambda shape: -math.prod(boxes[shape.id][2:]))
    tags = [
        tag
        for shape in shapes
        if shape.kind in BACKGROUND_KINDS
        for tag in _render_shape(shape, boxes[shape.id], _get_finding_class(shape, finding_kinds, unused_ids))
    ]
    tags += [tag for edge, route in routes for tag in _render_edge(edge, route, edge.id in unused_ids)]
    tags += [
        tag
        for shape in shapes
        if shape.kind not in BACKGROUND_KINDS
        for tag in _render_shape(shape, boxes[shape.id], _get_finding_class(shape, finding_kinds, unused_ids))
    ]
    tags += _render_finding_badges(findings, boxes, {edge.id: route for edge, route in routes})

    corners = [point for box in boxes.values() for point in (box[:2], (box.x + box.width, box.y + box.height))]
    xs, ys = zip(*corners, *(point for _, route in routes for point in route), strict=True)
    view_box = (min(xs) - MARGIN, min(ys) - MARGIN, max(xs) - min(xs) + 2 * MARGIN, max(ys) - min(ys) + 2 * MARGIN)
    opening_tag = Markup('<svg class="diagram" role="img" viewBox="{:.0f} {:.0f} {:.0f} {:.0f}">').format(*view_box)
    return RenderedDiagram(opening_tag + Markup("").join(tags) + Markup("</svg>"), view_box[2], findings)


def _get_finding_class(shape: DiagramShape, finding_kinds: Mapping[str, str], unused_ids: Collection[str]) -> str:
    return finding_kinds.get(shape.id) or ("unused" if shape.id in unused_ids else "")


def _render_tag(name: str, text: str = "", **attributes: object) -> Markup:
    attribute_markup = (
        Markup(' {}="{}"').format(key.rstrip("_"), round(value, 1) if isinstance(value, float) else value)
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup("").join(attribute_markup), text)


def _compute_center(box: BoundingBox) -> Point:
    return box.x + box.width / 2, box.y + box.height / 2


def _render_label(label: str, center: Point, width: float) -> Iterator[Markup]:
    lines = wrap_label(label, int(width / CHARACTER_WIDTH))
    for line_index, line in enumerate(lines):
        yield _render_tag("text", line, x=center[0], y=center[1] + LINE_HEIGHT * (line_index - (len(lines) - 1) / 2))


def _render_shape(shape: DiagramShape, box: BoundingBox, finding_class: str) -> Iterator[Markup]:
    (x, y), css_class = _compute_center(box), f"{shape.kind} {finding_class}"
    if shape.kind in CIRCULAR_KINDS:
        yield _render_tag("circle", cx=x, cy=y, r=min(box[2:]) / 2, class_=css_class)
    elif shape.kind == "gateway":
        yield _render_tag(
            "polygon",
            points=_format_points([(x, box.y), (box.x + box.width, y), (x, box.y + box.height), (box.x, y)]),
            class_=css_class,
        )
    else:
        yield _render_tag("rect", **box._asdict(), rx=6 if shape.kind in ("task", "group") else 0, class_=css_class)
    if shape.symbol:
        yield _render_tag("text", shape.symbol, x=x, y=y, class_="symbol")
    if shape.kind == "pool" and box.width > box.height:
        yield _render_tag(
            "text",
            shape.label[: int(box.height / CHARACTER_WIDTH)],
            transform=f"translate({box.x + 14:.0f} {y:.0f}) rotate(-90)",
        )
    elif shape.kind in BACKGROUND_KINDS:
        yield from _render_label(shape.label, (x, box.y + LINE_HEIGHT), box.width)
    elif shape.kind in ("task", "note") and (box.width > 45 or CHARACTER_WIDTH * len(shape.label) < box.width):
        yield from _render_label(shape.label, (x, y), box.width - 2)
    else:
        default_center = (x, box.y + box.height + LINE_HEIGHT * (len(wrap_label(shape.label, 16)) + 0.6) / 2)
        yield from _render_label(
            shape.label, _compute_center(shape.label_box) if shape.label_box else default_center, 100
        )


def _format_points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _compute_route(edge: DiagramEdge, boxes: dict[str, BoundingBox]) -> list[Point]:
    """Return the waypoints of `edge` without consecutive duplicates, or an empty list if it cannot be drawn."""
    points = list(edge.points)
    if not points and edge.source in boxes and edge.target in boxes:
        source, target = boxes[edge.source], boxes[edge.target]
        points = [
            _find_border_point(source, _compute_center(target)),
            _find_border_point(target, _compute_center(source)),
        ]
    points = [point for point, previous_point in zip(points, [None, *points], strict=False) if point != previous_point]
    return points if len(points) > 1 else []


def _find_border_point(box: BoundingBox, target_point: Point) -> Point:
    """Return where the line from the center of `box` to `target_point` leaves the box."""
    x, y = _compute_center(box)
    scale = max(2 * abs(target_point[0] - x) / box.width, 2 * abs(target_point[1] - y) / box.height, 1)
    return x + (target_point[0] - x) / scale, y + (target_point[1] - y) / scale


def _find_route_midpoint(route: Sequence[Point]) -> Point:
    """Return the midpoint of the longest segment of `route`."""
    start, end = max(pairwise(route), key=lambda segment: math.dist(*segment))
    return (start[0] + end[0]) / 2, (start[1] + end[1]) / 2


def _render_edge(edge: DiagramEdge, route: Sequence[Point], is_unused: bool) -> Iterator[Markup]:
    finding_class = "unused" if is_unused else ""
    css_class = f"{finding_class} message" if edge.is_message else finding_class
    previous_point, tip = route[-2:]
    angle = math.atan2(tip[1] - previous_point[1], tip[0] - previous_point[0])
    arrowhead_corners = [
        (tip[0] - 8 * math.cos(angle + angle_offset), tip[1] - 8 * math.sin(angle + angle_offset))
        for angle_offset in (-0.4, 0.4)
    ]
    yield _render_tag("polyline", points=_format_points(route), class_=css_class)
    yield _render_tag("polygon", points=_format_points([tip, *arrowhead_corners]), class_=f"head {finding_class}")
    x, y = _find_route_midpoint(route)
    yield from _render_label(edge.label, _compute_center(edge.label_box) if edge.label_box else (x, y - 9), 110)


def _render_finding_badges(
    findings: Sequence[DiagramFinding], boxes: dict[str, BoundingBox], routes: dict[str, list[Point]]
) -> Iterator[Markup]:
    badge_counts: Counter[str] = Counter()
    for number, finding in enumerate(findings, 1):
        if box := boxes.get(finding.element_id):
            x, y = box.x + box.width + 3 + 19 * badge_counts[finding.element_id], box.y - 1
        elif finding.element_id in routes:
            x, y = _find_route_midpoint(routes[finding.element_id])
        else:
            continue
        badge_counts[finding.element_id] += 1
        yield _render_tag("circle", _render_tag("title", finding.text), cx=x, cy=y, r=9, class_=f"badge {finding.kind}")
        yield _render_tag("text", str(number), x=x, y=y, class_="badge")
