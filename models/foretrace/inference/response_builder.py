"""Convert the arrays of a `BatchForecast` to `Prediction` objects."""

from datetime import UTC, datetime
from itertools import repeat

import numpy as np

from foretrace.bundle.manifest import ModelVersion
from foretrace.bundle.schema import END_TOKEN
from foretrace.core.arrays import Float64Array
from foretrace.inference import warnings
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.decoding.ragged_sequences import RaggedSequences
from foretrace.inference.encoding.value_encoder import ValueEncoder
from foretrace.inference.engine import BatchForecast
from foretrace.inference.response_rules import (
    SECONDS_DECIMALS,
    apply_response_rules,
    compute_timestamps,
)
from foretrace.inference.schemas import (
    ActivityProbability,
    ExpectedSuffix,
    PredictedEvent,
    Prediction,
    Reason,
    RemainingTime,
    Sla,
    Suffix,
)
from foretrace.inference.sla import STATUS_NAMES

MIN_NEXT_ACTIVITY_COUNT = 10


class _EventSequences:
    """The events of all sequences. Creating them in one pass is twice as fast as one sequence at a time."""

    def __init__(self, sequences: RaggedSequences, as_of: Float64Array, activity_by_token: list[str]) -> None:
        """`as_of` is in Unix seconds, with one entry per sequence."""
        self._offsets, self._seconds = sequences.offsets.tolist(), sequences.seconds.round(SECONDS_DECIMALS)
        timestamps = compute_timestamps(
            as_of.repeat(sequences.offsets[1:] - sequences.offsets[:-1]), sequences.seconds
        ).tolist()
        activities = map(activity_by_token.__getitem__, sequences.tokens.tolist())
        self._events = list(map(PredictedEvent, activities, map(datetime.fromtimestamp, timestamps, repeat(UTC))))

    def get_events(self, sequence_index: int) -> list[PredictedEvent]:
        return self._events[self._offsets[sequence_index] : self._offsets[sequence_index + 1]]

    def get_duration_seconds(self, sequence_index: int) -> float:
        return float(self._seconds.item(self._offsets[sequence_index + 1] - 1))


class PredictionBuilder:
    def __init__(
        self,
        model: ModelVersion,
        value_encoder: ValueEncoder,
        batch: PrefixBatch,
        forecast: BatchForecast,
        reasons: dict[int, list[Reason]],
    ) -> None:
        """`reasons` maps the index of each prefix with the `explain` option to its reasons."""
        self._reasons = reasons
        self._model, self._value_encoder, self._batch, self._forecast = model, value_encoder, batch, forecast
        self._activity_by_token = ["", *value_encoder.schema.activities]
        self._beams = _EventSequences(
            forecast.beams.sequences, batch.as_of.repeat(forecast.beams.probabilities.shape[1]), self._activity_by_token
        )
        self._expected_suffixes = _EventSequences(forecast.expected_suffixes, batch.as_of, self._activity_by_token)
        self._values = apply_response_rules(batch, forecast.estimates, forecast.occurrence_probabilities)
        probabilities = forecast.estimates.next_probabilities
        max_activity_count = max(MIN_NEXT_ACTIVITY_COUNT, forecast.beams.probabilities.shape[1])
        top_tokens = (-probabilities).argsort(kind="stable")[:, :max_activity_count]
        self._top_tokens = top_tokens.tolist()
        self._top_probabilities = np.take_along_axis(probabilities, top_tokens, 1).tolist()

    def build_predictions(self) -> list[Prediction]:
        return list(map(self._build_prediction, range(len(self._batch))))

    def _build_prediction(self, prefix: int) -> Prediction:
        batch, values, options = self._batch, self._values, self._batch.options[prefix]
        is_finished = values.is_finished.item(prefix)
        finished_probability = self._forecast.estimates.finished_probabilities.item(prefix)
        if is_finished:
            suffixes = [Suffix(probability=finished_probability, remaining_seconds=0.0, truncated=False, events=[])]
            expected_steps, next_activities, reasons = [], [], list[Reason]() if options.explain else None
        else:
            suffixes, expected_steps = self._build_suffixes(prefix), self._expected_suffixes.get_events(prefix)
            next_activities = self._build_next_activities(prefix, max(MIN_NEXT_ACTIVITY_COUNT, options.top_k))
            reasons = self._reasons.get(prefix)
        sla, miss_probability = self._build_sla(prefix)
        forecast_warnings = warnings.select_forecast_warnings(
            is_finished, values.is_overdue.item(prefix), values.is_milestone_unlikely.item(prefix)
        )
        return Prediction(
            model=self._model,
            case_id=batch.case_ids[prefix],
            as_of=datetime.fromtimestamp(batch.as_of.item(prefix), UTC),
            suffixes=suffixes,
            expected_suffix=ExpectedSuffix(expected_steps) if options.expected_suffix else None,
            remaining_time=RemainingTime(
                seconds=values.median_seconds.item(prefix),
                p10_seconds=values.p10_seconds.item(prefix),
                p90_seconds=values.p90_seconds.item(prefix),
                finish_at=datetime.fromtimestamp(values.finish_times.item(prefix), UTC),
            ),
            next_activities=next_activities,
            finished_probability=finished_probability,
            deadline_miss_probability=miss_probability,
            sla=sla,
            until_probability=self._get_occurrence_probability(prefix, options.until) if options.until else None,
            outcomes=[
                ActivityProbability(name, self._get_occurrence_probability(prefix, name))
                for name in options.outcomes or ()
            ]
            or None,
            reasons=reasons,
            warnings=warnings.format_warnings([*batch.warnings[prefix], *forecast_warnings]),
        )

    def _build_sla(self, prefix: int) -> tuple[Sla | None, float | None]:
        """Return the deadline's status and miss probability, or None for both if the prefix has no deadline."""
        state = self._forecast.estimates.sla
        if state is None or (status := STATUS_NAMES[state.statuses.item(prefix)]) is None:
            return None, None
        deadline = datetime.fromtimestamp(self._batch.deadlines.item(prefix), UTC)
        remaining_seconds = round(state.remaining_seconds.item(prefix), SECONDS_DECIMALS)
        return Sla(status, deadline, remaining_seconds), state.miss_probabilities.item(prefix)

    def _build_suffixes(self, prefix: int) -> list[Suffix]:
        beams = self._forecast.beams
        probabilities, truncation_flags = beams.probabilities[prefix].tolist(), beams.is_truncated[prefix].tolist()
        return [
            Suffix(
                probability,
                self._beams.get_duration_seconds(beam_index),
                is_truncated,
                self._beams.get_events(beam_index),
            )
            for beam_index, (probability, is_truncated) in enumerate(
                zip(probabilities, truncation_flags, strict=True), prefix * len(probabilities)
            )
            if probability > 0
        ]

    def _build_next_activities(self, prefix: int, max_count: int) -> list[ActivityProbability]:
        ranked_tokens = zip(self._top_tokens[prefix][:max_count], self._top_probabilities[prefix], strict=False)
        return [
            ActivityProbability(self._activity_by_token[token], probability)
            for token, probability in ranked_tokens
            if token != END_TOKEN and probability > 0
        ]

    def _get_occurrence_probability(self, prefix: int, activity: str) -> float:
        return float(
            self._values.occurrence_probabilities[prefix, self._value_encoder.get_activity_token(activity, "outcomes")]
        )
