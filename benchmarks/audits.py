"""Audit time compared with pm4py, and /predict latency while audits run."""

import threading
import time

from benchmarks.context import as_frame, measure_seconds
from benchmarks.load import SERVER_AFFINITY, build_request_bodies, run_load_test
from foretrace.conformance import pm4py_adapter
from foretrace.demo import simulation
from foretrace.petri.reader import read_net
from tests.support.samples import upload_net
from tests.support.servers import start_service


def run_benchmark(context):
    context.ensure_model()
    context.ensure_model("variants", "--only", "variants", "--all-finished", frame=as_frame(context.log)[:, :3])
    net = context.arguments.net.read_bytes() if context.arguments.net else simulation.build_pnml("good")
    with start_service(context.store, "--open", command_prefix=SERVER_AFFINITY) as server:

        def run_audit():
            upload_net(server.client, net, model="variants").raise_for_status()

        time.sleep(5)  # the audit worker starts just after the service is ready
        yield "first audit, seconds", measure_seconds(run_audit)
        yield "audit, seconds", (audit_seconds := measure_seconds(run_audit, 3))
        variants = [
            variant["activities"] for variant in server.client.get("/models/variants/variants").json()["variants"]
        ]

        bodies, stop_event = build_request_bodies(context.prefixes), threading.Event()
        idle_results = {
            connection_count: run_load_test(f"{server.url}/predict", bodies, connection_count)
            for connection_count in (1, 32)
        }
        audit_thread = threading.Thread(target=lambda: [run_audit() for _ in iter(stop_event.is_set, True)])
        audit_thread.start()
        try:
            for connection_count, idle_result in idle_results.items():
                yield (
                    f"p99 during audits / idle p99, {connection_count} connections",
                    run_load_test(f"{server.url}/predict", bodies, connection_count).p99_ms / idle_result.p99_ms,
                )
        finally:
            stop_event.set()
            audit_thread.join()

    pm4py_adapter.to_pm4py_log([])  # exclude the pm4py import from the timing
    pm4py_seconds = measure_seconds(
        lambda: (
            pm4py_adapter.replay_tokens(read_net(net), variants),
            pm4py_adapter.compute_token_precision(read_net(net), variants),
        )
    )
    yield from (
        ("variants", len(variants)),
        ("pm4py token fitness and precision, seconds", pm4py_seconds),
        ("speedup vs. pm4py", pm4py_seconds / audit_seconds),
    )
