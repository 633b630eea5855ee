"""The prefix encoders, which map features to the decoder's initial state and the contexts of the output heads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from foretrace.bundle.schema import EncodingSchema, NetworkConfig, QuantityBlock
from foretrace.inference.encoding.features import Features
from foretrace.training.data.examples import CASE_AGE_HALF_LIFE_FRACTIONS

SEGMENT_COUNT = 16  # per scalar feature
PIECEWISE_BLOCK_NAMES = ("wait", "elapsed", "gap", "length", "hour", "weekday", "quantities")
PASSTHROUGH_BLOCK_NAMES = ("counts", "recency")
CASE_AGE_GAIN = 3  # raises the effective learning rate of the few case-age inputs
# An LSTM's hidden and cell states, or the two parts of a gated memory; each [layers, batch, units].
RecurrentState = tuple[Tensor, Tensor]


class EncoderContexts(NamedTuple):
    state: RecurrentState
    activity_context: Tensor  # [batch, mixer_units]
    time_context: Tensor


def build_embedding(vocabulary_size: int, network: NetworkConfig) -> nn.Embedding:
    """Return a trainable embedding, or a frozen one-hot encoding if `network.embedding` is None."""
    if network.embedding is None:
        return nn.Embedding(vocabulary_size, vocabulary_size, _weight=torch.eye(vocabulary_size), _freeze=True)
    embedding = nn.Embedding(vocabulary_size, network.embedding)
    nn.init.normal_(embedding.weight, std=0.3)
    return embedding


def _list_block_columns(schema: EncodingSchema, block_names: tuple[str, ...]) -> list[int]:
    return [column for name in block_names for column in range(schema.inputs.width)[schema.inputs.block_columns[name]]]


class PiecewiseLinearEncoding(nn.Module):
    """Encodes each scalar as clipped linear segments between its quantiles, which makes thresholds easy to learn."""

    segment_starts: Tensor
    segment_slopes: Tensor
    column_indices: Tensor  # `columns` as a buffer, since indexing with a list copies it to the GPU on each call

    def __init__(self, schema: EncodingSchema, block_names: tuple[str, ...]) -> None:
        super().__init__()
        self.schema, self.columns = schema, _list_block_columns(schema, block_names)
        self.register_buffer("column_indices", torch.tensor(self.columns), persistent=False)
        self.register_buffer("segment_starts", torch.zeros(len(self.columns), SEGMENT_COUNT))
        self.register_buffer("segment_slopes", torch.zeros(len(self.columns), SEGMENT_COUNT))

    def fit_knots(self, sample: Features) -> None:
        """Set the segment boundaries to the quantiles of `sample`. The weekday has a boundary every half day."""
        missing_value = next(
            block.missing_value for block in self.schema.inputs.summary if isinstance(block, QuantityBlock)
        )
        (wait_column,) = _list_block_columns(self.schema, ("wait",))
        (weekday_column,) = _list_block_columns(self.schema, ("weekday",))
        for row, column in enumerate(self.columns):
            values = sample.summary[:, column]
            # The first segment indicates a nonzero wait, or a value that is not missing.
            lower_bound = 0.0 if column == wait_column else missing_value
            values = values[values > lower_bound]
            knots = np.unique(
                [lower_bound, *np.quantile(values, np.linspace(0, 1, SEGMENT_COUNT))] if len(values) else [lower_bound]
            )
            if column == weekday_column:
                knots = np.arange(0, 7.5, 0.5)
            self.segment_starts[row, : len(knots) - 1] = torch.tensor(knots[:-1])
            self.segment_slopes[row, : len(knots) - 1] = torch.tensor(1 / np.maximum(np.diff(knots), 1e-3))

    def forward(self, summary: Tensor) -> Tensor:
        """Encode the selected columns of `summary` as [batch, columns * SEGMENT_COUNT] values from -0.5 to 0.5."""
        return (
            ((summary[:, self.column_indices].unsqueeze(2) - self.segment_starts) * self.segment_slopes).clamp(0, 1)
            - 0.5
        ).flatten(1)


class PrefixEncoder(nn.Module):
    """Base class: an LSTM over the latest events, and an MLP over its output and the summary features."""

    def __init__(
        self,
        schema: EncodingSchema,
        network: NetworkConfig,
        piecewise_block_names: tuple[str, ...],
        extra_input_size: int,
    ) -> None:
        super().__init__()
        self.id_embedding = build_embedding(int(schema.embedding_offsets[-1]), network)
        self.lstm = nn.LSTM(self.id_embedding.embedding_dim + 2, network.encoder_units, network.layers)
        self.piecewise_encoding = PiecewiseLinearEncoding(schema, piecewise_block_names)
        mixer_size = network.mixer_units
        mixer_input_size = network.encoder_units + self.piecewise_encoding.segment_starts.numel() + extra_input_size
        self.mixer = nn.Sequential(nn.Dropout(network.dropout / 2), nn.Linear(mixer_input_size, mixer_size))
        self.residual_block = nn.Sequential(nn.Dropout(network.dropout), nn.Linear(mixer_size, mixer_size), nn.ReLU())
        self.dropout = nn.Dropout(network.dropout)

    def encode_events(self, embedded: Tensor, steps: Tensor) -> RecurrentState:
        """Return the LSTM's final state.

        `embedded` is [batch, window, 1 + categories, embedding], and `steps` is [batch, window, 2].
        """
        state: RecurrentState = self.lstm(torch.cat([embedded.sum(2), steps], 2).transpose(0, 1))[1]
        return state

    def apply_residual_block(self, mixer_output: Tensor) -> Tensor:
        context = mixer_output.relu()
        output: Tensor = self.dropout(context + self.residual_block(context))
        return output


class SequenceEncoder(PrefixEncoder):
    """The paper's encoder: the LSTM's final state initializes the decoder. The heads also receive the wait."""

    def __init__(self, schema: EncodingSchema, network: NetworkConfig) -> None:
        super().__init__(schema, network, ("wait",), 0)

    def forward(self, ids: Tensor, steps: Tensor, summary: Tensor, case_ages: Tensor | None) -> EncoderContexts:
        hidden, cell = self.encode_events(self.id_embedding(ids), steps)
        context = self.apply_residual_block(self.mixer(torch.cat([hidden[-1], self.piecewise_encoding(summary)], 1)))
        return EncoderContexts((hidden, cell), context, context)


class SummaryEncoder(PrefixEncoder):
    """The default encoder, which also receives all summary features and, in training, each case's age.

    The age input absorbs concept drift. Inference uses `inference_case_age`: age zero, with the age partly or fully
    masked if validation shows that recent changes do not persist.
    """

    inference_case_age: Tensor
    passthrough_columns: Tensor

    def __init__(self, schema: EncodingSchema, network: NetworkConfig) -> None:
        passthrough_columns = _list_block_columns(schema, PASSTHROUGH_BLOCK_NAMES)
        super().__init__(
            schema,
            network,
            PIECEWISE_BLOCK_NAMES,
            (1 + len(schema.categories)) * (network.embedding or 0) + len(passthrough_columns),
        )
        self.layer_count, self.hidden_size = network.layers, network.decoder_units
        self.register_buffer("passthrough_columns", torch.tensor(passthrough_columns), persistent=False)
        self.state_projection = nn.Linear(network.mixer_units, 2 * self.layer_count * self.hidden_size)
        self.case_age_projection = nn.Linear(len(CASE_AGE_HALF_LIFE_FRACTIONS) + 1, network.mixer_units, bias=False)
        nn.init.zeros_(self.case_age_projection.weight)
        # Row 0 is for the activity context, and row 1 for the time context.
        self.register_buffer("inference_case_age", torch.zeros(2, len(CASE_AGE_HALF_LIFE_FRACTIONS) + 1))

    def forward(self, ids: Tensor, steps: Tensor, summary: Tensor, case_ages: Tensor | None) -> EncoderContexts:
        embedded = self.id_embedding(ids)
        hidden, _ = self.encode_events(embedded, steps)
        mixer_inputs = [
            hidden[-1],
            self.piecewise_encoding(summary),
            embedded[:, -1].flatten(1),
            summary[:, self.passthrough_columns],
        ]
        mixer_output = self.mixer(torch.cat(mixer_inputs, 1))
        if case_ages is None:
            activity_context, time_context = (
                self._condition_on_case_age(mixer_output, self.inference_case_age[head]) for head in range(2)
            )
        else:
            activity_context = time_context = self._condition_on_case_age(mixer_output, case_ages)
        initial_state = (
            self.state_projection(activity_context).reshape(-1, 2 * self.layer_count, self.hidden_size).transpose(0, 1)
        )
        state = initial_state[: self.layer_count].tanh().contiguous(), initial_state[self.layer_count :].contiguous()
        return EncoderContexts(state, activity_context, time_context)

    def _condition_on_case_age(self, mixer_output: Tensor, case_ages: Tensor) -> Tensor:
        return self.apply_residual_block(mixer_output + CASE_AGE_GAIN * self.case_age_projection(case_ages))

    def set_age_mask(self, activity_mask: float, time_mask: float) -> None:
        """Set how strongly each context ignores the case age at inference, from 0 (unmasked) to 1 (masked)."""
        self.inference_case_age[0, -1], self.inference_case_age[1, -1] = activity_mask, time_mask


ENCODER_CLASSES = {"summary": SummaryEncoder, "sequence": SequenceEncoder}
