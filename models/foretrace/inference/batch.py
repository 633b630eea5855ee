"""The input of `Engine`: encoded events, and the prefixes to predict. Requests and logs are both encoded to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from foretrace.core.arrays import BoolArray, Float64Array, Int64Array
from foretrace.inference.schemas import PredictionOptions
from foretrace.inference.warnings import PredictionWarning


@dataclass(slots=True)
class EncodedCases:
    """The events of several cases, concatenated in case order. Each array has shape [events] unless noted."""

    case_starts: Int64Array  # index of the first event of the same case
    tokens: Int64Array
    times: Float64Array  # Unix seconds
    category_codes: Int64Array  # [events, categories], forward-filled within each case
    quantities: Float64Array  # [events, quantities], forward-filled; NaN before the first value

    def find_last_events(self, rows: Int64Array) -> Int64Array:
        """Return the index of the last event of the case that contains each event index in `rows`."""
        return np.searchsorted(self.case_starts, self.case_starts[rows], "right") - 1


@dataclass(slots=True)
class PrefixBatch:
    """Prefixes of `cases` with their prediction options. Every field except `cases` has one entry per prefix."""

    cases: EncodedCases
    rows: Int64Array  # index of the prefix's last event in `cases`
    as_of: Float64Array  # Unix seconds
    deadlines: Float64Array  # Unix seconds; NaN without a deadline
    known_running: Float64Array  # 1 (running) or 0 (ended) if the events or a user's rule determine it, else NaN
    is_first_task_open: BoolArray  # no step is completed: the prefix is its open task, as if completed at `as_of`
    options: Sequence[PredictionOptions]
    case_ids: Sequence[str | None]
    warnings: Sequence[Sequence[PredictionWarning]]

    @classmethod
    def from_prefixes(
        cls,
        cases: EncodedCases,
        rows: Int64Array,
        options: PredictionOptions,
        *,
        as_of: Float64Array | None = None,
        deadlines: Float64Array | None = None,
        known_running: Float64Array | None = None,
        is_first_task_open: BoolArray | None = None,
        case_ids: Sequence[str | None] | None = None,
        warnings: Sequence[Sequence[PredictionWarning]] | None = None,
    ) -> "PrefixBatch":
        """Build a batch with the same `options` for every prefix. `as_of` defaults to each prefix's last event time."""
        return cls(
            cases=cases,
            rows=rows,
            as_of=cases.times[rows] if as_of is None else as_of,
            deadlines=np.full(len(rows), np.nan) if deadlines is None else deadlines,
            known_running=np.full(len(rows), np.nan) if known_running is None else known_running,
            is_first_task_open=np.zeros(len(rows), bool) if is_first_task_open is None else is_first_task_open,
            options=[options] * len(rows),
            case_ids=case_ids or [None] * len(rows),
            warnings=warnings or [()] * len(rows),
        )

    @classmethod
    def concatenate_batches(cls, batches: Sequence["PrefixBatch"]) -> "PrefixBatch":
        """Return one batch with the prefixes of all `batches`, in order."""
        if len(batches) == 1:
            return batches[0]
        batch_cases = [batch.cases for batch in batches]
        event_counts = [len(cases.case_starts) for cases in batch_cases]
        offsets = np.array([0, *accumulate(event_counts[:-1])])
        return cls(
            cases=EncodedCases(
                case_starts=np.concatenate([cases.case_starts for cases in batch_cases]) + offsets.repeat(event_counts),
                tokens=np.concatenate([cases.tokens for cases in batch_cases]),
                times=np.concatenate([cases.times for cases in batch_cases]),
                category_codes=np.concatenate([cases.category_codes for cases in batch_cases]),
                quantities=np.concatenate([cases.quantities for cases in batch_cases]),
            ),
            rows=np.concatenate([batch.rows for batch in batches]) + offsets.repeat(list(map(len, batches))),
            as_of=np.concatenate([batch.as_of for batch in batches]),
            deadlines=np.concatenate([batch.deadlines for batch in batches]),
            known_running=np.concatenate([batch.known_running for batch in batches]),
            is_first_task_open=np.concatenate([batch.is_first_task_open for batch in batches]),
            options=[options for batch in batches for options in batch.options],
            case_ids=[case_id for batch in batches for case_id in batch.case_ids],
            warnings=[warnings for batch in batches for warnings in batch.warnings],
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice) -> "PrefixBatch":
        return PrefixBatch(
            cases=self.cases,
            rows=self.rows[selection],
            as_of=self.as_of[selection],
            deadlines=self.deadlines[selection],
            known_running=self.known_running[selection],
            is_first_task_open=self.is_first_task_open[selection],
            options=self.options[selection],
            case_ids=self.case_ids[selection],
            warnings=self.warnings[selection],
        )

    def select_prefixes(self, indices: Sequence[int]) -> "PrefixBatch":
        return PrefixBatch(
            cases=self.cases,
            rows=self.rows[indices],
            as_of=self.as_of[indices],
            deadlines=self.deadlines[indices],
            known_running=self.known_running[indices],
            is_first_task_open=self.is_first_task_open[indices],
            options=[self.options[index] for index in indices],
            case_ids=[self.case_ids[index] for index in indices],
            warnings=[self.warnings[index] for index in indices],
        )

    def split_by_size(self, size: int) -> list["PrefixBatch"]:
        """Return consecutive batches of at most `size` prefixes. An empty batch gives an empty list."""
        return [self] if 0 < len(self) <= size else [self[start : start + size] for start in range(0, len(self), size)]

    @property
    def waiting_seconds(self) -> Float64Array:
        """Seconds from each prefix's last event to its `as_of`."""
        return self.as_of - self.cases.times[self.rows]
