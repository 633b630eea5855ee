"""Text descriptions of conformance findings, each attached to the diagram element that shows its number."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from foretrace.conformance.results import ElementAnnotations, ElementFinding
from foretrace.petri.diagram import Diagram

MAX_FINDINGS_PER_KIND = 12
MAX_LISTED_TASKS = 3


@dataclass(frozen=True)
class DiagramFinding:
    element_id: str
    kind: Literal["leaves", "skipped", "unused"]
    text: str


def collect_findings(diagram: Diagram, annotations: ElementAnnotations) -> list[DiagramFinding]:
    """Return the disallowed activities, skipped tasks and unused paths, at most `MAX_FINDINGS_PER_KIND` of each."""
    start_ids = (
        shape.id for shape in diagram.shapes if shape.kind == "start" or (shape.kind == "place" and shape.symbol)
    )
    start_id = next(start_ids, "")
    deviating_elements = sorted(
        (element for element in annotations.elements if element.leaving_cases),
        key=lambda element: -element.leaving_cases,
    )
    skipped_elements = sorted(
        (element for element in annotations.elements if element.skipped_cases),
        key=lambda element: -element.skipped_cases,
    )
    return [
        *(
            DiagramFinding(element.id or start_id, "leaves", _describe_deviation(element))
            for element in deviating_elements[:MAX_FINDINGS_PER_KIND]
        ),
        *(
            DiagramFinding(
                element.id,
                "skipped",
                f"'{element.name}' is required here, and missing in {_format_case_count(element.skipped_cases)}.",
            )
            for element in skipped_elements[:MAX_FINDINGS_PER_KIND]
        ),
        *_UnusedPathFinder(diagram, set(annotations.unused)).find_unused_paths()[:MAX_FINDINGS_PER_KIND],
    ]


def _format_case_count(count: int) -> str:
    return "1 case" if count == 1 else f"{count:,} cases"


def _describe_deviation(element: ElementFinding) -> str:
    activity_texts = [f"'{activity}' ({case_count:,})" for activity, case_count in element.then.items()]
    activity_list = ", ".join(activity_texts[: 2 * MAX_LISTED_TASKS]) + (
        ", …" if len(activity_texts) > 2 * MAX_LISTED_TASKS else ""
    )
    location = f"After '{element.name}'" if element.id else "At the start"
    return f"{location}, a disallowed activity occurs in {_format_case_count(element.leaving_cases)}: {activity_list}."


class _UnusedPathFinder:
    """Reports each unused path once, at the edge where it branches off, by its preceding and following tasks."""

    def __init__(self, diagram: Diagram, unused_ids: set[str]) -> None:
        self._diagram, self._unused_ids, self._shapes = (
            diagram,
            unused_ids,
            {shape.id: shape for shape in diagram.shapes},
        )
        self._successors, self._predecessors = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for edge in diagram.edges:
            if not edge.is_message:
                self._successors[edge.source].append(edge.target)
                self._predecessors[edge.target].append(edge.source)

    def find_unused_paths(self) -> list[DiagramFinding]:
        # In a Petri net, arcs have the id of their transition, and places are never listed as unused.
        entered_ids = {edge.target for edge in self._diagram.edges if edge.id not in self._unused_ids}
        findings = {}
        for edge in self._diagram.edges:
            source = self._shapes.get(edge.source)
            if edge.id not in self._unused_ids or edge.is_message or source is None or edge.target not in self._shapes:
                continue
            is_reached = source.id not in self._unused_ids and (
                source.kind != "place" or source.symbol or source.id in entered_ids
            )
            if is_reached or (source.kind == "event" and not self._predecessors[source.id]):
                preceding_tasks = self._format_nearest_tasks(edge.source, self._predecessors)
                following_tasks = self._format_nearest_tasks(edge.target, self._successors)
                text = (
                    f"No case takes the path from {preceding_tasks or 'the start'} "
                    f"straight to {following_tasks or 'the end'}."
                )
                if self._shapes[edge.target].label in [
                    self._shapes[shape_id].label
                    for shape_id in self._predecessors[edge.source]
                    if shape_id == edge.target
                ]:
                    text = f"No case takes this path, which lets {following_tasks} be repeated."
                findings[edge.id] = DiagramFinding(edge.id, "unused", text)
        return list(findings.values())

    def _format_nearest_tasks(self, start_id: str, neighbors: dict[str, list[str]]) -> str:
        """Name the labelled tasks nearest to `start_id`, by breadth-first search over `neighbors`."""
        queue, visited_ids, names = [start_id], {start_id}, dict[str, None]()
        for shape_id in queue:
            if (shape := self._shapes.get(shape_id)) and shape.kind in ("task", "group") and shape.label:
                names[f"'{shape.label}'"] = None
            else:  # prefer neighbors that some case visits
                next_ids = [next_id for next_id in neighbors[shape_id] if next_id not in self._unused_ids] or neighbors[
                    shape_id
                ]
                queue += [next_id for next_id in next_ids if next_id not in visited_ids]
                visited_ids.update(next_ids)
        return " or ".join(list(names)[:MAX_LISTED_TASKS]) + (" or others" if len(names) > MAX_LISTED_TASKS else "")
