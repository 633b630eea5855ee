"""Ranking of audits by generalization score, as far as the score bounds determine an order."""

from collections.abc import Sequence

from foretrace.conformance.results import Audit
from foretrace.core.errors import InputError


def _get_score_bounds(audit: Audit) -> tuple[float, float]:
    if audit.generalization is None:
        return 0.0, 1.0
    bounds = audit.bounds and audit.bounds.generalization
    return (bounds.lower, bounds.upper) if bounds else (audit.generalization, audit.generalization)


def compute_ranks(audits: Sequence[Audit]) -> list[int | None]:
    """Return the rank of each audit, where 1 is the best.

    The rank is None for an inexact score whose bounds overlap another score. That reflects the search budget, not the
    quality of the net. Raises `InputError` if the audits differ in model version, sampler or method.
    """
    for setting_name, distinct_values in (
        ("models or versions", {str(audit.model) for audit in audits}),
        ("samplers", {audit.generator.sampler for audit in audits}),
        ("methods", {audit.method for audit in audits}),
    ):
        if len(distinct_values) > 1:
            raise InputError(
                f"compare: audits of different {setting_name} ({', '.join(sorted(distinct_values))}) cannot be ranked "
                "together. Audit the nets again with the same model version, sampler and method."
            )
    score_bounds = list(map(_get_score_bounds, audits))

    def is_rankable(index: int) -> bool:
        lower, upper = score_bounds[index]
        other_bounds = (bounds for other_index, bounds in enumerate(score_bounds) if other_index != index)
        return lower == upper or all(
            other_upper < lower or upper < other_lower for other_lower, other_upper in other_bounds
        )

    rankable_bounds = [bounds for index, bounds in enumerate(score_bounds) if is_rankable(index)]
    return [
        1 + sum(other_lower > lower for other_lower, _ in rankable_bounds) if is_rankable(index) else None
        for index, (lower, _) in enumerate(score_bounds)
    ]


def argsort_by_rank(audits: Sequence[Audit]) -> list[int]:
    """Return the indices of `audits` from best to worst, followed by those without a rank."""
    ranks = compute_ranks(audits)
    return sorted(range(len(audits)), key=lambda index: ranks[index] or len(audits) + 1)
