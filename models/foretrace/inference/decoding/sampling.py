"""Deterministic suffix sampling by systematic resampling, which has lower variance than independent draws."""

from typing import NamedTuple

import numpy as np

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import Float32Array, Float64Array, Int64Array
from foretrace.inference.decoding.ragged_sequences import RaggedSequences
from foretrace.inference.decoding.search_tree import NodeArray, TreeLevel, add_child, extract_sequences
from foretrace.runtime.jit import compile_kernel, compile_with_fastmath, compile_without_refcounts

# Its multiples modulo 1 are a low-discrepancy sequence, which gives each level a different resampling offset.
GOLDEN_RATIO_CONJUGATE = 0.618033988749895


class SampledSuffixes(NamedTuple):
    """Weighted samples. Prefix `n` has the sequences `prefix_offsets[n]:prefix_offsets[n + 1]`, which may be none."""

    prefix_offsets: Int64Array  # [prefixes + 1]
    sequences: RaggedSequences
    masses: Float64Array  # [sequences]: each sequence's fraction of its prefix's samples


@compile_kernel
def apply_temperature(probabilities: Float32Array) -> Float32Array:
    """Return `probabilities` [rows, vocabulary] at temperature 2/3: raised to the power 1.5 and renormalized."""
    scaled_probabilities = np.empty_like(probabilities)
    for row in range(len(scaled_probabilities)):
        _apply_temperature_to_row(probabilities[row], scaled_probabilities[row])
    return scaled_probabilities


@compile_with_fastmath
def _apply_temperature_to_row(probabilities: Float32Array, scaled_probabilities: Float32Array) -> None:
    """Write `probabilities ** 1.5` [vocabulary], normalized to sum to 1, to `scaled_probabilities`."""
    total = np.float32(0)
    for token in range(len(scaled_probabilities)):
        scaled_probabilities[token] = probabilities[token] * np.sqrt(probabilities[token])
        total += scaled_probabilities[token]
    scale = np.float32(1) / total
    for token in range(len(scaled_probabilities)):
        scaled_probabilities[token] *= scale


@compile_without_refcounts
def try_stop_sampling(nodes: NodeArray, level: TreeLevel, tail_mass: float) -> bool:
    """End one prefix's samples at `level` if their total mass is at most `tail_mass`. Return whether they ended."""
    level_nodes, remaining_mass = nodes[level.start : level.start + len(level.probabilities)], 0.0
    for node in level_nodes:
        remaining_mass += node.mass
    if remaining_mass > tail_mass:
        return False
    for node in level_nodes:
        node.ending_mass = node.mass
    return True


@compile_kernel
def expand_samples(
    nodes: NodeArray, level: TreeLevel, sampling_probabilities: Float32Array, sample_count: int, node_count: int
) -> int:
    """Extend one prefix's samples by one token, appending children at `node_count`. Return the new node count.

    `sampling_probabilities` has shape [level nodes, vocabulary]. A branch with a mass of at least `1 / sample_count`
    keeps its exact mass. The others are thinned by systematic resampling, and each selected one gets the mass `1 /
    sample_count`. At most `2 * sample_count` children are added.
    """
    unit_mass, max_node_count = 1.0 / sample_count, node_count + 2 * sample_count
    residual_mass = unit_mass * ((0.5 + GOLDEN_RATIO_CONJUGATE * nodes[level.start].depth) % 1.0)
    token_masses = np.zeros(sampling_probabilities.shape[1], np.float32)
    for row in range(len(sampling_probabilities)):
        parent_mass = np.float32(nodes[level.start + row].mass)
        for token in range(len(token_masses)):
            token_masses[token] += parent_mass * sampling_probabilities[row, token]
    for token, token_mass in enumerate(token_masses):
        if residual_mass + token_mass < unit_mass:  # true for most of a large vocabulary; skips the rows
            residual_mass += token_mass
            continue
        for row in range(len(sampling_probabilities)):
            parent = level.start + row
            mass = nodes[parent].mass * sampling_probabilities[row, token]
            if mass < unit_mass:
                residual_mass += mass
                if residual_mass < unit_mass:
                    continue
                residual_mass, mass = residual_mass - unit_mass, unit_mass
            if token == END_TOKEN:
                nodes[parent].ending_mass = mass
            elif node_count < max_node_count:
                add_child(nodes, node_count, parent, token, level.probabilities[row, token], mass)
                node_count += 1
    return node_count


@compile_kernel
def collect_samples(nodes: NodeArray, prefix_count: int) -> SampledSuffixes:
    """Return the sequences and masses of the `nodes` at which samples end, grouped by prefix with a counting sort."""
    prefix_offsets = np.zeros(prefix_count + 1, np.int64)
    for node in nodes:
        prefix_offsets[node.prefix + 1] += node.ending_mass > 0
    for prefix in range(prefix_count):
        prefix_offsets[prefix + 1] += prefix_offsets[prefix]
    leaves = np.empty(prefix_offsets[-1], np.int64)
    masses = np.empty(prefix_offsets[-1])
    write_indices = prefix_offsets.copy()
    for index, node in enumerate(nodes):
        if node.ending_mass > 0:
            leaves[write_indices[node.prefix]], masses[write_indices[node.prefix]] = index, node.ending_mass
            write_indices[node.prefix] += 1
    return SampledSuffixes(prefix_offsets, extract_sequences(nodes, leaves), masses)


@compile_kernel
def compute_occurrence_probabilities(samples: SampledSuffixes, vocabulary_size: int) -> Float64Array:
    """Return [prefixes, vocabulary]: the mass fraction of each prefix's samples that contain each token."""
    prefix_offsets, (offsets, tokens, _), masses = samples
    probabilities = np.zeros((len(prefix_offsets) - 1, vocabulary_size))
    last_sequence_by_token = np.full(vocabulary_size, -1)
    for prefix in range(len(probabilities)):
        total_mass = masses[prefix_offsets[prefix] : prefix_offsets[prefix + 1]].sum()
        for sequence in range(prefix_offsets[prefix], prefix_offsets[prefix + 1]):
            for token in tokens[offsets[sequence] : offsets[sequence + 1]]:
                if last_sequence_by_token[token] != sequence:
                    last_sequence_by_token[token] = sequence
                    probabilities[prefix, token] = min(
                        1.0, probabilities[prefix, token] + masses[sequence] / total_mass
                    )
    return probabilities
