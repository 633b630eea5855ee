"""The marking space of a state machine: a net with one token and no concurrency, whose markings are place indices.

Such a net can be very large, for example if it enumerates every variant. `PackedMarkingSpace` would exhaust its budget
on the size of each marking.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from foretrace.petri.net import PetriNet


def is_state_machine(net: PetriNet) -> bool:
    multisets = [
        net.initial_marking,
        *net.final_markings,
        *(arcs for transition in net.transitions for arcs in (transition.input_arcs, transition.output_arcs)),
    ]
    return all(len(multiset) == 1 and multiset[0][1] == 1 for multiset in multisets)


class _PathToFinal(NamedTuple):
    """The first edge of a shortest path from a place to a final place."""

    visible_step_count: int  # of the whole path
    next_place: int | None
    label: str | None  # of the transition to `next_place`


class StateMachineMarkingSpace:
    """Has the interface of `PackedMarkingSpace`. Its searches have no limits, so every result is exact."""

    cost_factor = 1

    def __init__(self, net: PetriNet) -> None:
        self.initial_marking = net.initial_marking[0][0]
        self._final_places = {marking[0][0] for marking in net.final_markings}
        label_indices = {label: index for index, label in enumerate(net.labels)}
        # By place, then by label index. The label index of a silent transition is None.
        self._successors: dict[int, dict[int | None, set[int]]] = defaultdict(lambda: defaultdict(set))
        predecessors = defaultdict(list)
        for transition in net.transitions:
            source, target = transition.input_arcs[0][0], transition.output_arcs[0][0]
            self._successors[source][label_indices.get(transition.label or "")].add(target)
            predecessors[target].append((source, transition.label))
        # Backward 0-1 breadth-first search: a silent transition costs 0 and a visible one costs 1.
        self._paths_to_final: dict[int, _PathToFinal] = {}
        queue = deque((place, _PathToFinal(0, None, None)) for place in sorted(self._final_places))
        while queue:
            place, path = queue.popleft()
            if self._paths_to_final.setdefault(place, path) is path:
                for source, label in predecessors[place]:
                    enqueue = queue.append if label else queue.appendleft
                    enqueue((source, _PathToFinal(path.visible_step_count + bool(label), place, label)))
        self._closure_cache: dict[int, set[int]] = {}

    def _get_silent_closure(self, place: int) -> set[int]:
        if place not in self._closure_cache:
            queue = [place]
            visited = self._closure_cache[place] = {place}
            for current_place in queue:
                queue += (new_places := self._successors[current_place].get(None, set()) - visited)
                visited |= new_places
        return self._closure_cache[place]

    def fire_label(self, marking: int, label: int) -> tuple[frozenset[int], bool]:
        closure = self._get_silent_closure(marking)
        return frozenset(successor for place in closure for successor in self._successors[place].get(label, ())), True

    def remove_subsumed(self, markings: set[int]) -> frozenset[int]:
        return frozenset(markings)

    def is_dead_marking(self, marking: int) -> bool:
        return marking not in self._paths_to_final

    def can_terminate(self, marking: int) -> bool | None:
        return not self.is_dead_marking(marking) and not self.estimate_min_steps(marking)

    def estimate_min_steps(self, marking: int) -> int:
        return 0 if self.is_dead_marking(marking) else self._paths_to_final[marking].visible_step_count

    def find_completion(
        self, markings: Iterable[int], max_markings: int, token_penalty: int = 0
    ) -> tuple[list[str] | None, bool]:
        place = min(sorted(self._paths_to_final.keys() & set(markings)), key=self.estimate_min_steps, default=None)
        if place is None:
            return None, True
        labels = []
        while place is not None:
            _, place, label = self._paths_to_final[place]
            if label:
                labels.append(label)
        return labels, True
