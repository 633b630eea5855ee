"""Trains the variant generator ensemble, and samples the variant sets that audits use."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from foretrace.bundle.manifest import VARIANTS_FORMAT, VariantsInfo
from foretrace.bundle.metrics import SamplerMetrics
from foretrace.conformance.variants import (
    GENERATOR_GRAPH_FILE,
    VARIANT_SETS_FILE,
    GeneratedSet,
    SamplerName,
    TraceLikelihoodModel,
    VariantSets,
    compute_mean_holdout_recall,
    pad_traces,
)
from foretrace.core.arrays import Float64Array, Int64Array
from foretrace.core.errors import InputError
from foretrace.eventlog.log import EventLog
from foretrace.training.bundle_components import TrainedComponent, build_component_info
from foretrace.training.export import export_module
from foretrace.training.options import TrainOptions
from foretrace.training.run_context import RunContext
from foretrace.training.stored_weights import VARIANTS_WEIGHTS_FILE, serialize_variant_weights
from foretrace.training.training_loop import FitResult, clone_model
from foretrace.training.variants import samplers
from foretrace.training.variants.network import GeneratorEnsemble, VariantDiscriminator, VariantGenerator
from foretrace.training.variants.presets import VariantHyperparameters, build_hyperparameters
from foretrace.training.variants.samplers import TokenSequence
from foretrace.training.variants.trainer import VariantTrainer

FOLD_COUNT = 10  # each ensemble member holds out one fold
MIN_VARIANTS_FOR_HOLDOUT = 5  # with fewer variants, all are used for training
MAX_TRAINING_VARIANT_LENGTH = 300  # in events; every batch is padded to the longest variant
RECALL_HOLDOUT_FRACTION = 0.3  # recall is measured on this fraction of the variants, the latest by first occurrence
HALF_LIFE_FRACTION = 0.6  # the half-life of a variant's weight since its last occurrence, as a fraction of all cases
CASE_COUNT_EXPONENT = 0.3  # new variants are mostly small edits of frequent ones, but rare variants must be learned too
MIN_THRESHOLD_RECALL = 0.7  # below this recall, the most probable variants are a biased sample of the unseen ones


@dataclass(frozen=True)
class EnsembleMember:
    trainer: VariantTrainer
    generator: VariantGenerator
    probability_discriminator: VariantDiscriminator


@dataclass(frozen=True)
class SamplingResult:
    variant_sets: dict[tuple[SamplerName, str], set[TokenSequence]]  # by sampler and generator name
    log_probability_threshold: float
    threshold_recall: float  # the fraction of the members' held-out variants that reach the threshold


@dataclass(frozen=True)
class TrainedEnsemble:
    sampling_result: SamplingResult
    ensemble: GeneratorEnsemble  # the ensemble of the last beta
    weights: dict[str, Tensor]


def train_variants(log: EventLog, options: TrainOptions, run: RunContext) -> TrainedComponent[VariantsInfo]:
    """Train the variant generator on the finished cases of `log`, and return its files and manifest entry."""
    variants = log.group_variants()
    activities = sorted({activity for variant in variants for activity in variant})
    token_by_activity = {activity: token for token, activity in enumerate(activities, 1)}
    cases_by_variant = {
        tuple(token_by_activity[activity] for activity in variant): cases for variant, cases in variants.items()
    }
    observed_variants = list(cases_by_variant)
    lengths = [len(variant) for variant in observed_variants if len(variant) <= MAX_TRAINING_VARIANT_LENGTH]
    if not lengths:
        raise InputError(
            f"the log has no finished case of up to {MAX_TRAINING_VARIANT_LENGTH} events. "
            "If all cases are finished, pass --all-finished."
        )
    hyperparameters = build_hyperparameters(options, len(lengths), len(activities) * max(lengths))
    stages = dict[str, FitResult]()
    trained_ensemble = _train_ensemble("variants", cases_by_variant, len(activities) + 1, hyperparameters, run, stages)
    recalls = _estimate_holdout_recalls(cases_by_variant, len(activities) + 1, hyperparameters, run)
    sampling_result = trained_ensemble.sampling_result
    ensemble = trained_ensemble.ensemble
    weights = trained_ensemble.weights

    graph = _export_ensemble(ensemble.cpu())
    traces = observed_variants + sorted(
        {trace for variant_set in sampling_result.variant_sets.values() for trace in variant_set}
        - set(observed_variants)
    )
    index_by_trace = {trace: index for index, trace in enumerate(traces)}
    variant_sets = VariantSets(
        activities=activities,
        traces=[list(trace) for trace in traces],
        probabilities=[
            float(step_probabilities.prod())
            for step_probabilities in TraceLikelihoodModel(graph).compute_step_probabilities(traces)
        ],
        observed_count=len(observed_variants),
        case_counts=[len(cases) for cases in cases_by_variant.values()],
        threshold=np.exp(sampling_result.log_probability_threshold),
        generated_sets=[
            GeneratedSet(
                sampler=sampler,
                generator=generator_name,
                holdout_recall=recalls.get(sampler),
                unseen_indices=sorted(
                    index_by_trace[trace] for trace in variant_set if index_by_trace[trace] >= len(observed_variants)
                ),
            )
            for (sampler, generator_name), variant_set in sampling_result.variant_sets.items()
        ],
        default_samplers=list(
            hyperparameters.default_samplers
            or ["threshold" if sampling_result.threshold_recall >= MIN_THRESHOLD_RECALL else "typical"]
        ),
    )
    files = {
        GENERATOR_GRAPH_FILE: graph,
        VARIANT_SETS_FILE: variant_sets.model_dump_json().encode(),
        VARIANTS_WEIGHTS_FILE: serialize_variant_weights(weights),
    }
    info = VariantsInfo(
        **dict(build_component_info(VARIANTS_FORMAT, files, log, options, stages)),
        activities=activities,
        observed_variant_count=len(observed_variants),
        holdout_recall=compute_mean_holdout_recall(variant_sets.select_sets(None)),
        sampler_metrics=[
            SamplerMetrics(
                unseen_variant_count=len(generated_set.unseen_indices),
                **generated_set.model_dump(exclude={"unseen_indices"}),
            )
            for generated_set in variant_sets.generated_sets
        ],
    )
    return TrainedComponent(info, files)


def _estimate_holdout_recalls(
    cases_by_variant: Mapping[TokenSequence, Int64Array],
    vocabulary_size: int,
    hyperparameters: VariantHyperparameters,
    run: RunContext,
) -> dict[SamplerName, float]:
    """Return each sampler's recall of the variants that first occur in the latest cases.

    A smaller ensemble is trained on the earlier cases for this estimate. The result is empty if either side has fewer
    than `MIN_VARIANTS_FOR_HOLDOUT` variants.
    """
    cutoff_case = np.quantile([cases.min() for cases in cases_by_variant.values()], 1 - RECALL_HOLDOUT_FRACTION)
    new_variants = {variant for variant, cases in cases_by_variant.items() if cases.min() > cutoff_case}
    earlier_cases_by_variant = {
        variant: cases[cases <= cutoff_case]
        for variant, cases in cases_by_variant.items()
        if variant not in new_variants and len(variant) <= MAX_TRAINING_VARIANT_LENGTH
    }
    if min(len(new_variants), len(earlier_cases_by_variant)) < MIN_VARIANTS_FOR_HOLDOUT:
        return {}
    reduced_hyperparameters = replace(
        hyperparameters, member_count=math.ceil(hyperparameters.member_count / 3), betas=hyperparameters.betas[:1]
    )
    sampling_result = _train_ensemble(
        "recall", earlier_cases_by_variant, vocabulary_size, reduced_hyperparameters, run, {}
    ).sampling_result
    return {
        sampler: len(variant_set & new_variants) / len(new_variants)
        for (sampler, _), variant_set in sampling_result.variant_sets.items()
    }


def _train_ensemble(
    stage_prefix: str,
    cases_by_variant: Mapping[TokenSequence, Int64Array],
    vocabulary_size: int,
    hyperparameters: VariantHyperparameters,
    run: RunContext,
    stages: dict[str, FitResult],
) -> TrainedEnsemble:
    """Pretrain the members, then train a copy adversarially and sample it for each beta. Add results to `stages`.

    With no adversarial steps, the pretrained ensemble is sampled once.
    """
    training_variants = {
        variant: cases for variant, cases in cases_by_variant.items() if len(variant) <= MAX_TRAINING_VARIANT_LENGTH
    }
    pretrained_members = list(
        _pretrain_members(stage_prefix, training_variants, vocabulary_size, hyperparameters, run, stages)
    )
    variant_sets, weights = dict[tuple[SamplerName, str], set[TokenSequence]](), dict[str, Tensor]()
    for beta in hyperparameters.betas if hyperparameters.adversarial_step_count else hyperparameters.betas[:1]:
        generator_name = f"β={beta:g}" if hyperparameters.adversarial_step_count else "supervised"
        members = [
            EnsembleMember(member.trainer, clone_model(member.generator), clone_model(member.probability_discriminator))
            for member in pretrained_members
        ]
        for member_number, member in enumerate(members if hyperparameters.adversarial_step_count else [], 1):
            stage = f"{stage_prefix} {member_number} of {len(members)}, adversarial, beta {beta:g}"
            stages[stage] = member.trainer.train_adversarially(
                stage, member.generator, member.probability_discriminator, beta
            )
        ensemble = GeneratorEnsemble([member.generator for member in members]).eval()
        sampling_result = _sample_variant_sets(
            f"{stage_prefix}, sets", ensemble, members, set(cases_by_variant), generator_name, run
        )
        variant_sets |= sampling_result.variant_sets
        weights |= {f"{generator_name}.{key}": tensor.cpu().clone() for key, tensor in ensemble.state_dict().items()}
    return TrainedEnsemble(replace(sampling_result, variant_sets=variant_sets), ensemble, weights)


def _pretrain_members(
    stage_prefix: str,
    cases_by_variant: Mapping[TokenSequence, Int64Array],
    vocabulary_size: int,
    hyperparameters: VariantHyperparameters,
    run: RunContext,
    stages: dict[str, FitResult],
) -> Iterator[EnsembleMember]:
    permutation = run.reseed("folds").permutation(len(cases_by_variant))
    traces = torch.tensor(pad_traces(list(cases_by_variant))[permutation], device=run.device)
    weights = _compute_variant_weights(list(cases_by_variant.values()))[permutation]
    for member_index in range(hyperparameters.member_count):
        is_held_out = np.arange(len(traces)) % FOLD_COUNT == member_index % min(FOLD_COUNT, len(traces))
        is_training = ~is_held_out | (len(traces) < MIN_VARIANTS_FOR_HOLDOUT)
        probabilities = (
            None if hyperparameters.use_relational_memory else weights[is_training] / weights[is_training].sum()
        )
        trainer = VariantTrainer(run, hyperparameters, traces[is_training], traces[is_held_out], probabilities)
        stage = f"{stage_prefix} {member_index + 1} of {hyperparameters.member_count}"
        run.reseed(stage)
        member = EnsembleMember(
            trainer,
            VariantGenerator(vocabulary_size, hyperparameters).to(run.device),
            VariantDiscriminator(vocabulary_size, hyperparameters).to(run.device),
        )
        stages[stage] = trainer.pretrain_generator(stage, member.generator)
        yield member


def _compute_variant_weights(case_indices_by_variant: Sequence[Int64Array]) -> Float64Array:
    """Return each variant's sampling weight: its recency weight times its case count ** `CASE_COUNT_EXPONENT`."""
    latest_cases = np.array([cases.max() for cases in case_indices_by_variant])
    age_fractions = (latest_cases.max() - latest_cases) / (latest_cases.max() + 1)
    weights: Float64Array = (
        0.5 ** (age_fractions / HALF_LIFE_FRACTION)
        * np.array(list(map(len, case_indices_by_variant))) ** CASE_COUNT_EXPONENT
    )
    return weights


