"""Text and tables for audit and conformance results, shared by the reports and the command line."""

import math
from collections.abc import Sequence

from foretrace.conformance.ranking import compute_ranks
from foretrace.conformance.results import Audit, Conformance, DeviatingCase, DeviationTotal, ScoreRange, VariantGroupFit
from foretrace.reports.metric_formatting import TableRows, format_fraction

MAX_LISTED_NAMES = 20
DEVIATION_POSITION_LABELS = {"not_allowed": "not allowed as", "missing": "missing before"}
DEVIATION_KIND_LABELS = {"not_allowed": "not allowed here", "missing": "required, but missing"}


def format_range(bounds: ScoreRange) -> str:
    """Round the lower bound down and the upper bound up, to two decimals."""
    return f"{math.floor(100 * bounds.lower) / 100:.2f} to {math.ceil(100 * bounds.upper) / 100:.2f}"


def format_score(audit: Audit, score_name: str) -> str:
    """Format the field `score_name` of `audit`, as a range if it is bounded. Never rounds to exactly 0 or 1."""
    value, bounds = getattr(audit, score_name), audit.bounds and getattr(audit.bounds, score_name)
    if value is None:
        return "none"
    if bounds and bounds.lower < bounds.upper:
        return format_range(bounds)
    return f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.3f}"


def _format_fraction_range(min_fraction: float | None, undecided_fraction: float) -> str:
    return (
        f"{format_fraction(min_fraction)} to {format_fraction(min(1, (min_fraction or 0) + undecided_fraction))}"
        if undecided_fraction
        else format_fraction(min_fraction)
    )


def format_variant_fitness(group_fit: VariantGroupFit) -> str:
    return _format_fraction_range(group_fit.fitting_share, group_fit.undecided_share)


def format_case_fitness(audit: Audit) -> str:
    case_fit = audit.by_cases
    return (
        _format_fraction_range(case_fit.fitting_share, case_fit.undecided_cases / case_fit.cases)
        if case_fit
        else "unknown"
    )


def build_ranking_table(audits: Sequence[Audit]) -> tuple[list[str], TableRows]:
    header = ["Rank", "Net", "Generalization", "Interval", "Cases fit", "Variants fit", "Unseen fit", "Precision"]
    return [*header, "AVATAR", "Method"], [
        [
            str(rank or "?"),
            audit.net_name,
            format_score(audit, "generalization"),
            format_range(audit.interval) if audit.interval else "",
            format_case_fitness(audit),
            format_variant_fitness(audit.observed),
            format_variant_fitness(audit.unseen),
            format_score(audit, "precision"),
            format_score(audit, "avatar"),
            "token replay" if audit.method == "token" else "exact" if audit.exact else "bounded",
        ]
        for rank, audit in zip(compute_ranks(audits), audits, strict=True)
    ]


def describe_variant_coverage(audit: Audit) -> str:
    observed_count, unseen_count, completeness = audit.observed.variants, audit.unseen.variants, audit.completeness
    sentences = [f"Scored on {observed_count:,} observed variants and {unseen_count:,} unseen, generated variants."]
    if completeness and not completeness.unseen_weight:
        sentences.append("Almost no variant is rare, so the log appears complete and generated variants are ignored.")
    elif completeness:
        sentences.append(
            f"The log lacks an estimated {completeness.missing_variants:,} or more variants, which "
            f"{format_fraction(completeness.new_variant_chance)} of new cases are expected to follow."
        )
    if completeness and audit.generator.holdout_recall is not None:
        sentences.append(
            "Trained without the latest cases, the generator recalled "
            f"{format_fraction(audit.generator.holdout_recall)} of their new variants."
        )
    return " ".join(sentences)


def describe_deviating_cases(result: Conformance | Audit) -> str:
    case_fit = result if isinstance(result, Conformance) else result.by_cases
    if case_fit is None:
        return ""
    count_text = f"{case_fit.deviating_cases:,}"
    if case_fit.undecided_cases:
        count_text += f" to {case_fit.deviating_cases + case_fit.undecided_cases:,}"
    return f"The net rejects {count_text} of {case_fit.cases:,} cases."


def _join_names(names: Sequence[str]) -> str:
    suffix = f", and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix


def collect_notes(result: Conformance | Audit) -> list[str]:
    """Return the caveats that affect how the scores of `result` should be interpreted."""
    net, notes = result.net, [*result.notes, *result.net.notes]
    if isinstance(result, Audit) and result.bounds:
        notes.insert(0, f"{result.bounds.cause} Its scores are therefore ranges.")
    if isinstance(result, Audit) and result.generalization is None:
        notes.insert(
            0, "This audit was stored with the AVATAR score alone. Audit the net again to get its generalization."
        )
    suggested_mappings = [f"'{label}' to '{activity}'" for label, activity in net.suggested_labels.items()]
    for heading, names in (
        ("Activities missing from the net", net.activities_not_in_net),
        ("Labels missing from the log", net.labels_not_in_log),
        ("Probable spelling differences, which --labels can map", suggested_mappings),
    ):
        if names:
            notes.append(f"{heading}: {_join_names(names)}.")
    return notes


def build_deviation_table(totals: Sequence[DeviationTotal]) -> tuple[list[str], TableRows]:
    return ["Activity", "Deviation", "Cases"], [
        [total.activity, DEVIATION_KIND_LABELS[total.kind], f"{total.cases:,}"] for total in totals
    ]


def build_case_table(cases: Sequence[DeviatingCase]) -> tuple[list[str], TableRows]:
    def describe_deviations(case: DeviatingCase) -> str:
        return _join_names(
            [
                f"{deviation.activity} ({DEVIATION_POSITION_LABELS[deviation.kind]} step {deviation.position + 1})"
                for deviation in case.deviations
            ]
        )

    return ["Case", "Deviations"], [
        [f"{case.case_id} (running)" if case.running else case.case_id, describe_deviations(case)] for case in cases
    ]
