"""Encode a log's cases as a batch. Each distinct cell is encoded once, by the same rules as a request's values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from foretrace.bundle.schema import MISSING_CODE, EncodingSchema
from foretrace.core.arrays import Float64Array, Int64Array
from foretrace.core.errors import InputError
from foretrace.eventlog import attributes
from foretrace.eventlog.log import EventLog
from foretrace.eventlog.options import LogOptions
from foretrace.eventlog.reader import LogSource
from foretrace.inference import warnings
from foretrace.inference.batch import EncodedCases, PrefixBatch
from foretrace.inference.encoding.value_encoder import EncodedValue, ValueEncoder
from foretrace.inference.schemas import PredictionOptions
from foretrace.inference.warnings import PredictionWarning
from foretrace.survival.censoring import read_censored_log


def read_log_for_model(source: LogSource, options: LogOptions, schema: EncodingSchema) -> EventLog:
    """Read `source`, with the training log's dialect and time zone as defaults wherever the file is ambiguous."""
    timezone = options.timezone or schema.timezone
    return read_censored_log(
        source, replace(options, training_dialect=schema.dialect, known_activities=schema.labels, timezone=timezone)
    )


@dataclass(frozen=True)
class _EncodedColumn:
    """A dictionary-encoded column."""

    distinct_values: list[EncodedValue]
    value_indices: Int64Array  # [events]: index into `distinct_values`

    @classmethod
    def from_cells(cls, cells: pl.Series, encode_value: Callable[[Any], EncodedValue]) -> "_EncodedColumn":
        filled_cells = cells.fill_null("")
        return cls(
            list(map(encode_value, filled_cells.unique().sort())),
            filled_cells.rank("dense").to_numpy().astype(np.int64) - 1,
        )

    def to_numbers(self) -> Float64Array:
        """Return the encoded number of each event, or NaN for a missing value."""
        return np.array([value.number for value in self.distinct_values], float)[self.value_indices]

    def iterate_warnings(self) -> Iterator[tuple[int, PredictionWarning]]:
        """Yield (event index, warning) for each event whose value has a warning."""
        events = np.flatnonzero(np.array([bool(value.warning) for value in self.distinct_values])[self.value_indices])
        for event, value_index in zip(events.tolist(), self.value_indices[events].tolist(), strict=True):
            if warning := self.distinct_values[value_index].warning:
                yield event, warning


class EncodedLog:
    """A log encoded with `schema`. An attribute that the log lacks is missing for every event."""

    def __init__(self, log: EventLog, schema: EncodingSchema) -> None:
        self.log, self._value_encoder = log, ValueEncoder(schema)
        encoders = self._value_encoder.attributes
        cells = attributes.select_attributes(log, list(encoders), schema.quantities).attributes
        self._activities = _EncodedColumn.from_cells(log.activities, self._value_encoder.encode_activity)
        self._attributes = {
            column.name: _EncodedColumn.from_cells(column, encoders[column.name].encode_value) for column in cells
        }
        case_starts = log.offsets[log.event_case_indices]
        category_codes = np.full((len(case_starts), len(schema.categories)), MISSING_CODE)
        quantities = np.full((len(case_starts), len(schema.quantities)), np.nan)
        for name, column in self._attributes.items():
            filled_values = _forward_fill(column.to_numbers(), case_starts)
            if encoders[name].is_category:
                category_codes[:, encoders[name].column] = np.nan_to_num(filled_values, nan=MISSING_CODE)
            else:
                quantities[:, encoders[name].column] = filled_values
        tokens = self._activities.to_numbers().astype(np.int64)
        self.cases = EncodedCases(
            case_starts=case_starts,
            tokens=tokens,
            times=np.array(log.times),
            category_codes=category_codes,
            quantities=quantities,
        )

    def build_batch(self, as_of: datetime | None, options: PredictionOptions) -> PrefixBatch:
        """Return a prefix for each case that started by `as_of`, with its events up to that time.

        `as_of` defaults to `log.export_time`.
        """
        log = self.log
        self._value_encoder.validate_options(options)
        as_of_seconds = (
            self._value_encoder.to_unix_seconds(as_of, "--as-of", log.timezone) if as_of else log.export_time
        )
        event_counts = np.add.reduceat(log.times <= as_of_seconds, log.offsets[:-1])
        started_cases = np.flatnonzero(log.start_times <= as_of_seconds)
        if not len(started_cases):
            as_of_utc = datetime.fromtimestamp(as_of_seconds, UTC)
            raise InputError(f"no case had begun by {as_of_utc:%Y-%m-%d %H:%M} UTC. Give a later --as-of.")
        common_warnings = self._value_encoder.get_timezone_warnings(as_of, timezone=log.timezone)
        common_warnings += self._value_encoder.get_outcome_warnings(options)
        common_warnings += map(
            warnings.build_absent_attribute_warning,
            [name for name in self._value_encoder.attributes if name not in self._attributes],
        )
        is_first_task_open = event_counts[started_cases] == 0
        rows = log.offsets[started_cases] + np.maximum(event_counts[started_cases], 1) - 1
        times = self.cases.times.copy()
        times[rows[is_first_task_open]] = as_of_seconds
        case_warnings = {
            case: [*common_warnings, warnings.FIRST_TASK_OPEN] for case in started_cases[is_first_task_open].tolist()
        }
        for column in (self._activities, *self._attributes.values()):
            for event, warning in column.iterate_warnings():
                if times[event] <= as_of_seconds:
                    case_warnings.setdefault(int(log.event_case_indices[event]), list(common_warnings)).append(warning)
        return PrefixBatch.from_prefixes(
            replace(self.cases, times=times),
            rows,
            options,
            as_of=np.full(len(started_cases), as_of_seconds),
            known_running=np.where(is_first_task_open, 1, np.nan),
            is_first_task_open=is_first_task_open,
            case_ids=log.case_ids.gather(started_cases).to_list(),
            warnings=[case_warnings.get(case, common_warnings) for case in started_cases.tolist()],
        )


def _forward_fill(values: Float64Array, case_starts: Int64Array) -> Float64Array:
    """Replace each NaN in `values` with the latest earlier value of the same case, if there is one."""
    return values[np.maximum.accumulate(np.where(np.isnan(values), case_starts, np.arange(len(values))))]
