"""The suffix discriminator and the generator's adversarial loss (Eq. 6 of the suffix paper)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from foretrace.bundle.schema import END_TOKEN, NetworkConfig
from foretrace.training.data.examples import Minibatch, PrefixDataset
from foretrace.training.gan import build_sequence_mask, sample_gumbel_softmax
from foretrace.training.suffix.network import SuffixGenerator
from foretrace.training.suffix.presets import MAX_TRAINING_SUFFIX_LENGTH

INITIAL_TEMPERATURE, FINAL_TEMPERATURE = 0.9, 0.05


class SuffixDiscriminator(nn.Module):
    def __init__(self, vocabulary_size: int, network: NetworkConfig) -> None:
        super().__init__()
        self.lstm = nn.LSTM(vocabulary_size + 1, network.decoder_units, network.layers, batch_first=True)
        self.output_layer = nn.Linear(network.decoder_units, 1)

    def forward(self, suffixes: Tensor) -> Tensor:
        """Return the logit [batch] that each suffix is real, from the LSTM's output at the suffix's end.

        `suffixes` is [batch, steps, vocabulary + 1]. The last channel is the gap.
        """
        end_indices = build_sequence_mask(suffixes[..., :-1]).sum(1).long() - 1
        logits: Tensor = self.output_layer(
            self.lstm(suffixes)[0][torch.arange(len(end_indices), device=end_indices.device), end_indices]
        ).squeeze(1)
        return logits


def sample_real_and_generated(
    generator: SuffixGenerator, dataset: PrefixDataset, batch: Minibatch, temperature: float
) -> tuple[Tensor, Tensor]:
    """Return the real and the generated suffixes [batch, steps, vocabulary + 1], both relaxed by Gumbel-Softmax."""
    step_count = min(int(batch.suffix_lengths.max()) + 1, MAX_TRAINING_SUFFIX_LENGTH)
    tokens, seconds = (tensor.T for tensor in dataset.gather_suffixes(batch, step_count))
    real_log_gaps = seconds.diff(dim=1, prepend=torch.zeros_like(seconds[:, :1])).clamp(min=0).log1p()
    smoothed_one_hot = functional.one_hot(tokens, generator.vocabulary_size) + 1e-3 / generator.vocabulary_size
    real_suffixes = _append_gap_channel(sample_gumbel_softmax(smoothed_one_hot.log(), temperature), real_log_gaps)

    state, logits, _ = generator.encode_prefixes(batch.ids, batch.steps, batch.summary, batch.case_ages)
    sampled_tokens, log_gaps = [], []
    for _ in range(step_count):
        sampled_tokens.append(sample_gumbel_softmax(logits, temperature))
        state, next_token_logits, step_log_gaps = generator.decode_tokens(
            state, (sampled_tokens[-1] @ generator.token_embedding.weight).unsqueeze(0)
        )
        logits = next_token_logits[0]
        log_gaps.append(step_log_gaps[0])
    return real_suffixes, _append_gap_channel(torch.stack(sampled_tokens, 1), torch.stack(log_gaps, 1))


def _append_gap_channel(activities: Tensor, log_gaps: Tensor) -> Tensor:
    return torch.cat([activities, (log_gaps * (activities.argmax(2) != END_TOKEN) / 8).unsqueeze(2)], 2)


def compute_generator_loss(fake_logits: Tensor) -> Tensor:
    """Return the mean of -[log D - log(1 - D)] (Eq. 6), which equals the negated logit."""
    return -fake_logits.mean()
