"""The RelGAN generator and discriminator (Nie et al. 2019), and the generator ensemble that a bundle stores.

`stored_weights` maps the generators' attribute names to the keys of the weights file.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from foretrace.training.variants.presets import VariantHyperparameters

EMBEDDING_SIZE, ATTENTION_HEAD_COUNT, COUNT_THRESHOLD_COUNT = 32, 2, 5


class RelationalMemory(nn.Module):
    """A relational memory with one slot: self-attention over the slot and the input, then LSTM-style gating."""

    def __init__(self, vocabulary_size: int, hidden_size: int) -> None:
        super().__init__()
        self.state_size = hidden_size
        self.embedding = nn.Sequential(
            nn.Linear(vocabulary_size, EMBEDDING_SIZE, bias=False), nn.Linear(EMBEDDING_SIZE, hidden_size)
        )
        self.qkv_projection = nn.Sequential(nn.Linear(hidden_size, 3 * hidden_size), nn.LayerNorm(3 * hidden_size))
        self.mlp = nn.Sequential(nn.Linear(hidden_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, hidden_size))
        self.norms = nn.ModuleList([nn.LayerNorm(hidden_size), nn.LayerNorm(hidden_size)])
        self.gates = nn.Linear(2 * hidden_size, 2 * hidden_size)

    def forward(self, memory: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        outputs = []
        for embedded in self.embedding(tokens).unbind(1):
            projections = self.qkv_projection(torch.stack([memory, embedded], 1)).reshape(
                -1, 2, 3, ATTENTION_HEAD_COUNT, self.state_size // ATTENTION_HEAD_COUNT
            )
            query, keys, values = projections[:, :1, 0], projections[:, :, 1], projections[:, :, 2]
            attention_weights = (
                (query * keys).sum(3, keepdim=True) * (self.state_size // ATTENTION_HEAD_COUNT) ** -0.5
            ).softmax(1)
            attended = self.norms[0](memory + (attention_weights * values).sum(1).flatten(1))
            candidate = self.norms[1](attended + self.mlp(attended))
            input_gate, forget_gate = self.gates(torch.cat([embedded, memory.tanh()], 1)).chunk(2, 1)
            memory = input_gate.sigmoid() * candidate.tanh() + (forget_gate + 1).sigmoid() * memory
            outputs.append(memory)
        return memory, torch.stack(outputs, 1)


class CountingMemory(nn.Module):
    """An LSTM that also receives each activity's occurrence count, which is slow to learn from few variants."""

    def __init__(self, vocabulary_size: int, hidden_size: int) -> None:
        super().__init__()
        self.state_sizes = [hidden_size, hidden_size, vocabulary_size]
        self.state_size = sum(self.state_sizes)
        self.threshold_count = COUNT_THRESHOLD_COUNT if vocabulary_size < 100 else 1
        self.embedding = nn.Linear(vocabulary_size, hidden_size, bias=False)
        self.count_projection = nn.Linear(self.threshold_count * vocabulary_size, 2 * hidden_size)
        self.lstm = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.output_projection = nn.Linear(hidden_size, hidden_size)
        nn.init.normal_(self.embedding.weight, std=0.7)

    def forward(self, state: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell, previous_counts = state.split(self.state_sizes, 1)
        counts = previous_counts.unsqueeze(1) + tokens.cumsum(1)
        count_features = torch.cat([(counts - threshold).clamp(0, 1) for threshold in range(self.threshold_count)], 2)
        input_term, output_term = self.count_projection(count_features).chunk(2, 2)
        outputs, (hidden, cell) = self.lstm(
            self.embedding(tokens) + input_term, (hidden[None].contiguous(), cell[None].contiguous())
        )
        return torch.cat([hidden[0], cell[0], counts[:, -1]], 1), outputs + (
            self.output_projection(outputs) + output_term
        ).relu()


class AutoregressiveModel(nn.Module):
    """Base class of models that return next-token logits from a flat state [batch, state_size], initially zero."""

    vocabulary_size: int
    state_size: int

    def build_initial_inputs(self, batch_size: int) -> tuple[Tensor, Tensor]:
        """Return the initial state, and `END_TOKEN` as the one-hot first input [batch_size, 1, vocabulary]."""
        state = next(self.parameters()).new_zeros(batch_size, self.state_size)
        return state, self.to_one_hot(state.new_zeros(batch_size, 1, dtype=torch.long))

    def to_one_hot(self, tokens: Tensor) -> Tensor:
        return (tokens.unsqueeze(-1) == torch.arange(self.vocabulary_size, device=tokens.device)).float()

    def compute_log_probabilities(self, traces: Tensor) -> Tensor:
        """Return the log-probability [batch] of each of `traces` [batch, steps], which are padded with `END_TOKEN`."""
        # On a GPU, processing the padding is faster than reading its length back to the host.
        if traces.is_cpu:
            traces = traces[:, : int((traces != 0).sum(1).max()) + 1]
        inputs = functional.pad(traces[:, :-1], (1, 0))
        logits = self(self.build_initial_inputs(len(traces))[0], self.to_one_hot(inputs))[1]
        step_log_probabilities: Tensor = logits.log_softmax(2).gather(2, traces.unsqueeze(2)).squeeze(2)
        return step_log_probabilities[:, 0] + (step_log_probabilities * (inputs != 0)).sum(1)


class VariantGenerator(AutoregressiveModel):
    def __init__(self, vocabulary_size: int, hyperparameters: VariantHyperparameters) -> None:
        super().__init__()
        self.memory = (RelationalMemory if hyperparameters.use_relational_memory else CountingMemory)(
            vocabulary_size, hyperparameters.hidden_size
        )
        self.vocabulary_size, self.state_size = vocabulary_size, self.memory.state_size
        self.next_token_head = nn.Sequential(
            nn.Dropout(hyperparameters.dropout), nn.Linear(hyperparameters.hidden_size, vocabulary_size)
        )

    def forward(self, state: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the final state and the logits after each of the one-hot `tokens` [batch, steps, vocabulary]."""
        state, outputs = self.memory(state, tokens)
        return state, self.next_token_head(outputs)


class GeneratorEnsemble(AutoregressiveModel):
    """The normalized geometric mean of its members' distributions: a token is probable only if all members agree."""

    def __init__(self, members: Sequence[AutoregressiveModel]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.vocabulary_size, self.state_size = members[0].vocabulary_size, sum(member.state_size for member in members)

    def forward(self, state: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        member_states = state.split(self.state_size // len(self.members), 1)
        states, logits = zip(
            *(member(member_state, tokens) for member, member_state in zip(self.members, member_states, strict=True)),
            strict=True,
        )
        return torch.cat(states, 1), torch.stack(logits).mean(0)


class VariantDiscriminator(nn.Module):
    """A CNN that scores several embedded representations of a sequence separately."""

    def __init__(self, vocabulary_size: int, hyperparameters: VariantHyperparameters) -> None:
        super().__init__()
        self.representation_count = hyperparameters.representation_count
        self.representation_size = 64 // hyperparameters.representation_count
        self.embedding = nn.Linear(vocabulary_size, 64, bias=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(self.representation_size, hyperparameters.filter_count, kernel_size, padding=kernel_size // 2)
            for kernel_size in (2, 3, 4, 5)
        )
        feature_count = 4 * hyperparameters.filter_count
        self.highway = nn.Linear(feature_count, 2 * feature_count)
        self.output_layer = nn.Sequential(nn.Dropout(0.25), nn.Linear(feature_count, 100), nn.Linear(100, 1))

    def forward(self, sequences: Tensor) -> Tensor:
        """Return logits [batch, representations] for one-hot `sequences` [batch, steps, vocabulary]."""
        embedded = self.embedding(sequences).transpose(1, 2).reshape(-1, self.representation_size, sequences.shape[1])
        pooled = torch.cat([convolution(embedded).amax(2).relu() for convolution in self.convolutions], 1)
        gate, transformed = self.highway(pooled).chunk(2, 1)
        logits: Tensor = self.output_layer(torch.lerp(pooled, transformed.relu(), gate.sigmoid()))
        return logits.reshape(len(sequences), self.representation_count)
