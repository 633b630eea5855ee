"""The suffix generator: a prefix encoder, a recurrent suffix decoder and a remaining-time head."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from foretrace.bundle.schema import EncodingSchema, NetworkConfig
from foretrace.training.suffix.cells import DECODER_CLASSES
from foretrace.training.suffix.encoders import ENCODER_CLASSES, RecurrentState, build_embedding

LOG_GAP_SCALE = 6  # approximately the mean and the standard deviation of log1p(gap seconds)


class EncoderOutput(NamedTuple):
    state: RecurrentState
    first_token_logits: Tensor  # [batch, vocabulary], including END_TOKEN
    time_bin_logits: Tensor  # [batch, remaining-time bins]


class DecoderOutput(NamedTuple):
    state: RecurrentState
    next_token_logits: Tensor  # [steps, batch, vocabulary]
    log_gaps: Tensor  # [steps, batch]: log1p of the seconds before each input token


class SuffixGenerator(nn.Module):
    """The encoder-decoder network. `stored_weights` maps its attribute names to the keys of the weights file."""

    bin_edges: Tensor

    def __init__(self, schema: EncodingSchema, network: NetworkConfig) -> None:
        super().__init__()
        self.layer_count = network.layers
        self.hidden_size = network.decoder_units
        self.vocabulary_size = schema.vocabulary_size
        self.max_log_gap, self.wait_column = math.log1p(schema.bin_edges[-1]), schema.inputs.block_columns["wait"]
        self.encoder = ENCODER_CLASSES[network.encoder](schema, network)
        self.first_token_head = nn.Linear(network.mixer_units, self.vocabulary_size)
        self.time_bin_head = nn.Linear(network.mixer_units, len(schema.bin_edges) - 1)
        self.register_buffer("bin_edges", torch.tensor(schema.bin_edges))
        self.token_embedding = build_embedding(self.vocabulary_size, network)
        self.decoder = DECODER_CLASSES[network.decoder](self.token_embedding.embedding_dim, network)
        self.next_token_head = nn.Linear(self.hidden_size, self.vocabulary_size)
        self.gap_head = nn.Linear(self.hidden_size, 1)

    def encode_prefixes(
        self, ids: Tensor, steps: Tensor, summary: Tensor, case_ages: Tensor | None = None
    ) -> EncoderOutput:
        """Encode the arrays of `Features`. `case_ages` [batch, half-lives + 1] is given only in training."""
        state, activity_context, time_context = self.encoder(ids, steps, summary, case_ages)
        return EncoderOutput(
            state,
            self.first_token_head(activity_context),
            self.time_bin_head(time_context) + self._compute_bin_log_mask(summary),
        )

    def _compute_bin_log_mask(self, summary: Tensor) -> Tensor:
        """Return the log of the fraction of each bin that lies after the wait. Bins start at the last event."""
        wait_seconds = torch.minimum(summary[:, self.wait_column].exp() - 1, self.bin_edges[-2])
        fractions = (self.bin_edges[1:] - wait_seconds) / (self.bin_edges[1:] - self.bin_edges[:-1]).clamp(min=1e-3)
        return fractions.clamp(1e-30, 1).log()

    def decode_tokens(self, state: RecurrentState, embedded: Tensor) -> DecoderOutput:
        """Run the decoder from `state` over the `embedded` tokens [steps, batch, embedding]."""
        outputs, state = self.decoder(embedded, state)
        return DecoderOutput(state, *self.apply_output_heads(outputs))

    def apply_output_heads(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next-token logits [..., vocabulary] and the log gaps [...] for decoder `outputs` [..., units]."""
        # Scale the weights instead of the output, so that constant folding removes the multiplication in the export.
        log_gaps = nn.functional.linear(
            outputs, LOG_GAP_SCALE * self.gap_head.weight, LOG_GAP_SCALE * (self.gap_head.bias + 1)
        )
        return self.next_token_head(outputs), log_gaps[..., 0]

    def to_gap_seconds(self, log_gaps: Tensor) -> Tensor:
        return log_gaps.clamp(0, self.max_log_gap).exp() - 1
