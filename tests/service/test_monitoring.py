"""Feedback, drift detection and Prometheus metrics."""

import polars as pl

from foretrace.demo.simulation import simulate_claims
from tests.support.samples import EVENTS, republish_bundle, to_request_cases
from tests.support.servers import start_service


def test_feedback_deduplicates_cases_and_flags_only_real_drift(store):
    for name in ("changed", "first-days", "slower"):
        republish_bundle(store, name)
    with start_service(store.directory, "--open") as server:

        def send_feedback(model, cases):
            return server.client.post("/feedback", json={"model": model, "cases": cases}).raise_for_status().json()

        unchanged_cases = to_request_cases(simulate_claims(600, seed=11))
        assert not any(
            send_feedback("claims", unchanged_cases[start : start + 25])["live"]["drift"] for start in range(0, 600, 25)
        )
        duplicate_response = send_feedback("claims", unchanged_cases[:10] + unchanged_cases[:1])
        assert (duplicate_response["scored"], duplicate_response["duplicates"]) == (0, 11)
        assert send_feedback("changed", to_request_cases(simulate_claims(200, seed=12, has_drift=True)))["live"][
            "drift"
        ]
        frame, case_start = simulate_claims(900, seed=13), pl.col("timestamp").min().over("case_id")
        duration_hours = (pl.col("timestamp").max().over("case_id") - case_start).dt.total_hours()
        # Neither sampling bias is drift: short cases finish first, and a cleared backlog has only long cases.
        for duration_filter in (duration_hours < 60, duration_hours > 200):
            comparisons = send_feedback("first-days", to_request_cases(frame.filter(duration_filter)))["live"][
                "figures"
            ]
            assert not [
                name for name, comparison in comparisons.items() if comparison["drifted"] and name != "duration_seconds"
            ]
        slower_frame = frame.with_columns(timestamp=case_start + 2 * (pl.col("timestamp") - case_start))
        assert send_feedback("slower", to_request_cases(slower_frame)[:200])["live"]["figures"]["duration_seconds"][
            "drifted"
        ]
        assert server.client.get("/models/changed").json()["live"]["drift"]
        metrics = server.client.get("/metrics").text
        assert 'foretrace_drift{model="changed"} 1.0' in metrics
        assert 'foretrace_drift{model="claims"} 0.0' in metrics
    assert b"Register claim" not in (store.directory / "foretrace.db").read_bytes()


def test_metrics_count_requests_batches_and_unseen_activities(client):
    client.post("/predict", json={"events": [EVENTS[0] | {"activity": "Dance"}]})
    metrics_text = client.get("/metrics").text
    assert 'foretrace_request_seconds_count{model="claims",route="/predict",status="200"}' in metrics_text
    for name in ("foretrace_batch_size_count", "foretrace_unseen_activities_total", "foretrace_model_version"):
        assert f'{name}{{model="claims"}}' in metrics_text
