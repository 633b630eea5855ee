"""Exports the suffix generator as three ONNX graphs: the encoder, a single decoder step and the gap decoder."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from foretrace.inference.onnx_sessions import DECODER_FILE, ENCODER_FILE, GAP_DECODER_FILE
from foretrace.training.data.examples import PrefixDataset
from foretrace.training.export import ExportError, export_module
from foretrace.training.suffix.cells import pack_state, unpack_state
from foretrace.training.suffix.network import SuffixGenerator


class EncoderGraph(nn.Module):
    def __init__(self, generator: SuffixGenerator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, ids: Tensor, steps: Tensor, summary: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the packed state, P(end) [rows], P(next token

        no end) [rows, vocabulary] and the time CDF.
        """
        state, first_token_logits, time_bin_logits = self.generator.encode_prefixes(ids, steps, summary)
        next_probabilities = nn.functional.pad(first_token_logits[:, 1:].softmax(1), (1, 0))  # END_TOKEN is 0
        return (
            pack_state(state),
            first_token_logits.softmax(1)[:, 0],
            next_probabilities,
            time_bin_logits.softmax(1).cumsum(1),
        )


class DecoderStepGraph(nn.Module):
    def __init__(self, generator: SuffixGenerator) -> None:
        super().__init__()
        self.generator = generator
        with torch.no_grad():
            self.step_module = generator.decoder.build_step_module(generator.token_embedding.weight)

    def forward(self, state: Tensor, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Advance the `parents` rows of `state` by `tokens` [rows]. Return the state, probabilities and gap seconds.

        The rows are gathered inside the graph, so that `state` can stay on the GPU.
        """
        outputs, next_state = self.step_module(tokens, state.index_select(0, parents))
        logits, log_gaps = self.generator.apply_output_heads(outputs)
        return next_state, logits.softmax(1), self.generator.to_gap_seconds(log_gaps)


class GapDecoder(nn.Module):
    def __init__(self, generator: SuffixGenerator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, state: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the final state and the seconds before each of `tokens` [steps, rows], for whole suffixes."""
        generator = self.generator
        initial_state = unpack_state(state, generator.layer_count, generator.hidden_size)
        next_state, _, log_gaps = generator.decode_tokens(initial_state, generator.token_embedding(tokens))
        return pack_state(next_state), generator.to_gap_seconds(log_gaps)


@torch.no_grad()
def export_graphs(generator: SuffixGenerator, dataset: PrefixDataset) -> dict[str, bytes]:
    """Return the serialized graphs by file name, verified at several batch sizes and prefix lengths."""
    generator, rng = copy.deepcopy(generator).cpu().eval(), np.random.default_rng(0)
    longest_prefix_row = int(dataset.log.last_event_indices[dataset.log.lengths.argmax()])
    encoder, decoder, gap_decoder = EncoderGraph(generator), DecoderStepGraph(generator), GapDecoder(generator)
    encoder_inputs, decoder_inputs, gap_decoder_inputs = [], [], []
    for rows, step_count in (
        (rng.choice(longest_prefix_row, 3), 2),
        ([0], 1),
        ([longest_prefix_row], 9),
        (rng.choice(len(dataset.remaining_event_counts), 70), 4),
    ):
        features = dataset.build_features(np.array(rows), rng.choice([0.0, 3600.0], len(rows)))
        encoder_inputs.append({name: torch.from_numpy(array) for name, array in features.to_onnx_inputs().items()})
        state = encoder(*encoder_inputs[-1].values())[0]
        parents = torch.tensor(rng.choice(len(rows), 2 * len(rows) - 1))
        tokens = torch.tensor(rng.choice(generator.vocabulary_size, (step_count, len(parents))))
        decoder_inputs.append({"state": state, "parents": parents, "tokens": tokens[0]})
        gap_decoder_inputs.append({"state": state[parents], "tokens": tokens})
        if not torch.allclose(
            decoder(*decoder_inputs[-1].values())[0], gap_decoder(state[parents], tokens[:1])[0], 1e-3, 1e-3
        ):
            raise ExportError("The state after the decoder's step module differs from that of the sequence decoder.")

    def build_row_axes(names: str) -> dict[str, dict[int, str]]:
        return {name: {0: "rows"} for name in names.split()}

    step_row_axes = {0: "steps", 1: "rows"}
    return {
        ENCODER_FILE: export_module(
            encoder, encoder_inputs, build_row_axes("ids steps summary state finished first cumulative")
        ),
        DECODER_FILE: export_module(
            decoder,
            decoder_inputs,
            build_row_axes("parents tokens after probabilities gaps") | {"state": {0: "before"}},
        ),
        GAP_DECODER_FILE: export_module(
            gap_decoder,
            gap_decoder_inputs,
            build_row_axes("state after") | {"tokens": step_row_axes, "gaps": step_row_axes},
        ),
    }
