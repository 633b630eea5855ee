"""Minimum Bayes risk (MBR) decoding: the suffix with the highest mean similarity to the sampled suffixes.

A local search starts from the best sample and applies single edits while they raise the similarity. A candidate is
compared with all samples in parallel by Hyyrö's bit-parallel edit distance with transpositions (optimal string
alignment distance), with one machine word per sample.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import BoolArray, Float64Array, Int64Array
from foretrace.inference.decoding.sampling import SampledSuffixes
from foretrace.runtime.jit import compile_kernel, compile_with_fastmath, compile_without_refcounts

WORD_BITS = 64  # positions beyond this are compared by their count only
MAX_PASS_COUNT = 2  # passes of the local search; a third pass almost never finds an improving edit
SIMD_LANE_COUNT = 8  # samples per vector instruction; padding with zero-mass samples is faster than a remainder loop
BitVectors = NDArray[np.uint64]
# Row indices of `columns` [3, samples], which encodes one column of each sample's distance matrix as bit vectors of
# deltas: VP, VN and D0 in Hyyrö's notation.
VERTICAL_POSITIVE, VERTICAL_NEGATIVE, DIAGONAL_ZERO = range(3)


class MbrResult(NamedTuple):
    lengths: Int64Array  # [prefixes]; 0 for a prefix that was not sampled
    tokens: Int64Array  # [max of lengths, prefixes]: the input layout of the gap decoder


class PseudoReferences(NamedTuple):
    """One prefix's samples. Tokens are renumbered as symbols from 1, so cost is independent of the vocabulary size."""

    symbol_tokens: Int64Array  # [symbols]: the token of each symbol
    offsets: Int64Array  # [samples + 1], into `symbols`
    symbols: Int64Array  # the concatenated samples
    masses: Float64Array  # [padded samples]; 0 for padding
    lengths: Int64Array  # [padded samples]
    match_masks: BitVectors  # [symbols, padded samples]: bit `i` is set if position `i` holds the symbol


@compile_kernel
def decode_expected_suffixes(samples: SampledSuffixes, vocabulary_size: int, max_length: int) -> MbrResult:
    """Return the MBR suffix of each prefix in `samples`, with at most `max_length` tokens."""
    prefix_offsets, (offsets, sample_tokens, _), masses = samples
    lengths = np.zeros(len(prefix_offsets) - 1, np.int64)
    tokens = np.zeros((max_length, len(prefix_offsets) - 1), np.int64)
    for prefix in range(len(lengths)):
        start, stop = prefix_offsets[prefix], prefix_offsets[prefix + 1]
        if stop > start:
            references = build_references(offsets[start : stop + 1], sample_tokens, masses[start:stop], vocabulary_size)
            best = find_median_sequence(references, max_length)
            lengths[prefix] = len(best)
            for position, symbol in enumerate(best):
                tokens[position, prefix] = references.symbol_tokens[symbol]
    return MbrResult(lengths, tokens[: max(lengths)])


