"""The marking space of a general net, with bit-packed markings and partial-order reduction by strong stubborn sets.

A marking is one integer with a bit field per place, so firing a transition is one addition. The top bit of each field
is a guard bit, which detects an overflow or a borrow. Stubborn sets preserve every trace of the net, but explore one
interleaving of independent silent transitions and fire only those that the next step may need.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from foretrace.petri.net import PetriNet, TokenCounts

MAX_STEP_MARKINGS = 1_000  # visited for one visible step; more indicates that silent transitions accumulate tokens
MAX_CLOSURE_MARKINGS = 2_000


@dataclass
class WorkBudget:
    """A limit in work units, not in seconds, so that results do not depend on the machine or its load."""

    remaining: int


class PackedMarkingSpace:
    """Searches on the packed markings of `net`. They subtract their work from `budget`."""

    def __init__(self, net: PetriNet, budget: WorkBudget) -> None:
        self.net, self.budget = net, budget
        multisets = [
            net.initial_marking,
            *net.final_markings,
            *(arcs for transition in net.transitions for arcs in (transition.input_arcs, transition.output_arcs)),
        ]
        self.field_bits = max((count for multiset in multisets for _, count in multiset), default=1).bit_length() + 9
        self.guard_mask = sum(1 << (self.field_bits * (place + 1) - 1) for place in range(len(net.places)))
        self.cost_factor = 1 + len(net.places) // 150  # longer integers cost more time and memory
        final_places = {place for final_marking in net.final_markings for place, _ in final_marking}
        consumers: list[list[int]] = [[] for _ in net.places]
        for index, transition in enumerate(net.transitions):
            for place, _ in transition.input_arcs:
                consumers[place].append(index)

        # A non-final place constrains no visible step if it has no consumer, or only silent consumers that discard one
        # token. Its tokens are not counted, since a loop that fills it would make the marking space infinite.
        def has_only_discarding_consumers(place: int) -> bool:
            transitions = [net.transitions[index] for index in consumers[place]]
            return all(
                transition.label is None and transition.input_arcs == ((place, 1),) and not transition.output_arcs
                for transition in transitions
            )

        uncounted_places = {
            place
            for place in range(len(net.places))
            if place not in final_places and has_only_discarding_consumers(place)
        }
        self._uncounted_places = uncounted_places
        # Any token in a non-final sink place prevents termination, so one bit replaces the count.
        sink_places = {place for place in uncounted_places if not consumers[place]}
        self.packed_inputs = [self._pack_tokens(transition.input_arcs) for transition in net.transitions]
        self.packed_deltas = [
            self._pack_tokens(transition.output_arcs) - self._pack_tokens(transition.input_arcs)
            for transition in net.transitions
        ]
        self.sink_flags = [
            self._pack_flags(place for place, _ in transition.output_arcs if place in sink_places)
            for transition in net.transitions
        ]
        self.initial_marking = self._pack_tokens(net.initial_marking) | self._pack_flags(
            place for place, _ in net.initial_marking if place in sink_places
        )
        self.final_markings = [self._pack_tokens(final_marking) for final_marking in net.final_markings]
        self.trap_mask = self._pack_flags(_find_maximal_trap(net, final_places)) * ((1 << self.field_bits) - 1)
        self.transitions_by_label = [
            [i for i, transition in enumerate(net.transitions) if transition.label == label] for label in net.labels
        ]
        self.silent_dependencies, self.all_dependencies = (
            _TransitionDependencies(net, silent_only=True),
            _TransitionDependencies(net, silent_only=False),
        )
        # (place, maximum tokens in a final marking, maximum input arc weight) for each place whose token count only
        # visible transitions decrease.
        self._visibly_consumed_places = [
            (
                place,
                max(dict(final_marking).get(place, 0) for final_marking in net.final_markings),
                max(dict(net.transitions[i].input_arcs)[place] for i in decreasing_transitions),
            )
            for place, decreasing_transitions in enumerate(self.all_dependencies.decreasing)
            if decreasing_transitions and not self.silent_dependencies.decreasing[place]
        ]
        self._firing_cache: dict[tuple[int, int], tuple[frozenset[int], bool]] = {}
        self._silent_transitions = [
            index for index, transition in enumerate(net.transitions) if transition.label is None
        ]
        self._silent_successor_cache: dict[int, list[int]] = {}
        self._closure_cache: dict[int, set[int]] = {}
        self._termination_cache: dict[int, bool | None] = {}

    def _pack_tokens(self, tokens: TokenCounts) -> int:
        return sum(count << (self.field_bits * place) for place, count in tokens if place not in self._uncounted_places)

    def _pack_flags(self, places: Iterable[int]) -> int:
        return sum(1 << (self.field_bits * place) for place in places)

    def fire_label(self, marking: int, label: int) -> tuple[frozenset[int], bool]:
        """Return the markings after silent transitions and then `label`, and whether the search was exhaustive."""
        if (result := self._firing_cache.get((marking, label))) is None:
            target_transitions = self.transitions_by_label[label]
            next_markings, queue, visited, is_exhaustive = set(), [marking], {marking}, True
            for current_marking in queue:
                for transition_index, successor in self._fire_stubborn_set(
                    current_marking, target_transitions, self.silent_dependencies
                ):
                    if successor & self.guard_mask or len(visited) > MAX_STEP_MARKINGS:
                        is_exhaustive = False
                    elif transition_index in target_transitions:
                        next_markings.add(successor)
                    elif successor not in visited:
                        visited.add(successor)
                        queue.append(successor)
            result = self._firing_cache[marking, label] = self.remove_subsumed(next_markings), is_exhaustive
        return result

    def remove_subsumed(self, markings: set[int]) -> frozenset[int]:
        """Remove each marking that another of `markings` reaches by silent transitions, since it adds no trace."""
        retained_markings = set(markings)
        for marking in sorted(markings) if len(markings) > 1 else ():
            if marking in retained_markings:
                retained_markings = retained_markings - self._get_silent_closure(marking) | {marking}
                self.budget.remaining -= 1 + len(retained_markings) // 8
        return frozenset(retained_markings)

    def _get_silent_closure(self, marking: int) -> set[int]:
        if marking not in self._closure_cache:
            visited, queue = {marking}, [marking]
            for current_marking in queue:
                if len(visited) > MAX_CLOSURE_MARKINGS:
                    break
                if current_marking not in self._silent_successor_cache:
                    self._silent_successor_cache[current_marking] = [
                        successor
                        for _, successor in self._fire_stubborn_set(
                            current_marking, self._silent_transitions, self.silent_dependencies
                        )
                    ]
                new_markings = [
                    successor
                    for successor in self._silent_successor_cache[current_marking]
                    if successor not in visited and not successor & self.guard_mask
                ]
                queue += new_markings
                visited.update(new_markings)
            self._closure_cache[marking] = visited
            self.budget.remaining -= len(visited)
        return self._closure_cache[marking]

    def is_dead_marking(self, marking: int) -> bool:
        """Return whether `marking` has a token in a trap, which proves that no final marking is reachable."""
        return bool(marking & self.trap_mask)

    def can_terminate(self, marking: int) -> bool | None:
        """Return whether silent transitions alone reach a final marking, or None if a search limit was reached."""
        if marking not in self._termination_cache:
            labels, is_proven = self._search_final_marking([marking], self.silent_dependencies, MAX_STEP_MARKINGS)
            self._termination_cache[marking] = labels is not None or (False if is_proven else None)
        return self._termination_cache[marking]

    def find_completion(
        self, markings: Iterable[int], max_markings: int, token_penalty: int = 0
    ) -> tuple[list[str] | None, bool]:
        """Return a trace from one of `markings` to a final marking, or None, and whether the result is proven.

        A proven trace is the shortest, and a proven None means that no trace exists. The search stops after
        `max_markings` markings. A positive `token_penalty` prioritizes markings with few tokens, which reaches a final
        marking sooner in a net that accumulates tokens.
        """
        return self._search_final_marking(markings, self.all_dependencies, max_markings, token_penalty)

    def _search_final_marking(
        self,
        markings: Iterable[int],
        dependencies: "_TransitionDependencies",
        max_markings: int,
        token_penalty: int = 0,
    ) -> tuple[list[str] | None, bool]:
        """Run Dijkstra's algorithm on the count of visible steps, or best-first search if `token_penalty` > 0."""
        # By marking: (distance, parent marking or -1, label of the transition from the parent).
        search_tree: dict[int, tuple[int, int, str | None]] = {
            marking: (0, -1, None) for marking in markings if not marking & self.trap_mask
        }
        queue, is_exhaustive = [(0, 0, marking) for marking in sorted(search_tree)], True
        while queue and len(search_tree) <= max_markings:
            _, distance, marking = heapq.heappop(queue)
            if distance > search_tree[marking][0]:
                continue
            if marking in self.final_markings:
                labels = []
                while marking >= 0:
                    _, marking, label = search_tree[marking]
                    labels += [label] if label else []
                return labels[::-1], is_exhaustive and not token_penalty
            for transition_index, successor in self._fire_stubborn_set(
                marking, self._find_necessary_transitions(marking, dependencies), dependencies
            ):
                label = self.net.transitions[transition_index].label
                next_distance = distance + (label is not None)
                if successor & self.guard_mask:
                    is_exhaustive = False
                elif not successor & self.trap_mask and (
                    successor not in search_tree or next_distance < search_tree[successor][0]
                ):
                    search_tree[successor] = next_distance, marking, label
                    heapq.heappush(
                        queue, (next_distance + token_penalty * self._count_tokens(successor), next_distance, successor)
                    )
        return None, is_exhaustive and not queue

    def estimate_min_steps(self, marking: int) -> int:
        """Return a lower bound on the visible steps to a final marking, from tokens that only such steps remove."""
        field_mask = (1 << self.field_bits) - 1
        return max(
            (
                ((marking >> self.field_bits * place & field_mask) - max_final_tokens) // max_arc_weight
                for place, max_final_tokens, max_arc_weight in self._visibly_consumed_places
            ),
            default=0,
        )

    def _count_tokens(self, marking: int) -> int:
        # A number in base b is congruent to its digit sum modulo b - 1. The digits here are the fields.
        return marking % ((1 << self.field_bits) - 1)

    def _find_necessary_transitions(self, marking: int, dependencies: "_TransitionDependencies") -> list[int]:
        """Return transitions of which at least one fires on every path from `marking` to a final marking."""
        necessary_transitions = []
        for final_marking in self.final_markings:
            surplus_bits, deficit_bits = (
                ~((final_marking | self.guard_mask) - marking) & self.guard_mask,
                ~((marking | self.guard_mask) - final_marking) & self.guard_mask,
            )
            candidate_sets = [dependencies.decreasing[place] for place in self._iterate_places(surplus_bits)] or [
                dependencies.increasing[place] for place in self._iterate_places(deficit_bits)
            ]
            smallest_set = min(candidate_sets, key=len)
            necessary_transitions += smallest_set
        return necessary_transitions

    def _iterate_places(self, guard_bits: int) -> Iterator[int]:
        """Yield each place whose guard bit is set in `guard_bits`."""
        while guard_bits:
            bit_length = guard_bits.bit_length()
            yield bit_length // self.field_bits - 1
            guard_bits ^= 1 << (bit_length - 1)

    def _fire_stubborn_set(
        self, marking: int, seed_transitions: Sequence[int], dependencies: "_TransitionDependencies"
    ) -> list[tuple[int, int]]:
        """Return (transition index, next marking) for each enabled member of a stubborn set with `seed_transitions`."""
        guard_mask, field_bits, packed_inputs = self.guard_mask, self.field_bits, self.packed_inputs
        guarded_marking, stubborn_set, queue, firings = (
            marking | guard_mask,
            set(seed_transitions),
            list(dict.fromkeys(seed_transitions)),
            [],
        )
        for index in queue:
            if deficit_bits := ~(guarded_marking - packed_inputs[index]) & guard_mask:
                dependent_transitions = dependencies.increasing[deficit_bits.bit_length() // field_bits - 1]
            else:
                dependent_transitions = dependencies.conflicts[index]
                firings.append((index, (marking + self.packed_deltas[index]) | self.sink_flags[index]))
            for dependent_index in dependent_transitions:
                if dependent_index not in stubborn_set:
                    stubborn_set.add(dependent_index)
                    queue.append(dependent_index)
        self.budget.remaining -= (len(queue) + 2 * len(firings) + 2) * self.cost_factor
        return firings


class _TransitionDependencies:
    """The relations that stubborn sets are closed under. With `silent_only`, they list only silent transitions.

    `increasing[place]` and `decreasing[place]` are the transitions that change the token count of `place`.
    `conflicts[index]` are the transitions that transition `index` can disable.
    """

    def __init__(self, net: PetriNet, silent_only: bool) -> None:
        self.increasing: list[list[int]] = [[] for _ in net.places]
        self.decreasing: list[list[int]] = [[] for _ in net.places]
        consumers: list[list[int]] = [[] for _ in net.places]
        decreased_places = []
        for index, transition in enumerate(net.transitions):
            inputs, outputs = dict(transition.input_arcs), dict(transition.output_arcs)
            decreased_places.append([place for place in inputs if inputs[place] > outputs.get(place, 0)])
            if transition.label is None or not silent_only:
                for place in inputs:
                    consumers[place].append(index)
                for place in decreased_places[-1]:
                    self.decreasing[place].append(index)
                for place in outputs:
                    if outputs[place] > inputs.get(place, 0):
                        self.increasing[place].append(index)
        self.conflicts = [
            consumers[places[0]]
            if len(places) == 1
            else sorted({index for place in places for index in consumers[place]})
            for places in decreased_places
        ]


def _find_maximal_trap(net: PetriNet, final_places: set[int]) -> set[int]:
    """Return the largest trap of non-final places. A marked trap stays marked, so no final marking is reachable."""
    trap, previous_size = set(range(len(net.places))) - final_places, -1
    while len(trap) != previous_size:
        previous_size = len(trap)
        for transition in net.transitions:
            if not any(place in trap for place, _ in transition.output_arcs):
                trap.difference_update(place for place, _ in transition.input_arcs)
    return trap
