"""The graphical form of a PNML or BPMN model: shapes and edges, with the file's layout if it has one."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

ShapeKind = Literal["pool", "group", "task", "start", "event", "end", "gateway", "place", "silent", "note"]
Point = tuple[float, float]
MAX_COORDINATE = 1e6  # no real diagram is this large, so a larger absolute value is treated as missing


class BoundingBox(NamedTuple):
    """The field names equal the attributes of a BPMN `Bounds` element."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class DiagramShape:
    id: str
    kind: ShapeKind
    label: str = ""
    symbol: str = ""  # drawn inside the shape
    box: BoundingBox | None = None
    label_box: BoundingBox | None = None


@dataclass(frozen=True)
class DiagramEdge:
    """A Petri-net arc, a sequence flow or a message flow. `source` and `target` are shape ids."""

    id: str
    source: str
    target: str
    label: str = ""
    is_message: bool = False
    points: tuple[Point, ...] = ()  # waypoints; if empty, the edge is a straight line between its shapes
    label_box: BoundingBox | None = None


@dataclass(frozen=True)
class Diagram:
    shapes: tuple[DiagramShape, ...] = ()
    edges: tuple[DiagramEdge, ...] = ()

    @property
    def has_layout(self) -> bool:
        """True if every shape has a box and over half of the positions differ. Some tools write all of them as 0."""
        boxes = [shape.box for shape in self.shapes]
        return all(boxes) and len({box[:2] for box in boxes if box}) > len(boxes) / 2


def parse_coordinates(*texts: str | None) -> tuple[float, ...] | None:
    """Return `texts` as floats, or None if any is missing, malformed or out of range."""
    try:
        numbers = tuple(float(text or "") for text in texts)
    except ValueError:
        return None
    return numbers if all(math.isfinite(number) and abs(number) < MAX_COORDINATE for number in numbers) else None
