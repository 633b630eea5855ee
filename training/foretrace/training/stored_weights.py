"""Reads and writes the weights files of a bundle, whose keys do not depend on the modules' attribute names.

A `state_dict` key is a dotted path of attribute names. Each table maps an attribute name to its stored name, and a
name that is not listed is stored unchanged. When you rename an attribute of a generator, update its table.
"""

from collections.abc import Mapping

from safetensors.torch import load, save
from torch import Tensor, nn

PREDICTOR_WEIGHTS_FILE = "predictor.safetensors"
VARIANTS_WEIGHTS_FILE = "variants.safetensors"

_PREDICTOR_STORED_NAMES = {
    # SuffixGenerator
    "bin_edges": "edges",
    "first_token_head": "first",
    "gap_head": "gap",
    "next_token_head": "following",
    "time_bin_head": "remaining",
    "token_embedding": "tokens",
    # PrefixEncoder and its subclasses
    "case_age_projection": "era",
    "id_embedding": "inputs",
    "inference_case_age": "present",
    "piecewise_encoding": "ramps",
    "residual_block": "refiner",
    "state_projection": "bridge",
    # PiecewiseLinearEncoding
    "segment_slopes": "slope",
    "segment_starts": "low",
    # GatedMemoryDecoder
    "candidate_projection": "write",
    "forget_gate": "keep",
    "memory_projection": "read",
    "skip_projection": "direct",
}
_VARIANT_STORED_NAMES = {
    # VariantGenerator
    "next_token_head": "following",
    # CountingMemory and RelationalMemory
    "count_projection": "count",
    "embedding": "embed",
    "output_projection": "mix",
    "qkv_projection": "attention",
}


def serialize_predictor_weights(generator: nn.Module) -> bytes:
    """Return the content of `PREDICTOR_WEIGHTS_FILE` for a `SuffixGenerator`."""
    weights = {key: tensor.cpu().clone() for key, tensor in generator.state_dict().items()}
    return save(_rename_keys(weights, _PREDICTOR_STORED_NAMES))


def load_predictor_weights(generator: nn.Module, content: bytes) -> None:
    """Load the `content` of `PREDICTOR_WEIGHTS_FILE` into a `SuffixGenerator`."""
    attribute_names = {stored_name: name for name, stored_name in _PREDICTOR_STORED_NAMES.items()}
    generator.load_state_dict(_rename_keys(load(content), attribute_names))


def serialize_variant_weights(weights: Mapping[str, Tensor]) -> bytes:
    """Return the content of `VARIANTS_WEIGHTS_FILE`. Each key is a generator name, a dot and a `state_dict` key."""
    return save(_rename_keys(weights, _VARIANT_STORED_NAMES))


def _rename_keys(weights: Mapping[str, Tensor], new_names: Mapping[str, str]) -> dict[str, Tensor]:
    return {".".join(new_names.get(name, name) for name in key.split(".")): tensor for key, tensor in weights.items()}
