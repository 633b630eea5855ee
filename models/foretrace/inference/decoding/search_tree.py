"""The node records of the suffix search tree. Internal to the `decoding` package."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import Float32Array, Int64Array
from foretrace.inference.decoding.ragged_sequences import RaggedSequences
from foretrace.runtime.jit import compile_kernel, compile_without_refcounts

# NODE_DTYPE [nodes]: one root per prefix, then the levels by increasing depth, each ordered by prefix.
NodeArray = NDArray[Any]
NODE_DTYPE = np.dtype(
    [
        ("probability", "f8"),  # of the token sequence from the root to this node
        ("mass", "f8"),  # the fraction of the prefix's samples that pass through this node
        ("ending_mass", "f8"),  # the fraction of the prefix's samples that end at this node
        ("seconds", "f8"),  # from as_of to this event
        ("prefix", "i4"),  # the index in the batch
        ("parent", "i4"),  # the index in the node array; -1 for a root
        ("token", "i4"),
        ("depth", "i4"),
        ("is_in_beam", "?"),
    ],
    align=True,
)


class TreeLevel(NamedTuple):
    """Consecutive nodes of equal depth, from `nodes[start]`, with the decoder's next-token probabilities."""

    start: int
    probabilities: Float32Array  # [nodes, vocabulary]


@compile_without_refcounts
def initialize_root(nodes: NodeArray, prefix: int, mass: float) -> None:
    """Write the root of `prefix` to `nodes[prefix]`. `mass` is 1 if the prefix is sampled, and otherwise 0."""
    root = nodes[prefix]
    root.probability, root.mass, root.ending_mass, root.seconds = 1.0, mass, 0.0, 0.0
    root.prefix, root.parent, root.token, root.depth, root.is_in_beam = prefix, -1, END_TOKEN, 0, True


@compile_without_refcounts
def add_child(nodes: NodeArray, index: int, parent: int, token: int, probability: float, mass: float) -> None:
    """Write a child of `nodes[parent]` to `nodes[index]`.

    `probability` is that of `token` given the parent, and `mass` is the child's fraction of the samples. The child's
    `seconds` stays unset until the decoder has processed `token`.
    """
    child = nodes[index]
    child.probability, child.mass, child.ending_mass = nodes[parent].probability * probability, mass, 0.0
    child.prefix, child.depth = nodes[parent].prefix, nodes[parent].depth + 1
    child.parent, child.token, child.is_in_beam = parent, token, False


def ensure_capacity(nodes: NodeArray, node_count: int, additional_count: int) -> NodeArray:
    """Return `nodes`, or a larger copy if it cannot hold `additional_count` nodes after the first `node_count`."""
    if node_count + additional_count <= len(nodes):
        return nodes
    resized = np.empty(2 * (node_count + additional_count), NODE_DTYPE)
    # Copying bytes is many times faster than copying structured records.
    resized.view(np.uint8)[: node_count * NODE_DTYPE.itemsize] = nodes[:node_count].view(np.uint8)
    return resized


@compile_kernel
def extract_sequences(nodes: NodeArray, leaves: Int64Array) -> RaggedSequences:
    """Follow the parent links from each node index in `leaves` [sequences], and return the root-to-leaf sequences.

    The root is excluded. Times are in seconds from `as_of`.
    """
    offsets = np.zeros(len(leaves) + 1, np.int64)
    for sequence, leaf in enumerate(leaves):
        offsets[sequence + 1] = offsets[sequence] + nodes[leaf].depth
    tokens, seconds = np.empty(offsets[-1], np.int64), np.empty(offsets[-1])
    for sequence, leaf in enumerate(leaves):
        node = leaf
        for index in range(offsets[sequence + 1] - 1, offsets[sequence] - 1, -1):
            tokens[index], seconds[index] = nodes[node].token, nodes[node].seconds
            node = nodes[node].parent
    return RaggedSequences(offsets, tokens, seconds)
