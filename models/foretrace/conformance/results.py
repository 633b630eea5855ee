"""Result schemas of audits and conformance checks. The field names are public JSON keys and stored keys."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from foretrace.bundle.manifest import ModelVersion

AuditMethod = Literal["exact", "token"]
DeviationKind = Literal["not_allowed", "missing"]


class ScoreRange(BaseModel):
    lower: float
    upper: float


class ScoreBounds(BaseModel):
    """Bounds on the exact scores, given if the alignment search exceeded its budget."""

    cause: str
    generalization: ScoreRange | None
    avatar: ScoreRange
    fitness: ScoreRange
    precision: ScoreRange


class VariantGroupFit(BaseModel):
    """How well the net replays a group of variants: the observed ones or the unseen ones."""

    variants: int
    fitting_share: float | None = Field(
        description="Fraction of the variants that the net replays. Null if there are no variants."
    )
    undecided_share: float = Field(
        default=0, description="Fraction of the variants whose fit is unknown because the search exceeded its budget."
    )
    fitness: float | None


class CaseFit(BaseModel):
    """The fit of the observed variants, weighted by their case counts."""

    cases: int
    deviating_cases: int
    undecided_cases: int
    fitting_share: float


class LogCompleteness(BaseModel):
    """Estimates of how many of the process's variants the log contains."""

    variants_seen_once: int
    new_variant_chance: float = Field(
        description="Good-Turing probability that the next case has a variant that is not in the log."
    )
    missing_variants: int = Field(
        description="Estimated lower bound (Chao1) on the number of variants that are not in the log."
    )
    unseen_weight: float = Field(description="Weight of the generated variants in `generalization`, from 0 to 1.")


class LanguageMetrics(BaseModel):
    """A comparison of the variant set with the net's distinct traces, up to the maximum observed length."""

    traces: int | None = None
    recall: float | None = None
    precision: float | None = None
    f1: float | None = None
    reason: str | None = Field(default=None, description="Why the traces could not be counted.")


class Deviation(BaseModel):
    position: int = Field(description="Number of steps of the variant before the deviation.")
    activity: str
    kind: DeviationKind = Field(
        description="`not_allowed`: the net does not allow this step here. `missing`: the net requires it here."
    )


class DeviationTotal(BaseModel):
    kind: DeviationKind
    activity: str
    cases: int


class ElementFinding(BaseModel):
    id: str = Field(description="The element's id in the net's file. Empty for the position before the first step.")
    name: str
    skipped_cases: int
    leaving_cases: int = Field(
        description="Number of cases with a step that is not allowed directly after this element."
    )
    then: dict[str, int] = Field(description="Case count by activity for the steps in `leaving_cases`.")


class ElementAnnotations(BaseModel):
    """Deviation counts by diagram element, and the unused elements."""

    elements: list[ElementFinding]
    unused: list[str] = Field(description="Ids of the elements that no case traverses.")


class RejectedVariant(BaseModel):
    activities: list[str]
    observed: bool
    cases: int | None = None
    probability: float = Field(description="Probability of the variant under the variant generator.")
    deviations: list[Deviation]


class UnlikelyTrace(BaseModel):
    """A trace that the net allows and that has a very low probability under the generator. It may still be valid."""

    activities: list[str]
    probability: float
    least_likely_step: int = Field(
        description="Index into `activities`, or the length of `activities` if ending the trace is least likely."
    )


class ActivityUsage(BaseModel):
    """The number of variants in which an activity is replayed, not allowed, or required but missing."""

    activity: str
    replayed: int
    not_allowed: int
    missing: int


class NetSummary(BaseModel):
    places: int
    transitions: int
    silent_transitions: int
    notes: list[str]
    labels_not_in_log: list[str]
    activities_not_in_net: list[str]
    suggested_labels: dict[str, str] = Field(
        default={}, description="Maps unmatched labels to activities that differ only in case or spelling."
    )
    pool: str | None = None


class GeneratorSummary(BaseModel):
    sampler: str
    holdout_recall: float | None = Field(
        description="Recall of the latest cases' new variants, for a generator trained without those cases."
    )


class BaseResult(BaseModel):
    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class AuditScores(BaseResult):
    method: AuditMethod
    exact: bool = Field(description="False for token replay, or if a search exceeded its budget: see `bounds`.")
    generalization: float | None = Field(description="Null for an audit that was stored before this score existed.")
    avatar: float = Field(description="The AVATAR paper's score: the harmonic mean of `fitness` and `precision`.")
    fitness: float
    precision: float
    bounds: ScoreBounds | None = None
    interval: ScoreRange | None = Field(
        default=None, description="Approximate 95% confidence interval for `generalization`."
    )
    completeness: LogCompleteness | None = None
    by_cases: CaseFit | None = None
    observed: VariantGroupFit
    unseen: VariantGroupFit
    language: LanguageMetrics
    rejected_variants: list[RejectedVariant] = []
    unlikely_traces: list[UnlikelyTrace] = []
    activities: list[ActivityUsage] = []
    totals: list[DeviationTotal] = []
    marks: ElementAnnotations | None = None
    net: NetSummary
    generator: GeneratorSummary
    notes: list[str] = []


def compute_harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first + second else 0.0


class AuditSummary(BaseModel):
    id: str
    created_at: datetime
    model: ModelVersion
    net_name: str
    method: AuditMethod
    exact: bool
    generalization: float | None
    avatar: float
    fitness: float
    precision: float
    bounds: ScoreBounds | None = None


class Audit(AuditScores, AuditSummary):
    @classmethod
    def from_scores(cls, scores: AuditScores, model: ModelVersion, net_name: str) -> "Audit":
        return cls(id=uuid.uuid4().hex, created_at=datetime.now(UTC), model=model, net_name=net_name, **dict(scores))


@dataclass(frozen=True, slots=True)
class DeviatingCase:
    case_id: str
    running: bool
    deviations: list[Deviation]


class Conformance(BaseResult):
    cases: int
    deviating_cases: int
    undecided_cases: int = Field(
        description="Number of cases whose fit is unknown because the search exceeded its budget."
    )
    variants: int
    deviating_variants: int
    exact: bool = Field(description="False if the alignment of some case is not proven optimal.")
    totals: list[DeviationTotal]
    deviating: list[DeviatingCase]
    marks: ElementAnnotations | None
    net: NetSummary
    notes: list[str]
