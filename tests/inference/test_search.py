"""Beam search and sampling, on a small random network exported to ONNX."""

import copy
import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
import torch

from foretrace.bundle.schema import END_TOKEN, Calibration, EncodingSchema
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.decoding import sampling, search
from foretrace.inference.engine import Engine
from foretrace.inference.schemas import PredictionOptions
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.survival.censoring import read_censored_log
from foretrace.training.data.examples import PrefixDataset
from foretrace.training.data.feature_selection import FeatureSelection
from foretrace.training.data.schema_builder import build_schema
from foretrace.training.suffix.cells import DECODER_CLASSES
from foretrace.training.suffix.network import SuffixGenerator
from foretrace.training.suffix.onnx_export import export_graphs
from foretrace.training.suffix.presets import DEFAULT_NETWORK

MAX_SUFFIX_LENGTH = 3


@pytest.fixture(scope="module", params=DECODER_CLASSES)
def random_model(request):
    times = ["2024-01-01", "2024-01-02", "2024-01-05"]
    log = read_censored_log(pl.DataFrame({"case": list("111222"), "activity": list("abccab"), "time": times * 2}))
    dataset = PrefixDataset(log, build_schema(log, FeatureSelection(), 2), torch.device("cpu"))
    torch.manual_seed(0)
    network = DEFAULT_NETWORK.replace_fields(decoder=request.param, layers=2, decoder_units=8)
    generator = SuffixGenerator(dataset.schema, network).eval()
    for weight in (*generator.decoder.parameters(), generator.next_token_head.weight):
        torch.nn.init.normal_(weight, std=0.9)
    engine = Engine.from_files(dataset.schema, Calibration(), export_graphs(generator, dataset), RuntimeConfig())
    return dataset, generator, engine


@torch.no_grad()
def compute_suffix_probabilities(dataset, generator, row):
    """Return the teacher-forced probability of every suffix, from PyTorch. A truncated one omits its END_TOKEN."""
    batch, probabilities = dataset.build_minibatch(np.array([row]), np.zeros(1)), {}
    state, first_logits, _ = generator.encode_prefixes(batch.ids, batch.steps, batch.summary)
    for length in range(1, MAX_SUFFIX_LENGTH + 1):
        for suffix in itertools.product((1, 2, 3), repeat=length):
            embeddings = generator.token_embedding(torch.tensor(suffix)[:, None])
            step_probabilities = generator.decode_tokens(state, embeddings)[1][:, 0].softmax(1)
            probability = (
                first_logits[0, 1:].softmax(0)[suffix[0] - 1] * step_probabilities[range(length - 1), suffix[1:]].prod()
            )
            is_truncated = length == MAX_SUFFIX_LENGTH and step_probabilities[-1, END_TOKEN] < 0.5
            probabilities[suffix] = float(
                probability if is_truncated else probability * step_probabilities[-1, END_TOKEN]
            )
    return probabilities


def run_beam_search(engine, dataset, row, top_k):
    batch = PrefixBatch.from_prefixes(dataset.cases, np.array([row]), PredictionOptions(top_k=top_k))
    beams = engine.forecast_batch(batch).beams
    pairs = zip(beams.sequences.to_token_lists(), beams.probabilities[0], strict=True)
    return {tuple(tokens): probability for tokens, probability in pairs if probability}


@pytest.mark.parametrize("row", range(5))
def test_beam_search_with_wide_beam_equals_exhaustive_search(random_model, row):
    dataset, generator, engine = random_model
    expected, actual = compute_suffix_probabilities(dataset, generator, row), run_beam_search(engine, dataset, row, 27)
    assert list(actual) == sorted(expected, key=expected.get, reverse=True)[:27]


def test_beam_search_probabilities_equal_teacher_forced_probabilities(random_model):
    dataset, generator, engine = random_model
    expected, actual = compute_suffix_probabilities(dataset, generator, 1), run_beam_search(engine, dataset, 1, 4)
    assert actual == pytest.approx({suffix: expected[suffix] for suffix in actual}, rel=1e-4)
    assert len(actual) == 4


def sample_suffixes(engine, dataset, sample_count, max_length):
    encoded = engine.sessions.run_encoder(
        engine.build_features(PrefixBatch.from_prefixes(dataset.cases, np.array([0]), PredictionOptions()))
    )
    options = search.DecodingOptions(np.array([1]), np.array([sample_count]), np.zeros(1), max_length, False)
    return search.search_suffixes(engine.sessions, encoded, options).samples


def test_sampling_masses_match_model_probabilities(random_model):
    dataset, generator, engine = random_model
    expected, samples = (
        compute_suffix_probabilities(dataset, generator, 0),
        sample_suffixes(engine, dataset, 5000, MAX_SUFFIX_LENGTH),
    )
    masses = dict(zip(map(tuple, samples.sequences.to_token_lists()), samples.masses, strict=True))
    untruncated = {suffix: probability for suffix, probability in expected.items() if len(suffix) < MAX_SUFFIX_LENGTH}
    assert {suffix: masses.get(suffix, 0) for suffix in untruncated} == pytest.approx(untruncated, abs=1e-3)
    occurrence_masses = [sum(mass for suffix, mass in masses.items() if token in suffix) for token in range(4)]
    assert sampling.compute_occurrence_probabilities(samples, 4)[0] == pytest.approx(occurrence_masses, abs=1e-3)


def test_decoding_supports_suffixes_longer_than_64_tokens(random_model):
    dataset, generator, engine = random_model
    nonterminating_generator = copy.deepcopy(generator)
    nonterminating_generator.next_token_head.bias.data[END_TOKEN] = -300
    schema = EncodingSchema(**engine.schema.model_dump() | {"longest_suffix": 100})
    engine = Engine.from_files(schema, Calibration(), export_graphs(nonterminating_generator, dataset), RuntimeConfig())
    forecast = engine.forecast_batch(
        PrefixBatch.from_prefixes(dataset.cases, np.array([0, 1]), PredictionOptions(top_k=2))
    )
    assert forecast.beams.is_truncated.all()
    assert {len(tokens) for tokens in forecast.beams.sequences.to_token_lists()} == {100}
    assert all(90 < len(tokens) <= 100 for tokens in forecast.expected_suffixes.to_token_lists())


def test_beam_search_with_io_binding_returns_same_hypotheses(random_model):
    """Run the CUDA code path on the CPU."""
    dataset, _, engine = random_model
    sessions = {
        name: partial(getattr(engine.sessions, name).run_with_io_binding, device="cpu")
        for name in ("encoder", "decoder", "gap_decoder")
    }
    io_binding_engine = replace(engine, sessions=replace(engine.sessions, **sessions))
    assert run_beam_search(io_binding_engine, dataset, 2, 5) == run_beam_search(engine, dataset, 2, 5)
