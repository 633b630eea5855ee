"""Forward-backward search for the transitions, including silent ones, that a trace can fire.

`Automaton` only decides whether a firing sequence exists.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from foretrace.petri.coreachability import find_coreachable
from foretrace.petri.net import PetriNet, TokenCounts

# About one second. Every interleaving of silent transitions is visited, so a highly concurrent net exceeds it.
MAX_MARKING_VISITS = 60_000
MarkingSet = frozenset[TokenCounts]


class TooManyMarkingsError(RuntimeError):
    """The search exceeded its limit on marking visits."""


class FiredTransitions(NamedTuple):
    """Indices of the transitions on some complete firing sequence of a trace, at one step or after the last."""

    silent: frozenset[int]  # fired before the step
    visible: frozenset[int]


class FiringSequenceFinder:
    """The caches and the visit limit apply across all traces passed to one instance."""

    def __init__(self, net: PetriNet) -> None:
        self.net = net
        # Transition indices by their first input place, or under -1 if they have no input place.
        self._consumers: dict[int, list[int]] = defaultdict(list)
        self._transitions_by_label: dict[str | None, frozenset[int]] = defaultdict(frozenset)
        for index, transition in enumerate(net.transitions):
            self._transitions_by_label[transition.label] |= {index}
            self._consumers[transition.input_arcs[0][0] if transition.input_arcs else -1].append(index)
        self._successor_cache: dict[TokenCounts, list[tuple[int, str | None, TokenCounts]]] = {}
        self._forward_cache: dict[tuple[MarkingSet, str], MarkingSet] = {}
        self._backward_cache: dict[tuple[MarkingSet, str | None, MarkingSet], tuple[MarkingSet, FiredTransitions]] = {}
        self._initial_closure: MarkingSet | None = None
        self._visit_count = 0

    def find_fired_transitions(self, trace: Sequence[str]) -> list[FiredTransitions]:
        """Return one entry per step of `trace` and one for its end. The net must accept `trace`.

        Raises `TooManyMarkingsError` at the visit limit.
        """
        self._initial_closure = self._initial_closure or self._compute_silent_closure([self.net.initial_marking])
        markings_by_step = [self._initial_closure]
        for label in trace:
            if (forward_key := (markings_by_step[-1], label)) not in self._forward_cache:
                self._forward_cache[forward_key] = self._compute_silent_closure(
                    [
                        successor
                        for marking in markings_by_step[-1]
                        for _, transition_label, successor in self._get_successors(marking)
                        if transition_label == label
                    ]
                )
            markings_by_step.append(self._forward_cache[forward_key])
        targets, fired_by_step = frozenset(self.net.final_markings), []
        for markings, step_label in zip(reversed(markings_by_step), [None, *reversed(trace)], strict=True):
            if (backward_key := (markings, step_label, targets)) not in self._backward_cache:
                self._backward_cache[backward_key] = self._search_backward(*backward_key)
            targets, fired = self._backward_cache[backward_key]
            fired_by_step.append(fired)
        return fired_by_step[::-1]

    def infer_transitions_from_labels(self, trace: Sequence[str]) -> list[FiredTransitions] | None:
        """Approximate `find_fired_transitions` without a search, assuming that every silent transition can fire.

        Returns None unless each label of `trace` belongs to exactly one transition.
        """
        if any(len(self._transitions_by_label[label]) != 1 for label in trace):
            return None
        silent_transitions = self._transitions_by_label[None]
        return [
            *(FiredTransitions(silent_transitions, self._transitions_by_label[label]) for label in trace),
            FiredTransitions(silent_transitions, frozenset()),
        ]

    def _search_backward(
        self, markings: MarkingSet, label: str | None, targets: MarkingSet
    ) -> tuple[MarkingSet, FiredTransitions]:
        """Return the `markings` that reach `targets` by silent transitions and then `label`, and what they fire."""
        predecessors, visible_transitions, coreachable_markings = (
            defaultdict(list),
            set(),
            set() if label else set(markings & targets),
        )
        for marking in markings:
            for index, transition_label, successor in self._get_successors(marking):
                if transition_label is None:
                    predecessors[successor].append((marking, index))
                elif transition_label == label and successor in targets:
                    visible_transitions.add(index)
                    coreachable_markings.add(marking)
        coreachable_markings, silent_transitions = find_coreachable(coreachable_markings, predecessors)
        return frozenset(coreachable_markings), FiredTransitions(
            frozenset(silent_transitions), frozenset(visible_transitions)
        )

    def _compute_silent_closure(self, markings: list[TokenCounts]) -> MarkingSet:
        queue, visited = list(dict.fromkeys(markings)), set(markings)
        for marking in queue:
            for _, label, successor in self._get_successors(marking):
                if label is None and successor not in visited:
                    visited.add(successor)
                    queue.append(successor)
        return frozenset(visited)

    def _get_successors(self, marking: TokenCounts) -> list[tuple[int, str | None, TokenCounts]]:
        """Return (transition index, label, next marking) for each transition enabled in `marking`."""
        self._visit_count += 1
        if self._visit_count > MAX_MARKING_VISITS + 10 * len(self.net.transitions):
            raise TooManyMarkingsError
        if marking not in self._successor_cache:
            tokens, successors = dict(marking), []
            for index in (index for place in (-1, *tokens) for index in self._consumers[place]):
                transition = self.net.transitions[index]
                if all(tokens.get(place, 0) >= weight for place, weight in transition.input_arcs):
                    next_tokens = (
                        Counter(tokens) - Counter(dict(transition.input_arcs)) + Counter(dict(transition.output_arcs))
                    )
                    successors.append((index, transition.label, tuple(sorted(next_tokens.items()))))
            self._successor_cache[marking] = successors
        return self._successor_cache[marking]
