"""Supervised and adversarial training of the suffix generator."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from foretrace.core.arrays import Int64Array
from foretrace.training import training_loop
from foretrace.training.data.examples import Minibatch, PrefixDataset
from foretrace.training.gan import anneal_temperature, compute_discriminator_loss
from foretrace.training.run_context import RunContext
from foretrace.training.suffix.discriminator import (
    FINAL_TEMPERATURE,
    INITIAL_TEMPERATURE,
    SuffixDiscriminator,
    compute_generator_loss,
    sample_real_and_generated,
)
from foretrace.training.suffix.encoders import SummaryEncoder
from foretrace.training.suffix.losses import compute_supervised_losses
from foretrace.training.suffix.network import SuffixGenerator
from foretrace.training.suffix.presets import SuffixHyperparameters
from foretrace.training.training_loop import FitResult

# Under drift, an undertrained network has a low validation loss only because its predictions are diffuse.
MIN_EPOCH_COUNT = 8
MIN_STEPS_PER_EPOCH = 20
MAX_TIME_LOSS_RATIO = 1.015  # a validation loss within this factor of the minimum is not significantly higher
MAX_SUFFIX_LOSS_RATIO = 1.002  # the suffix loss has a much lower variance than the time loss
# Later cases contain transitions that the training set lacks. Without a cap, their loss would dominate early stopping.
MAX_VALIDATION_TOKEN_NLL = 4.0


@dataclass(frozen=True)
class SuffixTrainer:
    run: RunContext
    hyperparameters: SuffixHyperparameters
    dataset: PrefixDataset
    training_rows: Int64Array  # the last event of each training prefix
    validation_batch: Minibatch | None

    @property
    def steps_per_epoch(self) -> int:
        return min(
            self.hyperparameters.max_steps_per_epoch,
            max(MIN_STEPS_PER_EPOCH, math.ceil(len(self.training_rows) / self.hyperparameters.batch_size)),
        )

    def create_generator(self) -> SuffixGenerator:
        """Return a newly initialized generator, with its piecewise-linear knots fitted to the training prefixes."""
        rng = self.run.reseed("weights")
        generator = SuffixGenerator(self.dataset.schema, self.hyperparameters.network)
        generator.encoder.piecewise_encoding.fit_knots(
            self.dataset.build_features(*self.dataset.sample_waits(rng.choice(self.training_rows, 20_000), rng))
        )
        return generator.to(self.run.device)

    def validate_generator(self, generator: SuffixGenerator) -> float:
        """Return the validation loss. For a `SummaryEncoder`, also set the age masks that inference uses.

        The suffix and time heads each use the case age only if that significantly lowers their loss. A slow period is
        usually temporary, and the latest cases of the refit may only be truncated by the export.
        """
        encoder = generator.eval().encoder
        if not isinstance(encoder, SummaryEncoder):
            return sum(self._compute_validation_losses(generator))
        suffix_losses, time_losses = dict[float, float](), dict[float, float]()
        for age_mask in (0.0, 0.5, 1.0):
            encoder.set_age_mask(age_mask, age_mask)
            suffix_losses[age_mask], time_losses[age_mask] = self._compute_validation_losses(generator)
        encoder.set_age_mask(
            activity_mask=_select_age_mask(suffix_losses, MAX_SUFFIX_LOSS_RATIO),
            time_mask=_select_age_mask(time_losses, MAX_TIME_LOSS_RATIO),
        )
        return min(suffix_losses.values()) + min(time_losses.values())

    @torch.no_grad()
    def _compute_validation_losses(self, generator: SuffixGenerator) -> tuple[float, float]:
        """Return the suffix loss and the remaining-time loss."""
        assert self.validation_batch is not None
        suffix_loss = time_loss = torch.zeros((), device=self.run.device)
        for batch in self.validation_batch.split_by_size(5 * self.hyperparameters.decoded_prefix_count):
            losses = compute_supervised_losses(
                generator, self.dataset, batch, len(batch) // 3 + 1, MAX_VALIDATION_TOKEN_NLL
            )
            time_loss = time_loss + losses.pop("time") * len(batch) / len(self.validation_batch)
            suffix_loss = suffix_loss + sum(losses.values()) * len(batch) / len(self.validation_batch)
        return float(suffix_loss), float(time_loss)

    def train_supervised(self, stage: str, generator: SuffixGenerator, epoch_count: int) -> FitResult:
        """Train with teacher forcing and AdamW.

        `generator` receives the exponential moving average of the weights, which has a lower validation loss.
        """
        hyperparameters = self.hyperparameters
        online_model = training_loop.clone_model(generator).train()
        steps_per_epoch = self.steps_per_epoch
        learning_rate = hyperparameters.learning_rate
        weight_decay = min(
            0.8,
            hyperparameters.batch_size
            / (learning_rate * hyperparameters.weight_decay_epochs * len(self.training_rows)),
        )
        optimizer = torch.optim.AdamW(
            online_model.parameters(), learning_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True
        )
        ema_parameters, online_parameters = list(generator.parameters()), list(online_model.parameters())

        def train_round(epoch: int, rng: np.random.Generator) -> dict[str, float]:
            losses = []
            for step, batch in enumerate(self._sample_batches(steps_per_epoch, rng), epoch * steps_per_epoch + 1):
                optimizer.param_groups[0]["lr"] = learning_rate * min(1, step / 20)
                loss = self._compute_supervised_loss(online_model, batch)
                losses.append(training_loop.run_optimizer_step(optimizer, loss, [online_parameters]))
                training_loop.update_ema(
                    ema_parameters, online_parameters, 1 / (1 + min(step / 5, 2 * steps_per_epoch))
                )
            return {"generator": training_loop.compute_mean_loss(losses)}

        return training_loop.fit_model(
            self.run,
            stage,
            model=generator,
            train_round=train_round,
            validate=None if self.validation_batch is None else lambda: self.validate_generator(generator),
            max_round_count=epoch_count,
            patience=hyperparameters.patience,
            checkpointed_objects=[online_model, optimizer],
            min_best_round=min(epoch_count, MIN_EPOCH_COUNT),
        )

    def train_adversarially(
        self, stage: str, generator: SuffixGenerator, epoch_count: int, steps_per_epoch: int, is_forced: bool
    ) -> FitResult:
        """Alternate a discriminator step and a generator step on Eq. 6 plus the supervised loss (Algorithm 2).

        If `is_forced`, the initial weights are not a candidate for the best round.
        """
        self.run.reseed(stage)
        discriminator = SuffixDiscriminator(generator.vocabulary_size, self.hyperparameters.network).to(self.run.device)
        optimizers = [
            torch.optim.RMSprop(model.parameters(), self.hyperparameters.adversarial_learning_rate)
            for model in (generator, discriminator)
        ]

        def train_round(epoch: int, rng: np.random.Generator) -> dict[str, float]:
            generator.train()
            losses: dict[str, list[Tensor]] = defaultdict(list)
            for step, batch in enumerate(self._sample_batches(steps_per_epoch, rng), epoch * steps_per_epoch):
                loss = self._compute_supervised_loss(generator, batch)
                complete_rows = np.flatnonzero(batch.has_complete_suffix)
                complete_batch = batch[complete_rows[: self.hyperparameters.decoded_prefix_count]]
                if len(complete_batch):
                    progress = step / (epoch_count * steps_per_epoch)
                    temperature = anneal_temperature(INITIAL_TEMPERATURE, FINAL_TEMPERATURE, progress)
                    real, fake = sample_real_and_generated(generator, self.dataset, complete_batch, temperature)
                    discriminator_loss = compute_discriminator_loss(discriminator(real), discriminator(fake.detach()))
                    losses["discriminator"].append(
                        training_loop.run_optimizer_step(
                            optimizers[1], discriminator_loss, training_loop.group_parameters_by_layer(discriminator)
                        )
                    )
                    loss = loss + compute_generator_loss(discriminator(fake))
                losses["generator"].append(
                    training_loop.run_optimizer_step(
                        optimizers[0], loss, training_loop.group_parameters_by_layer(generator)
                    )
                )
            return {name: training_loop.compute_mean_loss(values) for name, values in losses.items()}

        return training_loop.fit_model(
            self.run,
            stage,
            model=generator,
            train_round=train_round,
            validate=None if self.validation_batch is None else lambda: self.validate_generator(generator),
            max_round_count=epoch_count,
            patience=self.hyperparameters.patience,
            checkpointed_objects=[discriminator, *optimizers],
            min_best_round=int(is_forced),
        )

    def _sample_batches(self, batch_count: int, rng: np.random.Generator) -> list[Minibatch]:
        return self.dataset.sample_minibatch(
            self.training_rows,
            batch_count * self.hyperparameters.batch_size,
            self.hyperparameters.half_life_fraction,
            rng,
        ).split_by_size(self.hyperparameters.batch_size)

    def _compute_supervised_loss(self, generator: SuffixGenerator, batch: Minibatch) -> Tensor:
        losses = compute_supervised_losses(generator, self.dataset, batch, self.hyperparameters.decoded_prefix_count)
        return torch.stack(list(losses.values())).sum()


def _select_age_mask(losses: dict[float, float], max_loss_ratio: float) -> float:
    """Return the largest age mask whose loss is within `max_loss_ratio` of the minimum."""
    return max(age_mask for age_mask, loss in losses.items() if loss <= max_loss_ratio * min(losses.values()))
