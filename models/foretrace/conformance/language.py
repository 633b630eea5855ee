"""The language of a net: trace counting by dynamic programming, and breadth-first enumeration."""

from collections import defaultdict
from collections.abc import Iterator

from foretrace.petri.automaton import ACCEPTING, DEAD, INCOMPLETE, Automaton

MAX_ADDITION_COUNT = 20_000_000
MAX_PREFIX_COUNT = 20_000


def count_traces(automaton: Automaton, max_length: int) -> int | None:
    """Count the distinct traces of up to `max_length` steps. Returns None if a search limit is reached."""
    prefix_counts, trace_count, addition_count = {0: 1}, 0, 0
    for remaining_steps in range(max_length, -1, -1):
        next_prefix_counts: dict[int, int] = defaultdict(int)
        for state, prefix_count in prefix_counts.items():
            if automaton.flags[state] & DEAD or (
                automaton.edges[state] is None and automaton.estimate_min_steps(state) > remaining_steps
            ):
                continue
            edges = automaton.expand_state(state)
            addition_count += len(edges)
            if automaton.flags[state] & INCOMPLETE or addition_count > MAX_ADDITION_COUNT:
                return None
            if automaton.flags[state] & ACCEPTING:
                trace_count += prefix_count
            for target in edges.values():
                next_prefix_counts[target] += prefix_count
        prefix_counts = next_prefix_counts
    return trace_count


def iterate_shortest_traces(automaton: Automaton) -> Iterator[tuple[str, ...]]:
    """Yield the traces of the expanded part of `automaton`, by length and then alphabetically.

    Prefixes are no longer extended once MAX_PREFIX_COUNT of them are queued.
    """
    queue: list[tuple[int, tuple[str, ...]]] = [(0, ())]
    for state, trace in queue:
        if automaton.flags[state] & ACCEPTING:
            yield trace
        if len(queue) < MAX_PREFIX_COUNT:
            edges = (automaton.edges[state] or {}).items()
            queue += [
                (target, (*trace, automaton.net.labels[label]))
                for label, target in edges
                if not automaton.flags[target] & DEAD
            ]
