"""The audit of one net against a model's observed and generated variants, by alignments or by token replay."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from foretrace.conformance import (
    alignment_metrics,
    diagnostics,
    element_annotations,
    generalization,
    language,
    pm4py_adapter,
)
from foretrace.conformance.alignment import DEFAULT_WORK_UNITS, Alignment, align_variants
from foretrace.conformance.alignment_metrics import BoundedEstimate
from foretrace.conformance.results import (
    AuditMethod,
    AuditScores,
    CaseFit,
    GeneratorSummary,
    LanguageMetrics,
    ScoreBounds,
    ScoreRange,
    VariantGroupFit,
    compute_harmonic_mean,
)
from foretrace.conformance.variants import (
    GeneratedSet,
    SamplerName,
    VariantModel,
    VariantSets,
    compute_mean_holdout_recall,
)
from foretrace.petri.automaton import Automaton
from foretrace.petri.markings import WorkBudget
from foretrace.petri.net import PetriNet

MAX_TRACE_COUNTING_WORK_UNITS = DEFAULT_WORK_UNITS // 2
BOUNDS_CAUSE_TEMPLATE = (
    "The search exceeded its budget: the net has too many reachable markings, or deviates widely from the variants. "
    "{:,} of {:,} variants have an alignment that is not proven optimal."
)
NO_CASE_COUNTS_NOTE = (
    "This model does not store how often each variant occurred, so each counts as one case. Retrain the model."
)
NO_COMPLETE_TRACE_NOTE = "No complete trace was found: the final marking may be unreachable."
PERFECT_FIT = BoundedEstimate(1, 1, 1)


class _PrimaryMetrics(NamedTuple):
    """The field names equal those of `ScoreBounds`."""

    generalization: BoundedEstimate
    avatar: BoundedEstimate
    fitness: BoundedEstimate
    precision: BoundedEstimate


class _GeneralizationComponents(NamedTuple):
    observed_fit: BoundedEstimate  # weighted by case count
    unseen_fit: BoundedEstimate
    precision: BoundedEstimate


class _AlignmentScorer:
    """Aligns the variants at `variant_indices` once, and computes metrics for any subset of them."""

    def __init__(self, automaton: Automaton, variant_sets: VariantSets, variant_indices: list[int]) -> None:
        self.automaton, self.variant_sets, self.completeness = (
            automaton,
            variant_sets,
            generalization.estimate_completeness(variant_sets.case_weights),
        )
        self.shortest_trace, is_shortest_proven = automaton.find_shortest_trace()
        alignments = align_variants(
            automaton, [variant_sets.activity_traces[index] for index in variant_indices], self.shortest_trace
        )
        self.alignments = dict(zip(variant_indices, alignments, strict=True))
        shortest_length = None if self.shortest_trace is None else len(self.shortest_trace)
        self._fitness_by_variant = {
            index: alignment_metrics.compute_fitness(
                alignment, len(variant_sets.traces[index]), shortest_length, is_shortest_proven
            )
            for index, alignment in self.alignments.items()
        }

    def compute_fit_fraction(self, indices: Sequence[int], weights: Sequence[int] | None = None) -> BoundedEstimate:
        if not indices:
            return PERFECT_FIT
        indicators = [alignment_metrics.compute_fit_indicator(self.alignments[index]) for index in indices]
        return alignment_metrics.compute_mean(indicators, weights)

    def compute_fitness(self, indices: Sequence[int]) -> BoundedEstimate:
        return alignment_metrics.compute_mean([self._fitness_by_variant[index] for index in indices])

    def compute_precision(self, indices: Sequence[int]) -> BoundedEstimate:
        variant_lengths = [len(self.variant_sets.traces[index]) for index in indices]
        return alignment_metrics.compute_precision(
            self.automaton, [self.alignments[index] for index in indices], variant_lengths
        )

    def score_generated_set(self, generated_set: GeneratedSet) -> tuple[_PrimaryMetrics, _GeneralizationComponents]:
        """Score the net on the observed variants together with those of `generated_set`."""
        variant_indices, observed_indices, unseen_weight = (
            self.variant_sets.list_variant_indices([generated_set]),
            range(self.variant_sets.observed_count),
            self.completeness.unseen_weight,
        )
        fitness, precision = self.compute_fitness(variant_indices), self.compute_precision(variant_indices)
        # The more complete the log, the more an edge that only generated variants use counts as an escaping edge.
        weighted_precision = (
            alignment_metrics.compute_mean(
                [precision, self.compute_precision(observed_indices)], [unseen_weight, 1 - unseen_weight]
            )
            if unseen_weight < 1
            else precision
        )
        components = _GeneralizationComponents(
            self.compute_fit_fraction(observed_indices, self.variant_sets.case_weights),
            self.compute_fit_fraction(generated_set.unseen_indices),
            weighted_precision,
        )
        avatar = BoundedEstimate(*map(compute_harmonic_mean, fitness, precision))
        score = generalization.compute_bounded_generalization(*components, unseen_weight)
        return _PrimaryMetrics(score, avatar, fitness, precision), components

    def summarize_group(self, indices: Sequence[int]) -> VariantGroupFit:
        if not indices:
            return VariantGroupFit(variants=0, fitting_share=None, fitness=None)
        fit_fraction, fitness = self.compute_fit_fraction(indices), self.compute_fitness(indices).value
        return VariantGroupFit(
            variants=len(indices),
            fitting_share=fit_fraction.value,
            undecided_share=fit_fraction.upper - fit_fraction.lower,
            fitness=fitness,
        )


def audit_net(
    net: PetriNet,
    model: VariantModel,
    method: AuditMethod = "exact",
    sampler: SamplerName | None = None,
    work_units: int = DEFAULT_WORK_UNITS,
) -> AuditScores:
    """Score `net` on the observed variants of `model` and on those that `sampler` generated.

    If several generated sets are selected, as with the `paper` preset, the primary metrics are means over the sets.
    `work_units` limits the expansion of the automaton. If it is exceeded, the result has `bounds`.
    """
    variant_sets, selected_sets, automaton = (
        model.sets,
        model.sets.select_sets(sampler),
        Automaton(net, WorkBudget(work_units)),
    )
    if method == "token":
        automaton.find_shortest_trace()  # raises if the net has no complete trace
        return _audit_by_token_replay(net, variant_sets, selected_sets)

    variant_indices = variant_sets.list_variant_indices(selected_sets)
    scorer, observed_indices, unseen_indices = (
        _AlignmentScorer(automaton, variant_sets, variant_indices),
        variant_indices[: variant_sets.observed_count],
        variant_indices[variant_sets.observed_count :],
    )
    metrics_by_set, components_by_set = zip(*map(scorer.score_generated_set, selected_sets), strict=True)
    metrics = _PrimaryMetrics(*map(alignment_metrics.compute_mean, zip(*metrics_by_set, strict=True)))
    components = _GeneralizationComponents(*map(alignment_metrics.compute_mean, zip(*components_by_set, strict=True)))
    bounds = _build_bounds(metrics, scorer.alignments)
    decided_variants = [
        diagnostics.build_aligned_variant(
            variant_sets.activity_traces[index], scorer.alignments[index], net, case_count
        )
        for index, case_count in enumerate(variant_sets.case_weights)
        if not scorer.alignments[index].is_undecided
    ]
    flower_precision = alignment_metrics.compute_flower_precision(
        [variant_sets.traces[index] for index in variant_indices], len(variant_sets.activities)
    )
    net_summary = diagnostics.summarize_net(net, variant_sets.activities)
    notes = generalization.describe_degenerate_net(
        components.unseen_fit,
        components.precision,
        flower_precision,
        scorer.completeness,
        diagnostics.has_common_labels(net, net_summary),
    )
    if scorer.shortest_trace is None:
        notes.append(NO_COMPLETE_TRACE_NOTE)
    if not variant_sets.case_counts:
        notes.append(NO_CASE_COUNTS_NOTE)
    automaton.budget.remaining = min(work_units, MAX_TRACE_COUNTING_WORK_UNITS)
    return AuditScores(
        method="exact",
        exact=bounds is None,
        generalization=metrics.generalization.value,
        avatar=metrics.avatar.value,
        fitness=metrics.fitness.value,
        precision=metrics.precision.value,
        bounds=bounds,
        interval=generalization.compute_confidence_interval(
            metrics.generalization,
            *components,
            scorer.completeness,
            sum(variant_sets.case_weights),
            len(unseen_indices),
        ),
        completeness=scorer.completeness if variant_sets.case_counts else None,
        by_cases=_compute_case_fit(variant_sets.case_counts, scorer.alignments) if variant_sets.case_counts else None,
        observed=scorer.summarize_group(observed_indices),
        unseen=scorer.summarize_group(unseen_indices),
        language=_compute_language_metrics(
            automaton, variant_sets, [not alignment.cost for alignment in scorer.alignments.values()]
        ),
        rejected_variants=diagnostics.list_rejected_variants(variant_sets, scorer.alignments, net),
        unlikely_traces=diagnostics.find_unlikely_traces(model, automaton),
        activities=diagnostics.count_activity_usage(variant_sets, scorer.alignments, net),
        totals=element_annotations.count_deviations(decided_variants),
        marks=element_annotations.annotate_elements(net, decided_variants),
        net=net_summary,
        generator=_summarize_generator(selected_sets),
        notes=notes,
    )


def _build_bounds(metrics: _PrimaryMetrics, alignments: Mapping[int, Alignment]) -> ScoreBounds | None:
    """Return None if every alignment and every metric is exact."""
    inexact_count = sum(not alignment.is_exact for alignment in alignments.values())
    if not inexact_count and all(estimate.lower == estimate.upper for estimate in metrics):
        return None
    ranges = {
        name: ScoreRange(lower=estimate.lower, upper=estimate.upper) for name, estimate in metrics._asdict().items()
    }
    return ScoreBounds(cause=BOUNDS_CAUSE_TEMPLATE.format(inexact_count, len(alignments)), **ranges)


def _compute_case_fit(case_counts: Sequence[int], alignments: Mapping[int, Alignment]) -> CaseFit:
    deviating_count = sum(count for index, count in enumerate(case_counts) if alignments[index].cost_lower_bound)
    undecided_count = sum(count for index, count in enumerate(case_counts) if alignments[index].is_undecided)
    fit_fraction = 1 - (deviating_count + undecided_count) / sum(case_counts)
    return CaseFit(
        cases=sum(case_counts),
        deviating_cases=deviating_count,
        undecided_cases=undecided_count,
        fitting_share=fit_fraction,
    )


def _audit_by_token_replay(net: PetriNet, variant_sets: VariantSets, selected_sets: list[GeneratedSet]) -> AuditScores:
    variant_indices = variant_sets.list_variant_indices(selected_sets)
    fit_flags, token_counts = zip(
        *pm4py_adapter.replay_tokens(net, [variant_sets.activity_traces[index] for index in variant_indices]),
        strict=True,
    )
    token_counts_by_variant = dict(zip(variant_indices, token_counts, strict=True))
    fitness_by_set = [
        pm4py_adapter.compute_token_fitness(
            [token_counts_by_variant[index] for index in variant_sets.list_variant_indices([generated_set])]
        )
        for generated_set in selected_sets
    ]
    precision_by_set = [
        pm4py_adapter.compute_token_precision(
            net, [variant_sets.activity_traces[index] for index in variant_sets.list_variant_indices([generated_set])]
        )
        for generated_set in selected_sets
    ]
    avatar = fmean(map(compute_harmonic_mean, fitness_by_set, precision_by_set))

    def summarize_group(group: slice) -> VariantGroupFit:
        if not fit_flags[group]:
            return VariantGroupFit(variants=0, fitting_share=None, fitness=None)
        return VariantGroupFit(
            variants=len(fit_flags[group]),
            fitting_share=fmean(fit_flags[group]),
            fitness=pm4py_adapter.compute_token_fitness(token_counts[group]),
        )

    return AuditScores(
        method="token",
        exact=False,
        generalization=avatar,
        avatar=avatar,
        fitness=fmean(fitness_by_set),
        precision=fmean(precision_by_set),
        observed=summarize_group(slice(variant_sets.observed_count)),
        unseen=summarize_group(slice(variant_sets.observed_count, None)),
        language=LanguageMetrics(reason="Only method=exact counts traces."),
        net=diagnostics.summarize_net(net, variant_sets.activities),
        generator=_summarize_generator(selected_sets),
        notes=[
            "This is the AVATAR paper's score, from pm4py's token replay and ETConformance. It is a heuristic: it "
            "ignores activities that are not in the net, can reject traces that the net allows, and can differ "
            "between runs."
        ],
    )


def _compute_language_metrics(
    automaton: Automaton, variant_sets: VariantSets, fit_flags: list[bool]
) -> LanguageMetrics:
    trace_count, recall = (
        language.count_traces(automaton, max(map(len, variant_sets.traces[: variant_sets.observed_count]))),
        fmean(fit_flags),
    )
    if trace_count is None:
        return LanguageMetrics(recall=recall, reason="The net has too many reachable markings to count its traces.")
    if trace_count > 1e300:
        return LanguageMetrics(recall=recall, precision=0, f1=0, reason="The net allows more than 10^300 traces.")
    precision = sum(fit_flags) / max(1, trace_count)
    return LanguageMetrics(
        traces=trace_count, recall=recall, precision=precision, f1=compute_harmonic_mean(recall, precision)
    )


def _summarize_generator(selected_sets: list[GeneratedSet]) -> GeneratorSummary:
    return GeneratorSummary(
        sampler=", ".join(dict.fromkeys(generated_set.sampler for generated_set in selected_sets)),
        holdout_recall=compute_mean_holdout_recall(selected_sets),
    )
