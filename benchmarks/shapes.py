"""Throughput and latency for long prefixes and a large `top_k`."""

from datetime import UTC, datetime, timedelta

from benchmarks.context import measure_command
from benchmarks.load import SERVER_AFFINITY, build_request_bodies, run_load_test
from tests.support.servers import start_service


def lengthen_prefix(prefix):
    """Repeat the events of `prefix` to 500 events, one hour apart."""
    start, events = datetime(2026, 1, 5, tzinfo=UTC), prefix["events"]
    return {
        "events": [
            events[index % len(events)] | {"timestamp": (start + timedelta(hours=index)).isoformat()}
            for index in range(500)
        ]
    }


def run_benchmark(context):
    context.ensure_model()
    default_prefixes = context.prefixes[:2000]
    with start_service(context.store, "--open", command_prefix=SERVER_AFFINITY) as server:
        for name, prefixes, top_k in (
            ("default", default_prefixes, 5),
            ("top_k 20", default_prefixes, 20),
            ("500 events", list(map(lengthen_prefix, default_prefixes[:500])), 5),
        ):
            bodies = build_request_bodies(prefixes, top_k=top_k)
            yield (
                f"{name}: requests per second",
                run_load_test(f"{server.url}/predict", bodies, seconds=4).requests_per_second,
            )
            yield f"{name}: single request latency, ms", run_load_test(f"{server.url}/predict", bodies, 1, 2).median_ms
            log_path = context.write_running_cases("shape", (prefixes * 4)[:2000])
            command = ["predict", log_path, "--model", "model", "--store", context.store, "--top-k", top_k]
            yield (
                f"{name}: foretrace predict on 2,000 cases, seconds",
                measure_command(*command, "--out", log_path.with_suffix(".parquet"))[0],
            )
