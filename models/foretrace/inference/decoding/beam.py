"""Beam search kernels. Each call processes one tree level of one prefix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrace.bundle.schema import END_TOKEN
from foretrace.inference.decoding.search_tree import NodeArray, TreeLevel, add_child
from foretrace.runtime.jit import compile_kernel, compile_without_refcounts

MIN_BEAM_SIZE = 5  # a beam size of 1 is greedy decoding, which often misses the most probable suffix
FinishedHypotheses = NDArray[Any]  # HYPOTHESIS_DTYPE [top_k]: a prefix's best finished suffixes, best first
HYPOTHESIS_DTYPE = np.dtype([("probability", "f8"), ("node", "i4"), ("is_truncated", "?")], align=True)


@compile_without_refcounts
def record_finished_hypotheses(
    nodes: NodeArray, level: TreeLevel, hypotheses: FinishedHypotheses, is_last_level: bool
) -> None:
    """Score each beam node of `level` as a finished suffix, and insertion-sort it into `hypotheses` [top_k].

    The score is the node's probability times that of END_TOKEN. If `is_last_level` and END_TOKEN has a probability
    below 0.5, the suffix is marked as truncated, and its score is the total probability of all its continuations.
    """
    for row in range(len(level.probabilities)):
        node, end_probability = nodes[level.start + row], level.probabilities[row, END_TOKEN]
        if node.is_in_beam:
            is_truncated = is_last_level and end_probability < 0.5
            probability = node.probability * (1.0 if is_truncated else end_probability)
            index = len(hypotheses)
            while index and hypotheses[index - 1].probability < probability:
                index -= 1
                if index + 1 < len(hypotheses):
                    hypotheses[index + 1] = hypotheses[index]
            if index < len(hypotheses):
                hypothesis = hypotheses[index]
                hypothesis.probability, hypothesis.node = probability, level.start + row
                hypothesis.is_truncated = is_truncated


@compile_kernel
def expand_beam(
    nodes: NodeArray, level: TreeLevel, hypotheses: FinishedHypotheses, first_child: int, node_count: int
) -> int:
    """Run one beam search step on `level`, appending children at `node_count`. Return the new node count.

    The beam takes the `max(top_k, MIN_BEAM_SIZE)` most probable continuations, and prunes those that are not more
    probable than the last of `hypotheses` [top_k]. A continuation that is already among the sampled children,
    `nodes[first_child:node_count]`, reuses that node. A candidate is encoded as `row * vocabulary_size + token`.
    """
    beam_size, vocabulary_size = max(len(hypotheses), MIN_BEAM_SIZE), level.probabilities.shape[1]
    scores, candidates = np.full(beam_size, hypotheses[-1].probability), np.full(beam_size, -1)
    for row in range(len(level.probabilities)):
        node = nodes[level.start + row]
        if node.is_in_beam:
            parent_probability = node.probability
            for token in range(END_TOKEN + 1, vocabulary_size):
                score = parent_probability * level.probabilities[row, token]
                if score > scores[-1]:
                    index = beam_size - 1
                    while index and scores[index - 1] < score:
                        scores[index], candidates[index] = scores[index - 1], candidates[index - 1]
                        index -= 1
                    scores[index], candidates[index] = score, row * vocabulary_size + token
    for candidate in candidates:
        if candidate >= 0:
            row, token = divmod(candidate, vocabulary_size)
            child = first_child
            while child < node_count and (nodes[child].parent != level.start + row or nodes[child].token != token):
                child += 1
            if child == node_count:
                add_child(nodes, child, level.start + row, token, level.probabilities[row, token], 0.0)
                node_count += 1
            nodes[child].is_in_beam = True
    return node_count
