"""Optimal alignments by uniform-cost search on the product of a trace and a lazily expanded `Automaton`.

A synchronous move costs 0. A log move (a step of the variant that the net does not replay) and a model move (a step of
the net that is missing from the variant) cost 1. Moves are tried in a fixed order: synchronous move, log move, then
model moves alphabetically by label. That order breaks ties, so the result does not depend on element ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from foretrace.core.arrays import Int64Array
from foretrace.petri.automaton import ACCEPTING, DEAD, INCOMPLETE, NO_INDEX, Automaton
from foretrace.runtime.jit import compile_kernel

LOG_MOVE = -1  # a move is encoded as LOG_MOVE, 2 * label (synchronous move) or 2 * label + 1 (model move)
DEFAULT_WORK_UNITS = 12_000_000  # for `WorkBudget`: about 3 million units per second, and 30 MB per million
MAX_SEARCH_STEPS = 3_000_000_000  # of `_search_alignment`, over all variants: about 15 seconds
MAX_SEARCH_ROUNDS = 30
MAX_REQUESTED_STATES = 32  # INCOMPLETE states that one search may request for expansion


@dataclass(frozen=True)
class Alignment:
    moves: list[int]
    cost: int
    cost_lower_bound: int  # on the cost of an optimal alignment
    is_exact: bool  # whether the fully expanded automaton would give the same alignment

    @property
    def is_undecided(self) -> bool:
        """True if the cost bounds do not determine whether the variant fits."""
        return self.cost > 0 and not self.cost_lower_bound

    @property
    def model_trace(self) -> list[int]:
        """The label indices of the synchronous moves and model moves."""
        return [move >> 1 for move in self.moves if move != LOG_MOVE]


def align_variants(
    automaton: Automaton, variants: Sequence[Sequence[str]], shortest_trace: Sequence[str] | None
) -> list[Alignment]:
    """Return an alignment for each variant. `shortest_trace` is a complete trace of the net, if one is known.

    Each round searches the known part of `automaton` and then expands the INCOMPLETE states that the searches reached.
    The rounds end when every alignment is exact or a limit is reached.
    """
    traces = [automaton.encode_trace(variant) for variant in variants]
    model_moves = [2 * label + 1 for label in automaton.encode_trace(shortest_trace or ())]
    alignments = [
        Alignment([LOG_MOVE] * len(trace) + model_moves, len(trace) + len(model_moves), trace.count(NO_INDEX), False)
        for trace in traces
    ]
    automaton.accepts_trace(shortest_trace or ())  # expands the states on one path to an accepting state
    pending_indices = []
    for index, (variant, trace) in enumerate(zip(variants, traces, strict=True)):
        if is_accepted := automaton.accepts_trace(variant):
            alignments[index] = Alignment([2 * label for label in trace], 0, 0, True)
        else:
            alignments[index] = replace(
                alignments[index], cost_lower_bound=max(alignments[index].cost_lower_bound, int(is_accepted is False))
            )
            pending_indices.append(index)
    if pending_indices:
        _expand_breadth_first(automaton)

    remaining_steps, has_expanded_paths = MAX_SEARCH_STEPS, False
    for _ in range(MAX_SEARCH_ROUNDS):
        if not pending_indices or remaining_steps <= 0:
            break
        csr_arrays, request_counts = automaton.to_csr_arrays(), np.zeros(len(automaton.states), np.int64)
        visited_bits = np.zeros(
            ((1 + max(len(traces[index]) for index in pending_indices)) * len(request_counts) + 7) // 8, np.uint8
        )
        nodes = np.empty((min(8 * len(visited_bits), 4_000_000), 4), np.int64)
        steps_per_search = max(remaining_steps // (2 * len(pending_indices)), 1000)
        for index in pending_indices:
            moves, cost, lower_bound, is_exact, step_count = _search_alignment(
                np.array(traces[index], np.int64), *csr_arrays, steps_per_search, visited_bits, nodes, request_counts
            )
            best_alignment, remaining_steps = alignments[index], remaining_steps - step_count
            lower_bound = max(lower_bound, best_alignment.cost_lower_bound)
            alignments[index] = (
                Alignment(moves.tolist(), cost, lower_bound, is_exact)
                if 0 <= cost <= best_alignment.cost
                else Alignment(best_alignment.moves, best_alignment.cost, lower_bound, False)
            )
        pending_indices = [index for index in pending_indices if not alignments[index].is_exact]
        budget_before_expansion = automaton.budget.remaining
        if not has_expanded_paths:
            has_expanded_paths = True
            _expand_greedy_paths(
                automaton, [traces[index] for index in pending_indices if alignments[index].cost >= len(traces[index])]
            )
        for state in np.argsort(-request_counts, kind="stable")[: np.count_nonzero(request_counts)].tolist():
            automaton.expand_state(state)
        if (
            automaton.budget.remaining == budget_before_expansion
            and remaining_steps // (2 * len(pending_indices) + 1) < 2 * steps_per_search
        ):
            break  # no state was expanded, and another round would not double `steps_per_search`
    return alignments


def _expand_breadth_first(automaton: Automaton) -> None:
    """Expand states with up to 25% of the remaining budget. That completes most automata, and saves search rounds."""
    reserved_budget = 0.75 * automaton.budget.remaining
    for state, flags in enumerate(automaton.flags):
        if automaton.budget.remaining < reserved_budget:
            break
        if not flags & DEAD:
            automaton.expand_state(state)


def _expand_greedy_paths(automaton: Automaton, traces: list[list[int]]) -> None:
    """Expand a path per trace that replays its enabled steps and then terminates, with up to 50% of the budget.

    This puts a low-cost alignment within the explored part of `automaton`.
    """
    reserved_budget = 0.5 * automaton.budget.remaining
    for trace in traces:
        if automaton.budget.remaining < reserved_budget:
            break
        state, prefix = 0, []
        for label in trace:
            target = automaton.expand_state(state).get(label)
            if target is not None and not automaton.flags[target] & DEAD:
                state = target
                prefix.append(automaton.net.labels[label])
        suffix, _ = automaton.marking_space.find_completion(automaton.states[state], 300, token_penalty=3)
        automaton.accepts_trace(prefix + (suffix or []))


@compile_kernel
def _search_alignment(
    trace: Int64Array,
    edge_offsets: Int64Array,
    edge_labels: Int64Array,
    edge_targets: Int64Array,
    flags: Int64Array,
    max_steps: int,
    visited_bits: NDArray[np.uint8],
    nodes: Int64Array,
    request_counts: Int64Array,
) -> tuple[Int64Array, int, int, bool, int]:
    """Search (trace position, state) pairs breadth first by cost, for about `max_steps` steps at most.

    `trace` [length] has label indices. The next four arrays come from `Automaton.to_csr_arrays`.
    `visited_bits` is a bit set of size (length + 1) * states, which is all zero on entry and on return.
    `nodes` [capacity, 4] is a buffer for rows of (position, state, parent row, move).
    `request_counts` [states] is incremented for the first MAX_REQUESTED_STATES visits to INCOMPLETE states.

    Returns the moves, their cost (-1 if no alignment was found), a lower bound on the optimal cost, whether the result
    is exact, and the number of steps used.
    """
    unknown_label_counts = np.zeros(len(trace) + 1, np.int64)  # in trace[position:]; each requires a log move
    for position in range(len(trace) - 1, -1, -1):
        unknown_label_counts[position] = unknown_label_counts[position + 1] + (trace[position] == NO_INDEX)
    node_count, current_node, level_end, cost, step_count = 0, -1, 0, 0, 0
    lower_bound, incomplete_count, final_node = 1 << 30, 0, -1
    while final_node < 0 and current_node < node_count and step_count < max_steps and node_count < len(nodes):
        if current_node == level_end:
            level_end, cost = node_count, cost + 1
        source_state = nodes[current_node, 1] if current_node >= 0 else 0
        # The index before the state's first edge represents the log move. Node -1 only creates the root.
        for edge in range(edge_offsets[source_state] - 1, edge_offsets[source_state + 1] if current_node >= 0 else 0):
            if current_node < 0:
                position, state, move = 0, 0, LOG_MOVE
            elif edge < edge_offsets[source_state]:
                position, state, move = nodes[current_node, 0] + 1, source_state, LOG_MOVE
            else:
                position, state, move = nodes[current_node, 0], edge_targets[edge], 2 * edge_labels[edge] + 1
            parent = current_node
            step_count += 1
            # Synchronous moves cost 0, so the nodes that they reach join the same level.
            while position <= len(trace) and state != NO_INDEX and not flags[state] & DEAD:
                bit_index = position * len(flags) + state
                if visited_bits[bit_index >> 3] >> (bit_index & 7) & 1:
                    break
                if node_count == len(nodes):
                    step_count = max(step_count, max_steps)
                    break
                visited_bits[bit_index >> 3] |= 1 << (bit_index & 7)
                nodes[node_count, 0], nodes[node_count, 1], nodes[node_count, 2], nodes[node_count, 3] = (
                    position,
                    state,
                    parent,
                    move,
                )
                parent, node_count = node_count, node_count + 1
                if position == len(trace) and flags[state] & ACCEPTING:
                    final_node = parent
                    break
                if flags[state] & INCOMPLETE:
                    lower_bound, incomplete_count = (
                        min(lower_bound, cost + unknown_label_counts[position]),
                        incomplete_count + 1,
                    )
                    request_counts[state] += incomplete_count <= MAX_REQUESTED_STATES
                if position == len(trace):
                    break
                next_state = NO_INDEX
                for candidate_edge in range(edge_offsets[state], edge_offsets[state + 1]):
                    if edge_labels[candidate_edge] == trace[position]:
                        next_state = edge_targets[candidate_edge]
                position, state, move = position + 1, next_state, 2 * trace[position]
                step_count += 2
            if final_node >= 0 or node_count == len(nodes):
                break
        current_node += 1

    for node in range(node_count):
        visited_bits[(nodes[node, 0] * len(flags) + nodes[node, 1]) >> 3] = 0
    moves = np.empty(node_count, np.int64)
    node, start_index = final_node, node_count
    while node > 0:
        start_index -= 1
        moves[start_index], node = nodes[node, 3], nodes[node, 2]
    return (
        moves[start_index:].copy(),
        cost if final_node >= 0 else -1,
        min(lower_bound, cost),
        final_node >= 0 and lower_bound > cost,
        step_count,
    )
