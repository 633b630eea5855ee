"""Builds a predictor's `EncodingSchema` from a log: vocabularies, input layout and remaining-time bins."""

import numpy as np
import polars as pl

from foretrace.bundle.schema import (
    CountBlock,
    EncodingSchema,
    FeatureBlock,
    InputLayout,
    QuantityBlock,
    RecencyBlock,
    ScalarBlock,
)
from foretrace.eventlog import attributes, value_parsing
from foretrace.eventlog.log import EventLog
from foretrace.training.data.feature_selection import FeatureSelection
from foretrace.training.data.reopening import find_reopening_activities

MIN_CASES_PER_CATEGORY_VALUE = 5  # a rarer value has too few examples, and could identify a case
MAX_CATEGORY_VALUE_COUNT = 1000  # per category
MAX_COUNT_FEATURES = 400  # the most frequent activities; more would only widen the first layer
MAX_RECENCY_FEATURES = 40
MAX_SUFFIX_LENGTH = 500
MISSING_QUANTITY = -1000.0  # below the inverse hyperbolic sine of any float


def build_schema(log: EventLog, selection: FeatureSelection, window_length: int) -> EncodingSchema:
    """Return the schema for `log`. `window_length` is the maximum number of events that the encoder's LSTM reads."""
    activity_counts = (
        log.activities.rename("activity").value_counts().sort("count", "activity", descending=[True, False])
    )
    remaining_seconds = np.delete(
        log.times[log.last_event_indices][log.event_case_indices] - log.times, log.last_event_indices
    )
    # Equal-frequency bins, with finer bins in the upper tail, which contributes most of the absolute error.
    quantile_levels = np.concatenate([np.linspace(0, 0.95, 48), 1 - 0.05 * 0.6 ** np.arange(1, 8), [1]])
    bin_edges = np.unique(np.concatenate([[0, 0.001], np.quantile(remaining_seconds, quantile_levels).round(3)]))
    mean_remaining_seconds, max_case_length = max(1.0, remaining_seconds.mean()), int(log.lengths.max())
    summary_blocks: list[FeatureBlock] = [
        *(ScalarBlock(name=name) for name in ("wait", "elapsed", "gap", "length", "hour", "weekday")),
        QuantityBlock(width=len(selection.quantities), missing_value=MISSING_QUANTITY),
        CountBlock(width=min(MAX_COUNT_FEATURES, len(activity_counts))),
        RecencyBlock(width=min(MAX_RECENCY_FEATURES, len(activity_counts)), unit_seconds=mean_remaining_seconds / 4),
    ]
    return EncodingSchema(
        activities=activity_counts["activity"].to_list(),
        categories={name: _list_frequent_values(log, name) for name in selection.categories},
        quantities=list(selection.quantities),
        timezone=log.timezone,
        holidays=selection.holidays,
        milestones=list(selection.milestones),
        reopening_activities={name: find_reopening_activities(log, name) for name in selection.milestones},
        dialect=log.dialect,
        inputs=InputLayout(window=min(window_length, max_case_length), step_divisor=8, summary=summary_blocks),
        max_suffix_length=min(MAX_SUFFIX_LENGTH, max_case_length),
        mean_remaining_seconds=mean_remaining_seconds,
        bin_edges=[*bin_edges.tolist(), 1.5 * bin_edges[-1]],
    )


def _list_frequent_values(log: EventLog, name: str) -> list[str]:
    """Return the values of the category `name` that occur in enough cases, most frequent first."""
    column = attributes.normalize_categories(log.attributes[name])
    normalized_values = {text: value_parsing.normalize_category(text) for text in column.drop_nulls().unique()}
    case_values = (
        pl.DataFrame({"case": log.event_case_indices, "value": column.replace(normalized_values)}).drop_nulls().unique()
    )
    counts = case_values["value"].value_counts().filter(pl.col("count") >= MIN_CASES_PER_CATEGORY_VALUE)
    return counts.sort("count", "value", descending=[True, False])["value"].head(MAX_CATEGORY_VALUE_COUNT).to_list()
