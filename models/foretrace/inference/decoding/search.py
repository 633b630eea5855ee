"""Batched beam search and sampling over one shared tree of suffixes, and greedy decoding.

Each tree level takes one decoder call. A suffix that is both in the beam and sampled, or sampled several times, is a
single node with a single decoder state. Finished suffixes are removed from the batch.
"""

from typing import NamedTuple

import numpy as np

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from foretrace.inference.decoding import beam, sampling
from foretrace.inference.decoding.beam import FinishedHypotheses
from foretrace.inference.decoding.ragged_sequences import RaggedSequences
from foretrace.inference.decoding.sampling import SampledSuffixes
from foretrace.inference.decoding.search_tree import (
    NODE_DTYPE,
    NodeArray,
    TreeLevel,
    ensure_capacity,
    extract_sequences,
    initialize_root,
)
from foretrace.inference.onnx_sessions import EncoderOutput, OnnxSessions
from foretrace.runtime.jit import compile_kernel

INITIAL_CAPACITY_LEVELS = 12  # in levels of maximum width; untouched memory pages are never committed


class DecodingOptions(NamedTuple):
    """The parameters of `search_suffixes`. The arrays have shape [prefixes]."""

    top_k: Int64Array
    sample_counts: Int64Array  # 0 disables sampling
    tail_masses: Float64Array  # sampling stops when at most this fraction of the samples is unfinished
    max_length: int  # of a suffix, in tokens
    use_sampling_temperature: bool


class BeamHypotheses(NamedTuple):
    """Each prefix's most probable suffixes, best first. An unused entry has probability 0."""

    probabilities: Float64Array  # [prefixes, max top_k]
    is_truncated: BoolArray  # [prefixes, max top_k]: the suffix was cut at `max_length`
    sequences: RaggedSequences  # prefixes * max top_k sequences, in row-major order


class DecodingResult(NamedTuple):
    beams: BeamHypotheses
    samples: SampledSuffixes
    next_event_seconds: Float64Array  # [prefixes]: the weighted median over the candidate next activities


def search_suffixes(sessions: OnnxSessions, encoded: EncoderOutput, options: DecodingOptions) -> DecodingResult:
    """Run beam search and sampling for all prefixes in `encoded`, until no suffix is unfinished."""
    prefix_count = len(options.top_k)
    max_level_width = int(2 * options.sample_counts.sum() + options.top_k.sum()) + beam.MIN_BEAM_SIZE * prefix_count
    nodes = np.empty(INITIAL_CAPACITY_LEVELS * max_level_width, NODE_DTYPE)
    hypotheses = np.zeros((prefix_count, options.top_k.max()), beam.HYPOTHESIS_DTYPE)
    _initialize_roots(nodes, options)

    state, level, gaps = encoded.state, TreeLevel(0, encoded.next_probabilities), np.zeros(prefix_count, np.float32)
    while True:
        node_count = level.start + len(gaps)
        nodes = ensure_capacity(nodes, node_count, max_level_width)
        parents, tokens = _expand_level(nodes, level, gaps, options, hypotheses)
        if not len(tokens):
            break
        state, probabilities, gaps = sessions.run_decoder(state, parents, tokens)
        level = TreeLevel(node_count, probabilities)

    nodes = nodes[:node_count]
    sequences = extract_sequences(nodes, hypotheses["node"].astype(np.int64).ravel())
    return DecodingResult(
        beams=BeamHypotheses(hypotheses["probability"].copy(), hypotheses["is_truncated"].copy(), sequences),
        samples=sampling.collect_samples(nodes, prefix_count),
        next_event_seconds=_compute_next_event_seconds(nodes, prefix_count),
    )


def decode_greedy_suffixes(sessions: OnnxSessions, encoded: EncoderOutput, max_length: int) -> list[list[int]]:
    """Return each prefix's suffix by greedy decoding, with at most `max_length` tokens. An evaluation baseline."""
    suffixes: list[list[int]] = [[] for _ in encoded.next_probabilities]
    state, prefix_indices, tokens = encoded.state, np.arange(len(suffixes)), encoded.next_probabilities.argmax(axis=1)
    for _ in range(max_length):
        unfinished_rows = np.flatnonzero(tokens != END_TOKEN)
        if not len(unfinished_rows):
            break
        prefix_indices, tokens = prefix_indices[unfinished_rows], tokens[unfinished_rows]
        for prefix, token in zip(prefix_indices.tolist(), tokens.tolist(), strict=True):
            suffixes[prefix].append(token)
        state, probabilities, _ = sessions.run_decoder(state, unfinished_rows, tokens)
        tokens = probabilities.argmax(axis=1)
    return suffixes


