"""Minimum Bayes risk decoding, with RapidFuzz as the reference implementation of the similarity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from foretrace.bundle.schema import END_TOKEN
from foretrace.inference.decoding import mbr_decoding

TOKEN_SEQUENCES = st.lists(st.integers(1, 4), min_size=1, max_size=64)


def build_uniform_references(samples):
    offsets, masses = np.cumsum([0, *map(len, samples)]), np.full(len(samples), 1 / len(samples))
    return mbr_decoding.build_references(offsets, np.concatenate(samples), masses, 9)


def find_median_tokens(samples, max_length=64):
    references = build_uniform_references(samples)
    return references.symbol_tokens[mbr_decoding.find_median_sequence(references, max_length)].tolist()


def compute_rapidfuzz_similarity(candidate, samples):
    return np.mean([OSA.normalized_similarity([*candidate, END_TOKEN], [*sample, END_TOKEN]) for sample in samples])


@given(TOKEN_SEQUENCES, st.lists(TOKEN_SEQUENCES, min_size=1, max_size=9))
def test_mean_similarity_equals_rapidfuzz_osa_similarity(candidate, samples):
    samples = [*samples, [1, 2, 3, 4]]
    references = build_uniform_references(samples)
    symbols = np.array([references.symbol_tokens.tolist().index(token) for token in candidate])
    actual = mbr_decoding.compute_mean_similarity(symbols, references, np.empty((3, len(samples)), np.uint64))
    assert actual == pytest.approx(compute_rapidfuzz_similarity(candidate, samples))


@given(st.lists(TOKEN_SEQUENCES, min_size=1, max_size=9))
def test_median_sequence_scores_at_least_as_high_as_every_sample(samples):
    median = find_median_tokens(samples)
    assert (
        compute_rapidfuzz_similarity(median, samples)
        >= max(compute_rapidfuzz_similarity(sample, samples) for sample in samples) - 1e-9
    )


def test_median_sequence_can_differ_from_every_sample():
    samples = [[5, 2, 3, 4], [1, 6, 3, 4], [1, 2, 7, 4], [1, 2, 3, 8]]
    assert find_median_tokens(samples) == [1, 2, 3, 4]


def test_median_sequence_of_long_samples_keeps_common_tokens_and_length():
    tokens = [1, 2, 3] * 30
    samples = [tokens, [*tokens, 4], tokens[:-1], [4, *tokens[1:]], tokens[:5]]
    assert find_median_tokens(samples, 100) == tokens
