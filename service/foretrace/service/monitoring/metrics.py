"""Prometheus metrics. Multiple worker processes are aggregated through files in PROMETHEUS_MULTIPROC_DIR."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily

from foretrace.bundle.manifest import ModelVersion
from foretrace.service.monitoring.drift import LiveMetrics

MULTIPROCESS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class PrometheusMetrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        latency = Histogram(
            "foretrace_request_seconds",
            "Request latency in seconds.",
            ["route", "status", "model"],
            buckets=LATENCY_BUCKETS_SECONDS,
            registry=registry,
        )
        self.latency = cache(latency.labels)
        batch_size = Histogram(
            "foretrace_batch_size",
            "Number of prefixes per batch.",
            ["model"],
            buckets=[2**exponent for exponent in range(12)],
            registry=registry,
        )
        self.batch_size = cache(batch_size.labels)
        prefix_count = Counter(
            "foretrace_prefixes", "Predicted prefixes, by execution provider.", ["model", "provider"], registry=registry
        )
        self.prefix_count = cache(prefix_count.labels)
        self.unseen_activity_count = Counter(
            "foretrace_unseen_activities",
            "Request events whose activity is not in the training log.",
            ["model"],
            registry=registry,
        )
        self.queue_depth = Gauge(
            "foretrace_queue_depth", "Number of queued prefixes.", multiprocess_mode="livesum", registry=registry
        )

    def render_exposition(self, active_models: Sequence[tuple[ModelVersion, LiveMetrics | None]]) -> bytes:
        """Return the worker metrics, followed by the model metrics from the database, which all workers share."""
        registry = self._registry
        if MULTIPROCESS_DIRECTORY_VARIABLE in os.environ:
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry) + generate_latest(_ModelCollector(active_models))

    def close(self) -> None:
        if MULTIPROCESS_DIRECTORY_VARIABLE in os.environ:
            multiprocess.mark_process_dead(os.getpid())


@dataclass
class _ModelCollector:
    active_models: Sequence[tuple[ModelVersion, LiveMetrics | None]]

    def collect(self) -> Iterable[GaugeMetricFamily]:
        version_gauge = GaugeMetricFamily("foretrace_model_version", "Active model version.", labels=["model"])
        case_count_gauge = GaugeMetricFamily(
            "foretrace_live_cases", "Number of feedback cases in the recent metrics.", labels=["model"]
        )
        drift_gauge = GaugeMetricFamily(
            "foretrace_drift", "1 if accuracy has drifted since training.", labels=["model"]
        )
        accuracy_gauge = GaugeMetricFamily(
            "foretrace_accuracy", "Accuracy metrics, averaged over cases.", labels=["model", "figure", "source"]
        )
        for model, live_metrics in self.active_models:
            version_gauge.add_metric([model.name], int(model.version))
            if live_metrics:
                case_count_gauge.add_metric([model.name], live_metrics.case_count)
                drift_gauge.add_metric([model.name], live_metrics.has_drift)
                for name, comparison in live_metrics.metrics.items():
                    for source, value in (("recent", comparison.recent), ("training", comparison.training)):
                        if value is not None:
                            accuracy_gauge.add_metric([model.name, name, source], value)
        return version_gauge, case_count_gauge, drift_gauge, accuracy_gauge
