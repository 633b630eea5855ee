"""A bundle's observed and generated variant sets, and trace likelihoods under its ONNX variant generator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from foretrace.bundle.schema import END_TOKEN
from foretrace.core.aliased_model import AliasedModel
from foretrace.core.errors import InputError
from foretrace.eventlog import value_parsing
from foretrace.runtime.onnx_runtime import RuntimeConfig

Trace = tuple[str, ...]
SamplerName = Literal["threshold", "typical", "naive", "mh"]
VARIANT_SETS_FILE = "variants.json"
GENERATOR_GRAPH_FILE = "variants.onnx"
LIKELIHOOD_BATCH_SIZE = 128


class GeneratedSet(AliasedModel):
    """The variants that one sampler drew from one generator and that are not in the log."""

    sampler: SamplerName
    generator: str  # the `paper` preset trains two generators, one for each β
    holdout_recall: float | None
    unseen_indices: Annotated[list[int], Field(alias="unseen")]  # into `VariantSets.traces`


class VariantSets(AliasedModel):
    """The content of VARIANT_SETS_FILE. Every net is scored on the observed variants and the same generated ones."""

    activities: list[str]  # the token of activities[i] is i + 1
    traces: list[list[int]]  # token sequences; the first `observed_count` are the observed variants
    probabilities: list[float]  # of each trace under the generator
    observed_count: Annotated[int, Field(alias="observed")]
    # The number of cases of each observed variant, or None if the bundle does not store it.
    case_counts: Annotated[list[int] | None, Field(alias="counts")] = None
    threshold: float  # the minimum trace probability of the `threshold` sampler
    generated_sets: Annotated[list[GeneratedSet], Field(alias="sets")]
    default_samplers: list[SamplerName]

    def select_sets(self, sampler: SamplerName | None) -> list[GeneratedSet]:
        """Return the generated sets of `sampler`, or of `default_samplers` if it is None."""
        selected_sets = [
            generated_set
            for generated_set in self.generated_sets
            if generated_set.sampler in ([sampler] if sampler else self.default_samplers)
        ]
        if not selected_sets:
            raise InputError(f"sampler: this model has no '{sampler}' variant set. Retrain it with --only variants.")
        return selected_sets

    @property
    def case_weights(self) -> list[int]:
        return self.case_counts or [1] * self.observed_count

    def list_variant_indices(self, generated_sets: Sequence[GeneratedSet]) -> list[int]:
        """Return the indices into `traces` of the observed variants, then of the variants in `generated_sets`."""
        return [
            *range(self.observed_count),
            *sorted({index for generated_set in generated_sets for index in generated_set.unseen_indices}),
        ]

    @cached_property
    def activity_traces(self) -> list[Trace]:
        """`traces` with activity names in place of tokens."""
        activity_by_token = ["", *map(value_parsing.normalize_label, self.activities)]
        return [tuple([activity_by_token[token] for token in trace]) for trace in self.traces]


def compute_mean_holdout_recall(generated_sets: Sequence[GeneratedSet]) -> float | None:
    recalls = [
        generated_set.holdout_recall for generated_set in generated_sets if generated_set.holdout_recall is not None
    ]
    return sum(recalls) / len(recalls) if recalls else None


class TraceLikelihoodModel:
    """Scores token sequences with the generator's single-step ONNX `graph`, by teacher forcing."""

    def __init__(self, graph: bytes) -> None:
        self._session = RuntimeConfig().create_session(graph)

    def compute_step_probabilities(self, traces: Sequence[Sequence[int]]) -> list[NDArray[np.float64]]:
        """Return an array [len(trace) + 1] per trace: the conditional probability of each token, then of END_TOKEN."""
        probabilities_by_trace: list[NDArray[np.float64]] = [np.empty(0)] * len(traces)
        length_order = sorted(range(len(traces)), key=lambda index: len(traces[index]))
        for batch_start in range(0, len(length_order), LIKELIHOOD_BATCH_SIZE):
            batch_indices = length_order[batch_start : batch_start + LIKELIHOOD_BATCH_SIZE]
            tokens = pad_traces([traces[index] for index in batch_indices])
            step_probabilities, row_indices = np.empty(tokens.shape), np.arange(len(batch_indices))
            state = np.zeros((len(batch_indices), self._session.get_input_width("state")), np.float32)
            previous_tokens = np.full(len(batch_indices), END_TOKEN)
            for step in range(tokens.shape[1]):
                state, token_probabilities = self._session({"state": state, "tokens": previous_tokens})
                previous_tokens = tokens[:, step].copy()
                step_probabilities[:, step] = token_probabilities[row_indices, previous_tokens]
            for index, row in zip(batch_indices, step_probabilities, strict=True):
                probabilities_by_trace[index] = row[: len(traces[index]) + 1]
        return probabilities_by_trace


def pad_traces(traces: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    """Return tokens [traces, max length + 1], right-padded so that each row ends with at least one END_TOKEN."""
    tokens = np.full((len(traces), 1 + max(map(len, traces))), END_TOKEN)
    for row, trace in zip(tokens, traces, strict=True):
        row[: len(trace)] = trace
    return tokens


@dataclass(frozen=True)
class VariantModel:
    sets: VariantSets
    likelihood: TraceLikelihoodModel

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "VariantModel":
        """Load from a bundle's `files`, which are contents by file name."""
        return cls(
            VariantSets.model_validate_json(files[VARIANT_SETS_FILE]), TraceLikelihoodModel(files[GENERATOR_GRAPH_FILE])
        )