@compile_kernel
def _initialize_roots(nodes: NodeArray, options: DecodingOptions) -> None:
    """Write one root per prefix to `nodes[:prefixes]`, with sample mass 1 if the prefix is sampled."""
    for prefix, sample_count in enumerate(options.sample_counts):
        initialize_root(nodes, prefix, 1.0 if sample_count else 0.0)


@compile_kernel
def _expand_level(
    nodes: NodeArray, level: TreeLevel, gaps: Float32Array, options: DecodingOptions, hypotheses: FinishedHypotheses
) -> tuple[Int64Array, Int64Array]:
    """Set the times of the nodes in `level` from `gaps` [level nodes], in seconds, and append their children.

    Updates `hypotheses` [prefixes, max top_k]. Returns the next decoder inputs, both of shape [children]: the row of
    each child's parent within `level`, and each child's token.
    """
    level_stop = level.start + len(gaps)
    for row, node in enumerate(nodes[level.start : level_stop]):
        if node.depth:
            node.seconds = nodes[node.parent].seconds + gaps[row]

    node_count, prefix_start = level_stop, level.start
    while prefix_start < level_stop:
        prefix, prefix_stop = nodes[prefix_start].prefix, prefix_start
        while prefix_stop < level_stop and nodes[prefix_stop].prefix == prefix:
            prefix_stop += 1
        prefix_level = TreeLevel(
            prefix_start, level.probabilities[prefix_start - level.start : prefix_stop - level.start]
        )
        node_count = _expand_prefix(
            nodes, prefix_level, options, hypotheses[prefix, : options.top_k[prefix]], node_count
        )
        prefix_start = prefix_stop

    parents, tokens = np.empty(node_count - level_stop, np.int64), np.empty(node_count - level_stop, np.int64)
    for row, child in enumerate(nodes[level_stop:node_count]):
        parents[row], tokens[row] = child.parent - level.start, child.token
    return parents, tokens


@compile_kernel
def _expand_prefix(
    nodes: NodeArray, level: TreeLevel, options: DecodingOptions, hypotheses: FinishedHypotheses, node_count: int
) -> int:
    """Run one sampling step and one beam search step on a prefix's slice of a level. Return the new node count.

    `hypotheses` [top_k] holds that prefix's finished suffixes. No child is added at depth `options.max_length`.
    """
    prefix, first_child = nodes[level.start].prefix, node_count
    is_last_level = nodes[level.start].depth == options.max_length
    if not sampling.try_stop_sampling(nodes, level, np.inf if is_last_level else options.tail_masses[prefix]):
        sampling_probabilities = (
            sampling.apply_temperature(level.probabilities) if options.use_sampling_temperature else level.probabilities
        )
        node_count = sampling.expand_samples(
            nodes, level, sampling_probabilities, options.sample_counts[prefix], node_count
        )
    beam.record_finished_hypotheses(nodes, level, hypotheses, is_last_level)
    return node_count if is_last_level else beam.expand_beam(nodes, level, hypotheses, first_child, node_count)


@compile_kernel
def _compute_next_event_seconds(nodes: NodeArray, prefix_count: int) -> Float64Array:
    """Return [prefixes]: the probability-weighted median of the seconds from `as_of` to each root's children.

    The result is infinite for a root without children.
    """
    seconds, start = np.full(prefix_count, np.inf), prefix_count
    for prefix in range(prefix_count):
        stop, total_probability = start, 0.0
        while stop < len(nodes) and nodes[stop].parent == prefix:
            stop, total_probability = stop + 1, total_probability + nodes[stop].probability
        for candidate in nodes[start:stop]:
            cumulative_probability = 0.0
            for sibling in nodes[start:stop]:
                cumulative_probability += sibling.probability * (sibling.seconds <= candidate.seconds)
            if cumulative_probability >= total_probability / 2:
                seconds[prefix] = min(seconds[prefix], candidate.seconds)
        start = stop
    return seconds