@compile_kernel
def build_references(
    offsets: Int64Array, sample_tokens: Int64Array, masses: Float64Array, vocabulary_size: int
) -> PseudoReferences:
    """Renumber one prefix's samples as symbols and build their match masks.

    Sample `i` is `sample_tokens[offsets[i]:offsets[i + 1]]`, with the weight `masses[i]`. The per-sample arrays of the
    result are padded to a multiple of SIMD_LANE_COUNT.
    """
    symbols = sample_tokens[offsets[0] : offsets[-1]].copy()
    symbol_by_token = np.zeros(vocabulary_size, np.int64)
    symbol_tokens = [END_TOKEN]
    for position, token in enumerate(symbols):
        if not symbol_by_token[token]:
            symbol_by_token[token] = len(symbol_tokens)
            symbol_tokens.append(token)
        symbols[position] = symbol_by_token[token]
    padded_count = -(-len(masses) // SIMD_LANE_COUNT) * SIMD_LANE_COUNT
    match_masks = np.zeros((len(symbol_tokens), padded_count), np.uint64)
    references = PseudoReferences(
        np.array(symbol_tokens),
        offsets - offsets[0],
        symbols,
        np.zeros(padded_count),
        np.ones(padded_count, np.int64),
        match_masks,
    )
    for sample, mass in enumerate(masses):
        references.masses[sample], references.lengths[sample] = mass, offsets[sample + 1] - offsets[sample]
        for position in range(min(references.lengths[sample], WORD_BITS)):
            match_masks[symbols[references.offsets[sample] + position], sample] |= np.uint64(1) << np.uint64(position)
    return references


@compile_kernel
def find_median_sequence(references: PseudoReferences, max_length: int) -> Int64Array:
    """Return an approximate weighted median string of `references`: at most `max_length` symbols.

    Starts from the sample with the highest mean similarity. Each hill-climbing pass tries, at each of the first
    WORD_BITS positions, to remove up to two symbols and to insert up to one, and accepts every improvement.
    """
    head_columns = np.empty((3, len(references.masses)), np.uint64)
    scratch_columns = np.empty((3, len(references.masses)), np.uint64)
    best, best_score = references.symbols[:0], -1.0
    for sample in range(len(references.offsets) - 1):
        candidate = references.symbols[references.offsets[sample] : references.offsets[sample + 1]]
        score = compute_mean_similarity(candidate, references, scratch_columns)
        if score > best_score:
            best, best_score = candidate, score
    if references.masses.max() > 0.5:  # by the triangle inequality, a majority sample is nearly optimal
        return best

    bigrams, edited = _find_bigrams(references), np.empty(max_length + 1, np.int64)
    previous_edit_position = last_edit_position = WORD_BITS
    for _ in range(MAX_PASS_COUNT):
        initial_score, position = best_score, 0
        _reset_columns(head_columns)  # the state after `best[:position]`, common to all edits at `position`
        # After the position of its last edit, the previous pass has already tried every edit of this sequence.
        while position <= min(len(best), WORD_BITS - 1) and (
            position <= previous_edit_position or best_score > initial_score
        ):
            for removed_count in range(3):
                for symbol in range(len(bigrams)):  # END_TOKEN inserts nothing
                    length = _apply_edit(best, position, removed_count, symbol, bigrams, edited)
                    if length:
                        _copy_columns(head_columns, scratch_columns)
                        score = _complete_similarity(edited[:length], position, references, scratch_columns)
                        if score > best_score + 1e-9:
                            best, best_score, last_edit_position = edited[:length].copy(), score, position
            if position < len(best):
                _advance_columns(best, position, references.match_masks, head_columns)
            position += 1
        if best_score == initial_score:
            break
        previous_edit_position = last_edit_position
    return best


@compile_kernel
def _find_bigrams(references: PseudoReferences) -> BoolArray:
    """Return [symbols, symbols]: whether each ordered pair is adjacent in a sample. END_TOKEN marks both ends."""
    bigrams = np.zeros((len(references.symbol_tokens), len(references.symbol_tokens)), np.bool_)
    for sample in range(len(references.offsets) - 1):
        previous = END_TOKEN
        for symbol in references.symbols[references.offsets[sample] : references.offsets[sample + 1]]:
            bigrams[previous, symbol], previous = True, symbol
        bigrams[previous, END_TOKEN] = True
    return bigrams


@compile_without_refcounts
def _apply_edit(
    sequence: Int64Array, position: int, removed_count: int, symbol: int, bigrams: BoolArray, edited: Int64Array
) -> int:
    """Write `sequence` to `edited`, with `removed_count` symbols at `position` replaced by `symbol`.

    `symbol` END_TOKEN inserts nothing. Returns the edited length, or 0 if the edit is redundant, is out of bounds, or
    creates a pair that is not in `bigrams` [symbols, symbols].
    """
    left = sequence[position - 1] if position else END_TOKEN
    right = sequence[position + removed_count] if position + removed_count < len(sequence) else END_TOKEN
    if not (
        bigrams[left, right] and removed_count > 0
        if symbol == END_TOKEN
        else bigrams[left, symbol] and bigrams[symbol, right]
    ):
        return 0
    length = len(sequence) - removed_count + (symbol != END_TOKEN)
    if (
        position + removed_count > len(sequence)
        or length >= len(edited)
        or (removed_count and symbol == sequence[position])
    ):
        return 0
    for index in range(length):
        edited[index] = sequence[index if index < position else max(0, index + len(sequence) - length)]
    if symbol != END_TOKEN:
        edited[position] = symbol
    return length


@compile_without_refcounts
def compute_mean_similarity(candidate: Int64Array, references: PseudoReferences, columns: BitVectors) -> float:
    """Return the mass-weighted sum of `1 - distance / max length` between `candidate` [length] and the samples.

    Both lengths include the end of the case as one step. `columns` [3, padded samples] is scratch space.
    """
    _reset_columns(columns)
    return _complete_similarity(candidate, 0, references, columns)


@compile_without_refcounts
def _reset_columns(columns: BitVectors) -> None:
    """Set `columns` [3, samples] to the distance matrix column of the empty candidate: all vertical deltas are +1."""
    for sample in range(columns.shape[1]):
        columns[VERTICAL_POSITIVE, sample] = ~np.uint64(0)
        columns[VERTICAL_NEGATIVE, sample] = 0
        columns[DIAGONAL_ZERO, sample] = 0


@compile_without_refcounts
def _copy_columns(source: BitVectors, destination: BitVectors) -> None:
    """Copy `source` [3, samples] to `destination` element by element, since slice assignment may allocate."""
    for row in range(len(source)):
        for sample in range(source.shape[1]):
            destination[row, sample] = source[row, sample]


@compile_without_refcounts
def _advance_columns(candidate: Int64Array, position: int, match_masks: BitVectors, columns: BitVectors) -> None:
    """Advance `columns` [3, samples] by the symbol `candidate[position]`: one step of Hyyrö's recurrence.

    `match_masks` has shape [symbols, samples].
    """
    low_bit = np.uint64(1)
    symbol = candidate[position]
    previous_symbol = candidate[position - 1] if position else END_TOKEN
    for sample in range(columns.shape[1]):
        matches = match_masks[symbol, sample]
        vertical_positive = columns[VERTICAL_POSITIVE, sample]
        vertical_negative = columns[VERTICAL_NEGATIVE, sample]
        transpositions = ((~columns[DIAGONAL_ZERO, sample] & matches) << low_bit) & match_masks[previous_symbol, sample]
        diagonal_zero = (
            (((matches & vertical_positive) + vertical_positive) ^ vertical_positive)
            | matches
            | vertical_negative
            | transpositions
        )
        horizontal_positive = ((vertical_negative | ~(diagonal_zero | vertical_positive)) << low_bit) | low_bit
        columns[VERTICAL_POSITIVE, sample] = ((diagonal_zero & vertical_positive) << low_bit) | ~(
            diagonal_zero | horizontal_positive
        )
        columns[VERTICAL_NEGATIVE, sample] = horizontal_positive & diagonal_zero
        columns[DIAGONAL_ZERO, sample] = diagonal_zero


@compile_with_fastmath
def _complete_similarity(candidate: Int64Array, start: int, references: PseudoReferences, columns: BitVectors) -> float:
    """Advance `columns` [3, samples] over `candidate[start:]`, and return the mean similarity to the samples.

    `columns` must hold the state after `candidate[:start]`. Each distance is the sum of the last column's vertical
    deltas and its top cell, plus the difference in the number of symbols beyond WORD_BITS.
    """
    head_length, similarity = min(len(candidate), WORD_BITS), 0.0
    for position in range(start, head_length):
        _advance_columns(candidate, position, references.match_masks, columns)
    for sample, length in enumerate(references.lengths):
        length_mask = ~np.uint64(0) >> np.uint64(WORD_BITS - min(length, WORD_BITS))
        distance = (
            head_length
            + _count_set_bits(columns[VERTICAL_POSITIVE, sample] & length_mask)
            - _count_set_bits(columns[VERTICAL_NEGATIVE, sample] & length_mask)
        )
        distance += abs(max(length - WORD_BITS, 0) - (len(candidate) - head_length))
        similarity += references.masses[sample] * (1 - distance / (max(length, len(candidate)) + 1))
    return similarity


@compile_without_refcounts
def _count_set_bits(word: np.uint64) -> int:
    """Return the population count of the 64-bit `word`, by Kernighan's method."""
    bit_count = 0
    while word:  # LLVM compiles this loop to one popcount instruction
        word &= word - np.uint64(1)
        bit_count += 1
    return bit_count
