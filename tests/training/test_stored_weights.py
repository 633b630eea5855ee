"""The keys of the weights files must not follow a rename of a module attribute."""

import pytest
from safetensors.torch import load

from foretrace.bundle.store import ModelStore
from foretrace.training.stored_weights import (
    PREDICTOR_WEIGHTS_FILE,
    load_predictor_weights,
    serialize_predictor_weights,
    serialize_variant_weights,
)
from foretrace.training.suffix.network import SuffixGenerator
from foretrace.training.suffix.presets import PAPER_NETWORK
from foretrace.training.variants.network import VariantGenerator
from foretrace.training.variants.presets import VariantHyperparameters
from tests.support.samples import DATA_DIRECTORY


@pytest.fixture(scope="module")
def release_bundle():
    return ModelStore(DATA_DIRECTORY / "releases" / "format-2").load_bundle("claims", "1")


def list_module_paths(content):
    return {key.rpartition(".")[0] or key for key in load(content)}


def test_predictor_weights_of_earlier_release_round_trip(release_bundle):
    generator = SuffixGenerator(release_bundle.predictor.encoding, release_bundle.predictor.network)
    load_predictor_weights(generator, release_bundle.files[PREDICTOR_WEIGHTS_FILE])
    assert serialize_predictor_weights(generator) == release_bundle.files[PREDICTOR_WEIGHTS_FILE]


def test_paper_predictor_keeps_stored_keys(release_bundle):
    network = PAPER_NETWORK.replace_fields(encoder_units=8, decoder_units=8)
    content = serialize_predictor_weights(SuffixGenerator(release_bundle.predictor.encoding, network))
    encoder_paths = {f"encoder.{name}" for name in ("inputs", "lstm", "mixer.1", "ramps", "refiner.1")}
    other_paths = {"decoder", "edges", "first", "following", "gap", "remaining", "tokens"}
    assert list_module_paths(content) == encoder_paths | other_paths


def test_paper_variant_generator_keeps_stored_keys():
    generator = VariantGenerator(4, VariantHyperparameters(use_relational_memory=True))
    memory_names = ("attention.0", "attention.1", "embed.0", "embed.1", "gates", "mlp.0", "mlp.2", "norms.0", "norms.1")
    expected = {"following.1", *(f"memory.{name}" for name in memory_names)}
    assert list_module_paths(serialize_variant_weights(generator.state_dict())) == expected
