"""Lazy subset construction of a deterministic automaton for a net's language, limited by a `WorkBudget`."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from foretrace.core.errors import InputError
from foretrace.petri.markings import PackedMarkingSpace, WorkBudget
from foretrace.petri.net import PetriNet
from foretrace.petri.state_machine import StateMachineMarkingSpace, is_state_machine

NO_INDEX = -1  # the index of a label that is not in the net, or of a state that does not exist
# Bits of `Automaton.flags`.
ACCEPTING = 1
INCOMPLETE = 2  # the state may have more edges than are known, or it is unknown whether it accepts
DEAD = 4  # no final marking is reachable from the state
MAX_SHORTEST_TRACE_MARKINGS = 60_000


class Automaton:
    """A state is the set of markings reachable by a prefix. State 0 is initial. Label indices follow `net.labels`."""

    def __init__(self, net: PetriNet, budget: WorkBudget) -> None:
        self.net, self.budget = net, budget
        self.marking_space = StateMachineMarkingSpace(net) if is_state_machine(net) else PackedMarkingSpace(net, budget)
        self.label_indices = {label: index for index, label in enumerate(net.labels)}
        self.states: list[frozenset[int]] = []
        self.edges: list[dict[int, int] | None] = []  # None until the state is expanded
        self.flags: list[int] = []
        self._state_indices: dict[frozenset[int], int] = {}
        self._intern_state(frozenset([self.marking_space.initial_marking]))

    def _intern_state(self, markings: frozenset[int]) -> int:
        state = self._state_indices.setdefault(markings, len(self.states))
        if state == len(self.states):
            self.states.append(markings)
            self.edges.append(None)
            is_dead = all(map(self.marking_space.is_dead_marking, markings))
            self.flags.append(INCOMPLETE | (DEAD if is_dead else 0))
        return state

    def expand_state(self, state: int) -> dict[int, int]:
        """Return the target state by label index. If the budget runs out, return {} and leave `state` INCOMPLETE."""
        if (edges := self.edges[state]) is not None:
            return edges
        successors_by_label: list[set[int]] = [set() for _ in self.label_indices]
        termination_results, has_all_edges = set(), True
        for marking in sorted(self.states[state]):
            for label, successors in enumerate(successors_by_label):
                if self.budget.remaining < 0:
                    return {}
                next_markings, is_exhaustive = self.marking_space.fire_label(marking, label)
                successors |= next_markings
                has_all_edges &= is_exhaustive
                self.budget.remaining -= 1 + len(next_markings) // 8
            termination_results.add(self.marking_space.can_terminate(marking))
        edges = self.edges[state] = {
            label: self._intern_state(self.marking_space.remove_subsumed(successors))
            for label, successors in enumerate(successors_by_label)
            if successors
        }
        is_accepting = True in termination_results
        is_complete = has_all_edges and (is_accepting or None not in termination_results)
        self.flags[state] = (
            (self.flags[state] & DEAD) | (ACCEPTING if is_accepting else 0) | (0 if is_complete else INCOMPLETE)
        )
        return edges

    def estimate_min_steps(self, state: int) -> int:
        """Return a lower bound on the visible steps from `state` to a final marking."""
        return min(map(self.marking_space.estimate_min_steps, self.states[state]))

    def encode_trace(self, trace: Iterable[str]) -> list[int]:
        """Return the label index of each activity, or NO_INDEX for an activity that is not in the net."""
        return [self.label_indices.get(activity, NO_INDEX) for activity in trace]

    def accepts_trace(self, trace: Sequence[str]) -> bool | None:
        """Return whether the net can replay `trace` to a final marking, or None if a search limit was reached."""
        state, is_conclusive = 0, True
        for label in self.encode_trace(trace):
            edges = self.expand_state(state)
            is_conclusive &= not self.flags[state] & INCOMPLETE
            if label not in edges:
                return False if is_conclusive else None
            state = edges[label]
        self.expand_state(state)
        return bool(self.flags[state] & ACCEPTING) or (
            False if is_conclusive and not self.flags[state] & INCOMPLETE else None
        )

    def is_viable_prefix(self, prefix: Sequence[str]) -> bool:
        """Return whether the net can replay `prefix` to a state that is not DEAD."""
        state = 0
        for label in self.encode_trace(prefix):
            if (state := self.expand_state(state).get(label, NO_INDEX)) == NO_INDEX:
                return False
        return not self.flags[state] & DEAD

    def find_shortest_trace(self) -> tuple[list[str] | None, bool]:
        """Return the shortest complete trace found, if any, and whether it is proven shortest.

        Raises `InputError` if it is proven that the net has no complete trace.
        """
        max_markings = MAX_SHORTEST_TRACE_MARKINGS // self.marking_space.cost_factor
        trace, is_proven = self.marking_space.find_completion(self.states[0], max_markings)
        if trace is None and not is_proven:
            trace, _ = self.marking_space.find_completion(self.states[0], max_markings, token_penalty=3)
        if trace is None and is_proven:
            raise InputError(
                "the final marking cannot be reached from the initial marking, so the net has no complete trace."
            )
        return trace, is_proven

    def to_csr_arrays(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """Return the explored part in compressed sparse row form, for compiled kernels.

        The arrays are edge offsets [states + 1], edge labels [edges], edge targets [edges] and flags [states].
        """
        edges_by_state = [edges or {} for edges in self.edges]
        edge_offsets = np.cumsum([0, *map(len, edges_by_state)])
        edge_labels = np.fromiter((label for edges in edges_by_state for label in edges), np.int64)
        edge_targets = np.fromiter((target for edges in edges_by_state for target in edges.values()), np.int64)
        return edge_offsets, edge_labels, edge_targets, np.array(self.flags, np.int64)
