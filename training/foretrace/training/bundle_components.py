"""Builds the manifest entries of a model's two components (predictor and variant generator), and their bundle."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, TypeVar

import numpy as np

from foretrace.bundle.manifest import (
    Bundle,
    ComponentInfo,
    LogSummary,
    PredictorInfo,
    TrainingStage,
    VariantsInfo,
    build_manifest,
)
from foretrace.bundle.metrics import SummaryStatistics
from foretrace.eventlog.log import EventLog
from foretrace.training.options import TrainOptions
from foretrace.training.training_loop import FitResult

# `log_duration` is the reference for feedback cases. It covers the last fifth of the cases to finish, but at least
# this many cases.
MIN_RECENT_CASE_COUNT = 200
InfoT = TypeVar("InfoT", bound=ComponentInfo)


@dataclass(frozen=True)
class TrainedComponent(Generic[InfoT]):
    info: InfoT
    files: Mapping[str, bytes]


def build_component_info(
    format_version: int,
    files: Mapping[str, bytes],
    log: EventLog,
    options: TrainOptions,
    stages: Mapping[str, FitResult],
) -> ComponentInfo:
    """Return the manifest fields that both components have: file names, log summary and training curves."""
    return ComponentInfo(
        format=format_version,
        files=list(files),
        log=summarize_log(log),
        preset=options.preset or "default",
        seed=options.seed,
        stages=[
            TrainingStage(name=name, best_round=stage.best_round, curve=stage.curve) for name, stage in stages.items()
        ],
    )


def summarize_log(log: EventLog) -> LogSummary:
    """Return the statistics of `log` that promotion and monitoring compare with. `log_duration` is in log1p seconds."""
    first_rows, last_rows = log.offsets[:-1][log.is_scorable], log.last_event_indices[log.is_scorable]
    recent_cases = log.times[last_rows].argsort(kind="stable")[-max(MIN_RECENT_CASE_COUNT, len(last_rows) // 5) :]
    log_durations = np.log1p(log.times[last_rows] - log.times[first_rows])[recent_cases]
    duration_statistics = (
        SummaryStatistics(mean=log_durations.mean(), standard_deviation=log_durations.std())
        if len(log_durations)
        else None
    )
    return LogSummary(
        case_count=len(log),
        event_count=len(log.times),
        unfinished_case_count=int(log.is_running.sum()),
        notes=list(log.notes),
        ends_at=datetime.fromtimestamp(math.ceil(log.export_time), UTC),
        log_duration=duration_statistics,
        activity_fractions={activity: count / len(log) for activity, count in log.count_cases_by_activity().items()},
    )


def copy_component(info: InfoT | None, bundle: Bundle) -> TrainedComponent[InfoT] | None:
    """Return the component that `info` describes, with its files from `bundle`. Return None if `info` is None."""
    return TrainedComponent(info, {name: bundle.files[name] for name in info.files}) if info else None


def assemble_bundle(
    name: str, predictor: TrainedComponent[PredictorInfo] | None, variants: TrainedComponent[VariantsInfo] | None
) -> Bundle:
    """Return an unpublished bundle of the given components."""
    files = {
        file_name: content
        for component in (predictor, variants)
        if component
        for file_name, content in component.files.items()
    }
    manifest = build_manifest(files, predictor.info if predictor else None, variants.info if variants else None)
    return Bundle(name, "unpublished", manifest, files)
