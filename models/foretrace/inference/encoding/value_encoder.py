"""Encode activities, attribute values and timestamps as numbers. Requests and logs share these rules."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from foretrace.bundle.schema import END_TOKEN, MISSING_CODE, RARE_CODE, EncodingSchema
from foretrace.core.errors import InputError
from foretrace.eventlog import label_normalization, lifecycle, value_parsing
from foretrace.eventlog.value_parsing import CellValue
from foretrace.inference import warnings
from foretrace.inference.schemas import PredictionOptions
from foretrace.inference.warnings import PredictionWarning

MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = -2.2e9, 7.3e9  # approximately the years 1900 and 2200


class EncodedValue(NamedTuple):
    number: float | None  # a token, a category code or a quantity; None for a missing value
    warning: PredictionWarning | None = None


class AttributeEncoder(NamedTuple):
    is_category: bool
    column: int  # index in `EncodedCases.category_codes` or `EncodedCases.quantities`
    encode_value: Callable[[CellValue], EncodedValue]


class ValueEncoder:
    def __init__(self, schema: EncodingSchema) -> None:
        self.schema = schema
        self.missing_codes: list[float] = [MISSING_CODE] * len(schema.categories)
        self.missing_quantities = [math.nan] * len(schema.quantities)
        tokens = {activity: EncodedValue(token) for activity, token in schema.token_by_label.items()}
        self._activities = label_normalization.LabelVocabulary(tokens, label_normalization.compute_activity_key)
        end_tokens = {self.encode_activity(name).number for name in schema.dialect.end_activities}
        self.end_tokens = end_tokens - {schema.unseen_token}
        self._retired_keys = set(map(label_normalization.compute_activity_key, schema.retired_activities))
        self.attributes: dict[str, AttributeEncoder] = {}
        for column, (name, known_values) in enumerate(schema.categories.items()):
            codes = {value: EncodedValue(code) for code, value in enumerate(known_values, RARE_CODE + 1)}
            vocabulary = label_normalization.LabelVocabulary(codes, label_normalization.compute_category_key)
            self.attributes[name] = AttributeEncoder(True, column, partial(_encode_category, name, vocabulary))
        for column, name in enumerate(schema.quantities):
            self.attributes[name] = AttributeEncoder(False, column, partial(_encode_quantity, name))

    def split_lifecycle_suffix(self, name: str) -> tuple[str, str | None]:
        """Split a name such as `Pay+complete` into a known activity and a transition, or return (`name`, None)."""
        activity, _, suffix = name.rpartition("+")
        return (
            (activity, suffix) if lifecycle.parse_transition(suffix) and self._find_activity(activity) else (name, None)
        )

    def encode_activity(self, name: str) -> EncodedValue:
        """Return the token of `name`, or the unseen token with a warning."""
        return (
            self._activities.exact_entries.get(name)  # fast path: most names match the stored spelling
            or self._find_activity(name)
            or EncodedValue(self.schema.unseen_token, warnings.build_unseen_activity_warning(name))
        )

    def _find_activity(self, name: str) -> EncodedValue | None:
        return self._activities.find_entry(value_parsing.normalize_label(name))

    def get_activity_token(self, name: str, field: str) -> int:
        """Return the token of the activity `name` in the request field `field`, or raise `InputError`.

        A retired activity gets END_TOKEN, which occurs in no suffix.
        """
        token, warning = self.encode_activity(name)
        if warning and label_normalization.compute_activity_key(name) in self._retired_keys:
            return END_TOKEN
        if warning or token is None:
            raise InputError(f"{field}: '{name}' is not an activity of this model.")
        return int(token)

    def validate_options(self, options: PredictionOptions) -> None:
        """Raise `InputError` if `options` name an unknown outcome or milestone."""
        for name in options.outcomes or ():
            self.get_activity_token(name, "outcomes")
        if options.until and self.schema.find_milestone(options.until) is None:
            raise InputError(
                f"until: '{options.until}' is not a milestone of this model, which has: "
                f"{', '.join(self.schema.milestones) or 'none'}. Train it with --milestone."
            )

    def get_outcome_warnings(self, options: PredictionOptions) -> list[PredictionWarning]:
        names = [name for name in options.outcomes or () if self.get_activity_token(name, "outcomes") == END_TOKEN]
        return list(map(warnings.build_retired_outcome_warning, names))

    def to_unix_seconds(self, timestamp: datetime, field: str, timezone: str | None = None) -> float:
        """Convert `timestamp`. A naive one is read in `timezone`, which defaults to the model's."""
        if timestamp.tzinfo is None:
            timestamp = timestamp.replace(tzinfo=value_parsing.parse_timezone(timezone or self.schema.timezone))
        seconds = timestamp.timestamp()
        if not MIN_UNIX_SECONDS < seconds < MAX_UNIX_SECONDS:
            raise InputError(f"{field}: the year must be between 1901 and 2200, but is {timestamp.year}.")
        return seconds

    def get_timezone_warnings(
        self, *timestamps: datetime | None, timezone: str | None = None
    ) -> list[PredictionWarning]:
        has_naive_timestamp = any(timestamp and timestamp.tzinfo is None for timestamp in timestamps)
        return [warnings.build_naive_time_warning(timezone or self.schema.timezone)] if has_naive_timestamp else []


def _encode_category(
    name: str, codes: label_normalization.LabelVocabulary[EncodedValue], value: CellValue
) -> EncodedValue:
    if isinstance(value, str) and value in codes.exact_entries:  # fast path: most values match the stored spelling
        return codes.exact_entries[value]
    normalized_value = value_parsing.normalize_category(value)
    if normalized_value is None:
        return EncodedValue(None)
    return codes.find_entry(normalized_value) or EncodedValue(RARE_CODE, warnings.build_rare_value_warning(name, value))


def _encode_quantity(name: str, value: CellValue) -> EncodedValue:
    number = value_parsing.parse_quantity(value)
    if not math.isnan(number):
        return EncodedValue(number)
    return EncodedValue(
        None,
        None if value_parsing.normalize_category(value) is None else warnings.build_non_numeric_warning(name, value),
    )
