"""A ragged array of suffixes: concatenated tokens and times, with offsets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import Float32Array, Float64Array, Int64Array
from foretrace.runtime.jit import compile_kernel


class RaggedSequences(NamedTuple):
    """Concatenated suffixes. Sequence `i` is the slice `offsets[i]:offsets[i + 1]` of `tokens` and `seconds`."""

    offsets: Int64Array  # [sequences + 1]
    tokens: Int64Array  # [steps]
    seconds: Float64Array  # [steps], from as_of to each step

    def to_token_lists(self) -> list[list[int]]:
        tokens = self.tokens.tolist()
        return [tokens[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def prepend_steps(self, tokens: Int64Array) -> "RaggedSequences":
        """Insert `tokens` [sequences] at the start of the sequences, at 0 seconds. END_TOKEN inserts nothing."""
        is_inserted = tokens != END_TOKEN
        indices, shifts = self.offsets[:-1][is_inserted], np.pad(is_inserted.cumsum(), (1, 0))
        return RaggedSequences(
            self.offsets + shifts,
            np.insert(self.tokens, indices, tokens[is_inserted]),
            np.insert(self.seconds, indices, 0),
        )


@compile_kernel
def from_columns(lengths: Int64Array, tokens: Int64Array, gaps: Float32Array) -> RaggedSequences:
    """Convert padded `tokens` and `gaps` [max length, sequences] with `lengths` [sequences] to ragged form.

    `gaps` holds the seconds before each token. Their cumulative sums become the result's `seconds`.
    """
    offsets = np.zeros(len(lengths) + 1, np.int64)
    for sequence, length in enumerate(lengths):
        offsets[sequence + 1] = offsets[sequence] + length
    flat_tokens, seconds = np.empty(offsets[-1], np.int64), np.empty(offsets[-1])
    for sequence, length in enumerate(lengths):
        elapsed_seconds = 0.0
        for step in range(length):
            elapsed_seconds += gaps[step, sequence]
            flat_tokens[offsets[sequence] + step] = tokens[step, sequence]
            seconds[offsets[sequence] + step] = elapsed_seconds
    return RaggedSequences(offsets, flat_tokens, seconds)
