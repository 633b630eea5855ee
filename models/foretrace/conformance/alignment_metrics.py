"""Alignment-based fitness and escaping-edges precision, with bounds for alignments that are not exact."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from foretrace.conformance.alignment import Alignment
from foretrace.petri.automaton import INCOMPLETE, Automaton


class BoundedEstimate(NamedTuple):
    """A metric computed from the best known alignments, and bounds on its value for optimal alignments."""

    value: float
    lower: float
    upper: float


def compute_mean(estimates: Sequence[BoundedEstimate], weights: Sequence[float] | None = None) -> BoundedEstimate:
    return BoundedEstimate(*(fmean(values, weights) for values in zip(*estimates, strict=True)))


def compute_fit_indicator(alignment: Alignment) -> BoundedEstimate:
    """Return 1 if the variant fits and 0 otherwise. An undecided variant has the value 0 and the upper bound 1."""
    return BoundedEstimate(not alignment.cost, not alignment.cost, not alignment.cost_lower_bound)


def compute_fitness(
    alignment: Alignment, variant_length: int, shortest_length: int | None, is_shortest_proven: bool
) -> BoundedEstimate:
    """Return 1 - cost / (variant_length + shortest_length), where `shortest_length` is of the net's shortest trace."""
    if shortest_length is None:
        return BoundedEstimate(float(not alignment.cost), float(not alignment.cost), 1.0)
    value = 1 - alignment.cost / (variant_length + shortest_length)
    lower = value if is_shortest_proven else max(0.0, 1 - alignment.cost / variant_length)
    return BoundedEstimate(value, lower, 1 - alignment.cost_lower_bound / (variant_length + shortest_length))


@dataclass(slots=True)
class _TrieNode:
    trace_count: int = 0  # traces that start with this node's prefix
    children: dict[int, "_TrieNode"] = field(default_factory=dict)


def _build_trie(traces: Iterable[Sequence[int]]) -> _TrieNode:
    root = _TrieNode()
    for trace in traces:
        node = root
        node.trace_count += 1
        for label in trace:
            node = node.children.get(label) or node.children.setdefault(label, _TrieNode())
            node.trace_count += 1
    return root


def compute_flower_precision(traces: Iterable[Sequence[int]], activity_count: int) -> float:
    """Return the precision of the flower model, which enables every activity after every prefix."""
    nodes = [_build_trie(traces)]
    for node in nodes:
        nodes += node.children.values()
    return fmean([len(node.children) for node in nodes], [node.trace_count for node in nodes]) / activity_count


def compute_precision(
    automaton: Automaton, alignments: Sequence[Alignment], variant_lengths: Sequence[int]
) -> BoundedEstimate:
    """Return the fraction of enabled edges that some variant uses, over all prefixes of the aligned model traces."""
    used_count, enabled_count, max_enabled_count, escaping_count = _count_edges(automaton, alignments, 0)
    value = used_count / enabled_count if enabled_count else 1.0
    inexact_alignments = [
        (alignment, length)
        for alignment, length in zip(alignments, variant_lengths, strict=True)
        if not alignment.is_exact
    ]
    if not inexact_alignments and enabled_count == max_enabled_count:
        return BoundedEstimate(value, value, value)
    # For an inexact alignment, the optimal model trace has `length` ± `cost` steps, and may use any edge at any prefix.
    used_count, _, max_enabled_count, escaping_count = _count_edges(
        automaton, [alignment for alignment in alignments if alignment.is_exact], len(inexact_alignments)
    )
    used_count += sum(max(0, length - alignment.cost) for alignment, length in inexact_alignments)
    max_enabled_count += sum(length + alignment.cost + 1 for alignment, length in inexact_alignments) * len(
        automaton.label_indices
    )
    return BoundedEstimate(
        value,
        min(value, used_count / max(1, max_enabled_count)),
        max(value, 1 - escaping_count / max(1, max_enabled_count)),
    )


def _count_edges(
    automaton: Automaton, alignments: Sequence[Alignment], inexact_count: int
) -> tuple[int, int, int, int]:
    """Count the edges that are used, known to be enabled, possibly enabled, and certainly escaping.

    Each prefix counts once per trace that has it. Each of the `inexact_count` alignments that are not in `alignments`
    may use one more edge per prefix.
    """
    root = _build_trie(alignment.model_trace for alignment in alignments)
    used_count = enabled_count = max_enabled_count = escaping_count = 0
    stack: list[tuple[_TrieNode, int | None, bool]] = [(root, 0, True)]
    while stack:
        node, state, is_complete = stack.pop()
        edges = {} if state is None else automaton.edges[state] or {}
        is_complete = is_complete and state is not None and not automaton.flags[state] & INCOMPLETE
        known_edge_count = len(edges) if is_complete else len(edges.keys() | node.children.keys())
        used_count += node.trace_count * len(node.children)
        enabled_count += node.trace_count * known_edge_count
        max_enabled_count += node.trace_count * (known_edge_count if is_complete else len(automaton.label_indices))
        escaping_count += node.trace_count * max(0, known_edge_count - len(node.children) - inexact_count)
        stack += [(child, edges.get(label), is_complete) for label, child in node.children.items()]
    return used_count, enabled_count, max_enabled_count, escaping_count
