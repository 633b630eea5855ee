"""Functions that both GANs use: Gumbel-Softmax sampling, sequence masks and the standard discriminator loss."""

import torch
from torch import Tensor
from torch.nn import functional

from foretrace.bundle.schema import END_TOKEN


def anneal_temperature(start: float, end: float, progress: float) -> float:
    """Interpolate exponentially from `start` to `end` as `progress` goes from 0 to 1."""
    return float(start * (end / start) ** progress)


def sample_gumbel_softmax(logits: Tensor, temperature: float) -> Tensor:
    """Return a differentiable, nearly one-hot sample over the last axis of `logits` (Eq. 2 of the suffix paper)."""
    return functional.gumbel_softmax(logits, tau=temperature)


def build_sequence_mask(sequences: Tensor) -> Tensor:
    """Return a mask [batch, steps] that is 1 up to and including the first `END_TOKEN`, and 0 after it.

    `sequences` [batch, steps, vocabulary] is one-hot or relaxed one-hot.
    """
    is_unfinished = (sequences.argmax(-1) != END_TOKEN).cumprod(1)
    return torch.cat([torch.ones_like(is_unfinished[:, :1]), is_unfinished[:, :-1]], 1).to(sequences.dtype)


def compute_discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return the mean of -log D(real) - log(1 - D(fake))."""
    return functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()
