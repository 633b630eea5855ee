"""The recurrent suffix decoders: the paper's LSTM, and a much cheaper gated linear recurrence.

`decoder(embedded, state)` processes whole suffixes. `build_step_module` returns the single step that beam search and
sampling call.
"""

import torch
from torch import Tensor, nn

from foretrace.bundle.schema import NetworkConfig
from foretrace.training.suffix.encoders import RecurrentState

# The range of the initial biases, which gives time constants from about 1 to 50 steps.
MIN_FORGET_GATE_BIAS, MAX_FORGET_GATE_BIAS = -1.0, 4.0
CANDIDATE_GAIN = 3.0  # scales the candidate values to the magnitude of the encoder's initial state


def pack_state(state: RecurrentState) -> Tensor:
    """Flatten two tensors [layers, batch, units] into one [batch, 2 * layers * units]."""
    return torch.cat(state).transpose(0, 1).flatten(1)


def unpack_state(state: Tensor, layer_count: int, hidden_size: int) -> RecurrentState:
    """Invert `pack_state`."""
    hidden, cell = state.reshape(-1, 2 * layer_count, hidden_size).transpose(0, 1).split(layer_count)
    return hidden.contiguous(), cell.contiguous()


class LstmDecoder(nn.LSTM):
    def __init__(self, embedding_size: int, network: NetworkConfig) -> None:
        super().__init__(embedding_size, network.decoder_units, network.layers)

    def build_step_module(self, embeddings: Tensor) -> nn.Module:
        return _LstmStep(self, embeddings)


class _LstmStep(nn.Module):
    """One LSTM step from elementary operators. ONNX Runtime's LSTM operator is a third slower for a single step."""

    def __init__(self, decoder: LstmDecoder, embeddings: Tensor) -> None:
        super().__init__()
        self.decoder = decoder
        input_weight, _, input_bias, recurrent_bias = decoder.all_weights[0]
        # Each token's input term in the gates of the first layer.
        self.input_term_table = nn.Parameter(embeddings @ input_weight.T + input_bias + recurrent_bias)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output [batch, units] and the packed next state for `tokens` [batch] and a packed `state`."""
        hidden_size, hidden_states, cell_states = self.decoder.hidden_size, list[Tensor](), list[Tensor]()
        previous_states = state.split(hidden_size, 1)
        for layer, (input_weight, recurrent_weight, input_bias, recurrent_bias) in enumerate(self.decoder.all_weights):
            input_term = (
                torch.addmm(input_bias + recurrent_bias, hidden_states[-1], input_weight.T)
                if layer
                else self.input_term_table[tokens]
            )
            preactivations = torch.addmm(input_term, previous_states[layer], recurrent_weight.T)
            input_gate, forget_gate, candidate, output_gate = preactivations.split(hidden_size, 1)
            cell_states.append(
                forget_gate.sigmoid() * previous_states[self.decoder.num_layers + layer]
                + input_gate.sigmoid() * candidate.tanh()
            )
            hidden_states.append(output_gate.sigmoid() * cell_states[-1].tanh())
        return hidden_states[-1], torch.cat(hidden_states + cell_states, 1)


class GatedMemoryDecoder(nn.Module):
    """A gated linear recurrence whose gates depend only on the input token, followed by one output layer.

    The memory can represent which activities occurred, how often and how recently. At inference the gates are a lookup
    table by token, so a step needs no recurrent matrix and no sigmoid. The memory is the packed state.
    """

    def __init__(self, embedding_size: int, network: NetworkConfig) -> None:
        super().__init__()
        self.layer_count, self.hidden_size = network.layers, network.decoder_units
        memory_size = 2 * self.layer_count * self.hidden_size
        self.forget_gate = nn.Linear(embedding_size, memory_size)
        self.candidate_projection = nn.Linear(embedding_size, memory_size)
        self.memory_projection = nn.Linear(memory_size, self.hidden_size, bias=False)
        self.skip_projection = nn.Linear(embedding_size, self.hidden_size)
        self.forget_gate.bias = nn.Parameter(
            torch.linspace(MIN_FORGET_GATE_BIAS, MAX_FORGET_GATE_BIAS, memory_size)[torch.randperm(memory_size)]
        )

    def forward(self, embedded: Tensor, state: RecurrentState) -> tuple[Tensor, RecurrentState]:
        forget_gates, updates, skip_terms = self.compute_gates(embedded)
        memories = _scan_memory(pack_state(state), forget_gates, updates)
        outputs = (self.memory_projection(memories) + skip_terms).relu()
        return outputs, unpack_state(memories[-1], self.layer_count, self.hidden_size)

    def compute_gates(self, embedded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each token's forget gate, its additive memory update and its skip term in the output."""
        forget_gates = self.forget_gate(embedded).sigmoid()
        return (
            forget_gates,
            CANDIDATE_GAIN * (1 - forget_gates) * self.candidate_projection(embedded),
            self.skip_projection(embedded),
        )

    def build_step_module(self, embeddings: Tensor) -> nn.Module:
        return _GatedStep(self, embeddings)


@torch.jit.script_if_tracing  # type: ignore[untyped-decorator]
def _scan_memory(memory: Tensor, forget_gates: Tensor, updates: Tensor) -> Tensor:
    """Return the memory [steps, batch, size] after each step. Scripted, since tracing would fix the step count."""
    memories, step_gates, step_updates = [], forget_gates.unbind(), updates.unbind()
    for step in range(len(step_gates)):
        memory = step_gates[step] * memory + step_updates[step]
        memories.append(memory)
    return torch.stack(memories)


class _GatedStep(nn.Module):
    """One step of `GatedMemoryDecoder`, with the gates precomputed for each token."""

    def __init__(self, decoder: GatedMemoryDecoder, embeddings: Tensor) -> None:
        super().__init__()
        self.memory_projection = decoder.memory_projection
        self.forget_table, self.update_table, self.skip_table = map(nn.Parameter, decoder.compute_gates(embeddings))

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.forget_table[tokens] * state + self.update_table[tokens]
        return torch.addmm(self.skip_table[tokens], memory, self.memory_projection.weight.T).relu(), memory


DECODER_CLASSES: dict[str, type[LstmDecoder | GatedMemoryDecoder]] = {"lstm": LstmDecoder, "gated": GatedMemoryDecoder}
