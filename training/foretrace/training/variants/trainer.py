"""Trains one variant generator: maximum-likelihood pretraining, then adversarial training as in RelGAN."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import Float64Array
from foretrace.training import training_loop
from foretrace.training.gan import (
    anneal_temperature,
    build_sequence_mask,
    compute_discriminator_loss,
    sample_gumbel_softmax,
)
from foretrace.training.run_context import RunContext
from foretrace.training.training_loop import FitResult
from foretrace.training.variants import samplers
from foretrace.training.variants.network import AutoregressiveModel, VariantDiscriminator, VariantGenerator
from foretrace.training.variants.presets import VariantHyperparameters

# These values are from the code of the paper's authors.
VALIDATION_INTERVAL_STEPS = 20
DISCRIMINATOR_STEP_COUNT = 5  # per generator step
MAX_GRADIENT_NORM = 5.0


def sample_relaxed_sequences(
    generator: AutoregressiveModel, sample_count: int, step_count: int, temperature: float
) -> Tensor:
    """Return differentiable Gumbel-Softmax samples [sample_count, step_count, vocabulary], padded with `END_TOKEN`."""
    state, tokens = generator.build_initial_inputs(sample_count)
    padding, step_samples = tokens, []
    for _ in range(step_count):
        state, logits = generator(state, tokens)
        step_samples.append(sample_gumbel_softmax(logits, temperature))
        # As in RelGAN, only the discriminator receives the relaxed sample.
        tokens = generator.to_one_hot(step_samples[-1].argmax(2))
    sequences = torch.cat(step_samples, 1)
    return torch.lerp(padding, sequences, build_sequence_mask(sequences).unsqueeze(2))


def compute_relativistic_loss(preferred_logits: Tensor, other_logits: Tensor) -> Tensor:
    """Return the mean of -log σ(preferred_logits - other_logits)."""
    return functional.softplus(other_logits - preferred_logits).mean()


@dataclass(frozen=True)
class VariantTrainer:
    run: RunContext
    hyperparameters: VariantHyperparameters
    training_variants: Tensor  # [variants, maximum length + 1]
    held_out_variants: Tensor
    sampling_probabilities: Float64Array | None = None  # per training variant; None for uniform sampling

    def pretrain_generator(self, stage: str, generator: VariantGenerator) -> FitResult:
        """Train by maximum likelihood, with early stopping on the held-out variants.

        `generator` receives a moving average of the weights, or the latest weights if it uses relational memory.
        """
        hyperparameters, online_model = self.hyperparameters, training_loop.clone_model(generator).train()
        optimizer = torch.optim.AdamW(
            online_model.parameters(),
            hyperparameters.learning_rate,
            weight_decay=hyperparameters.weight_decay,
            fused=True,
        )
        steps_per_epoch = hyperparameters.steps_per_epoch or math.ceil(
            len(self.training_variants) / hyperparameters.batch_size
        )
        ema_parameters, online_parameters = list(generator.parameters()), list(online_model.parameters())

        def train_round(epoch: int, rng: np.random.Generator) -> dict[str, float]:
            losses = []
            for step in range(epoch * steps_per_epoch, (epoch + 1) * steps_per_epoch):
                loss = -online_model.compute_log_probabilities(self._sample_batch(rng)).mean()
                losses.append(training_loop.run_optimizer_step(optimizer, loss, [online_parameters], MAX_GRADIENT_NORM))
                training_loop.update_ema(
                    ema_parameters,
                    online_parameters,
                    1.0 if hyperparameters.use_relational_memory else 1 / (1 + step / 5),
                )
            return {"generator": training_loop.compute_mean_loss(losses)}

        return training_loop.fit_model(
            self.run,
            stage,
            model=generator,
            train_round=train_round,
            validate=lambda: -float(np.mean(self.score_held_out_variants(generator))),
            max_round_count=hyperparameters.max_epoch_count,
            patience=hyperparameters.patience,
            checkpointed_objects=[online_model, optimizer],
            min_best_round=1,
        )

    def train_adversarially(
        self, stage: str, generator: VariantGenerator, probability_discriminator: VariantDiscriminator, beta: float
    ) -> FitResult:
        """Train `generator` against a relativistic discriminator (D_r), annealing the temperature from 1 to 1 / `beta`.

        `probability_discriminator` (D_p) is trained on the same batches, but gives the generator no gradient.
        """
        self.run.reseed(stage)
        hyperparameters = self.hyperparameters
        relativistic_discriminator = VariantDiscriminator(generator.vocabulary_size, self.hyperparameters).to(
            self.run.device
        )
        generator_optimizer, relativistic_optimizer, probability_optimizer = optimizers = [
            torch.optim.Adam(model.parameters(), hyperparameters.adversarial_learning_rate)
            for model in (generator, relativistic_discriminator, probability_discriminator)
        ]
        batch_size, step_count = hyperparameters.batch_size, self.training_variants.shape[1]

        def train_round(round_index: int, rng: np.random.Generator) -> dict[str, float]:
            generator.train()
            losses: dict[str, list[Tensor]] = {"generator": [], "discriminator": []}
            for step in range(
                round_index * VALIDATION_INTERVAL_STEPS,
                min((round_index + 1) * VALIDATION_INTERVAL_STEPS, hyperparameters.adversarial_step_count),
            ):
                temperature = anneal_temperature(1, 1 / beta, step / hyperparameters.adversarial_step_count)
                fake = sample_relaxed_sequences(generator, batch_size, step_count, temperature)
                real = generator.to_one_hot(self._sample_batch(rng))
                loss = compute_relativistic_loss(relativistic_discriminator(fake), relativistic_discriminator(real))
                losses["generator"].append(
                    training_loop.run_optimizer_step(
                        generator_optimizer, loss, [[*generator.parameters()]], MAX_GRADIENT_NORM
                    )
                )
                with torch.no_grad():
                    fake_batches = sample_relaxed_sequences(
                        generator, DISCRIMINATOR_STEP_COUNT * batch_size, step_count, temperature
                    )
                for fake in fake_batches.split(batch_size):
                    real = generator.to_one_hot(self._sample_batch(rng))
                    loss = compute_relativistic_loss(relativistic_discriminator(real), relativistic_discriminator(fake))
                    losses["discriminator"].append(
                        training_loop.run_optimizer_step(
                            relativistic_optimizer,
                            loss,
                            [[*relativistic_discriminator.parameters()]],
                            MAX_GRADIENT_NORM,
                        )
                    )
                    training_loop.run_optimizer_step(
                        probability_optimizer,
                        compute_discriminator_loss(probability_discriminator(real), probability_discriminator(fake)),
                        [[*probability_discriminator.parameters()]],
                        MAX_GRADIENT_NORM,
                    )
            return {name: training_loop.compute_mean_loss(values) for name, values in losses.items()}

        def compute_validation_loss() -> float:
            """Return the negated holdout recall, with the size of the sampled set as a tie-breaker."""
            variants = samplers.sample_naive(generator.eval(), hyperparameters.sample_count, step_count)
            return len(variants) / (hyperparameters.sample_count + 1) / len(
                self.held_out_variants
            ) - self.compute_recall(variants)

        round_count = math.ceil(hyperparameters.adversarial_step_count / VALIDATION_INTERVAL_STEPS)
        return training_loop.fit_model(
            self.run,
            stage,
            model=generator,
            train_round=train_round,
            validate=compute_validation_loss,
            max_round_count=round_count,
            patience=round_count,
            checkpointed_objects=[relativistic_discriminator, probability_discriminator, *optimizers],
            min_best_round=1,
        )

    def train_probability_discriminator(
        self, probability_discriminator: VariantDiscriminator, generator: AutoregressiveModel, rng: np.random.Generator
    ) -> None:
        """Fit D_p against the final `generator`, since Metropolis-Hastings needs the density ratio for that model."""
        optimizer = torch.optim.Adam(probability_discriminator.train().parameters(), 1e-3)
        batch_size = self.hyperparameters.batch_size
        sample_count = self.hyperparameters.probability_discriminator_step_count * batch_size
        samples = samplers.sample_sequences(generator.eval(), sample_count, self.training_variants.shape[1])
        for fake in samples.split(batch_size):
            loss = compute_discriminator_loss(
                probability_discriminator(generator.to_one_hot(self._sample_batch(rng))),
                probability_discriminator(generator.to_one_hot(fake)),
            )
            training_loop.run_optimizer_step(
                optimizer, loss, [[*probability_discriminator.parameters()]], MAX_GRADIENT_NORM
            )
        probability_discriminator.eval()

    @torch.no_grad()
    def score_held_out_variants(self, generator: AutoregressiveModel) -> list[float]:
        """Return the log-probability of each held-out variant."""
        return [
            score
            for batch in self.held_out_variants.split(self.hyperparameters.batch_size)
            for score in generator.eval().compute_log_probabilities(batch).tolist()
        ]

    def compute_recall(self, variants: set[samplers.TokenSequence]) -> float:
        """Return the fraction of the held-out variants that are in `variants`."""
        return float(
            np.mean([tuple(row[: row.index(END_TOKEN)]) in variants for row in self.held_out_variants.tolist()])
        )

    def _sample_batch(self, rng: np.random.Generator) -> Tensor:
        variant_count, batch_size = len(self.training_variants), self.hyperparameters.batch_size
        rows = rng.choice(
            variant_count,
            batch_size,
            batch_size > variant_count or self.sampling_probabilities is not None,
            self.sampling_probabilities,
        )
        return self.training_variants[torch.from_numpy(rows).to(self.run.device, non_blocking=True)]
