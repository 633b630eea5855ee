"""The hyperparameters of the variant generator's two presets."""

import math
from dataclasses import dataclass, replace

from foretrace.conformance.variants import SamplerName
from foretrace.training.options import TrainOptions

MAX_BATCH_ELEMENT_COUNT = 4_000_000  # a backward pass holds about ten arrays of this size


@dataclass(frozen=True)
class MetropolisHastingsOptions:
    """The chain length and the stopping rule of the Metropolis-Hastings sampler."""

    chain_length: int
    patience: int  # stop after this many consecutive rounds with no new variant
    max_round_count: int


@dataclass(frozen=True)
class VariantHyperparameters:
    """The field defaults are the `default` preset, before `build_hyperparameters` adapts it to the log."""

    use_relational_memory: bool = False  # true: the paper's `RelationalMemory`; false: `CountingMemory`
    hidden_size: int = 64
    member_count: int = 5  # generators in the ensemble; each holds out a different tenth of the variants
    dropout: float = 0.1
    weight_decay: float = 0.6
    batch_size: int = 64
    learning_rate: float = 1e-2
    max_epoch_count: int = 24
    steps_per_epoch: int | None = 30  # None: one pass over the variants
    patience: int = 5
    betas: tuple[float, ...] = (100,)  # the final inverse temperature of each adversarial run
    adversarial_step_count: int = 0
    adversarial_learning_rate: float = 1e-4
    representation_count: int = 4
    filter_count: int = 32
    probability_discriminator_step_count: int = 100  # training steps of D_p against the final generator
    sample_count: int = 10_000
    metropolis_hastings: MetropolisHastingsOptions = MetropolisHastingsOptions(
        chain_length=10, patience=1, max_round_count=5
    )
    # The samplers that an audit uses by default; empty: selected by the recall of the threshold sampler.
    default_samplers: tuple[SamplerName, ...] = ()


PRESETS = {
    "default": VariantHyperparameters(),
    "paper": VariantHyperparameters(
        use_relational_memory=True,
        hidden_size=512,
        member_count=1,
        dropout=0.0,
        weight_decay=0.0,
        max_epoch_count=100,
        steps_per_epoch=None,
        patience=100,
        betas=(100, 1000),
        adversarial_step_count=5000,
        representation_count=64,
        filter_count=300,
        # 20 rounds of 500 chains give at most `sample_count` samples, like the naive sampler.
        metropolis_hastings=MetropolisHastingsOptions(chain_length=500, patience=5, max_round_count=20),
        default_samplers=("naive", "mh"),
    ),
}


def build_hyperparameters(options: TrainOptions, variant_count: int, max_element_count: int) -> VariantHyperparameters:
    """Return the preset of `options`, adapted to the log's size.

    `max_element_count` is the one-hot size of the longest variant: its length times the number of activities.
    """
    hyperparameters = PRESETS[options.preset or "default"]
    adversarial = options.adversarial or "auto"
    adversarial_step_count = {
        "auto": hyperparameters.adversarial_step_count,
        "on": hyperparameters.adversarial_step_count or 40,
        "off": 0,
    }[adversarial]
    if not hyperparameters.use_relational_memory:
        # With few variants, members overfit within a few steps and have a high variance, so the ensemble is larger.
        member_count = 10 if variant_count < 200 else 5 if variant_count < 600 else 3 if variant_count < 2000 else 2
        hyperparameters = replace(
            hyperparameters, member_count=member_count, steps_per_epoch=min(30, max(5, variant_count // 8))
        )
        hyperparameters = replace(
            hyperparameters, batch_size=min(hyperparameters.batch_size, MAX_BATCH_ELEMENT_COUNT // max_element_count)
        )
    # The paper calls its adversarial steps epochs, so --epochs limits them and the Metropolis-Hastings chains too.
    epoch_limit, sampler_options = options.epochs or math.inf, hyperparameters.metropolis_hastings
    return replace(
        hyperparameters,
        max_epoch_count=int(min(hyperparameters.max_epoch_count, epoch_limit)),
        adversarial_step_count=int(min(adversarial_step_count, epoch_limit)),
        metropolis_hastings=replace(
            sampler_options,
            chain_length=int(min(sampler_options.chain_length, epoch_limit)),
            max_round_count=int(min(sampler_options.max_round_count, epoch_limit)),
        ),
    )