def _sample_variant_sets(
    stage: str,
    ensemble: GeneratorEnsemble,
    members: list[EnsembleMember],
    observed_variants: set[TokenSequence],
    generator_name: str,
    run: RunContext,
) -> SamplingResult:
    trainer = members[0].trainer
    first_generator = members[0].generator
    discriminator = members[0].probability_discriminator
    sample_count, step_count = trainer.hyperparameters.sample_count, trainer.training_variants.shape[1]
    run.report_progress(stage, 0, 3)
    held_out_scores = [
        score for member in members for score in member.trainer.score_held_out_variants(member.generator)
    ]
    threshold_variants, threshold = samplers.select_above_threshold(
        ensemble, step_count, observed_variants, held_out_scores
    )
    run.report_progress(stage, 1, 3)
    rng = run.reseed("samples", generator_name)
    naive_variants = samplers.sample_naive(ensemble, sample_count, step_count)
    run.report_progress(stage, 2, 3)
    # D_p is fitted to one generator, so that generator makes the Metropolis-Hastings proposals.
    trainer.train_probability_discriminator(discriminator, first_generator, rng)
    variant_sets: dict[SamplerName, set[TokenSequence]] = {
        "threshold": threshold_variants,
        "naive": naive_variants,
        "mh": samplers.sample_metropolis_hastings(
            first_generator, discriminator, trainer.held_out_variants, trainer.hyperparameters.metropolis_hastings
        ),
        "typical": samplers.sample_typical(ensemble, sample_count, step_count, observed_variants),
    }
    run.report_progress(stage, 3, 3)
    threshold_recall = float(np.mean(np.array(held_out_scores) >= threshold))
    return SamplingResult(
        {(sampler, generator_name): variant_set for sampler, variant_set in variant_sets.items()},
        threshold,
        threshold_recall,
    )


class _EnsembleStep(nn.Module):
    """One step of the ensemble for export: `state` and `tokens` [rows] to the next state and token probabilities."""

    def __init__(self, ensemble: GeneratorEnsemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, state: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        state, logits = self.ensemble(state, self.ensemble.to_one_hot(tokens.unsqueeze(1)))
        return state, logits[:, 0].softmax(1)


def _export_ensemble(ensemble: GeneratorEnsemble) -> bytes:
    example_inputs = [
        {
            "state": torch.rand(row_count, ensemble.state_size),
            "tokens": torch.randint(ensemble.vocabulary_size, (row_count,)),
        }
        for row_count in (3, 1, 40)
    ]
    return export_module(
        _EnsembleStep(ensemble),
        example_inputs,
        {name: {0: "rows"} for name in ("state", "tokens", "next_state", "probabilities")},
    )
