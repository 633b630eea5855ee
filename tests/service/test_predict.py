"""POST /predict and POST /predict/batch."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from foretrace import api
from foretrace.core import limits
from foretrace.demo.simulation import simulate_claims
from tests.support.samples import EVENTS, assert_responses_match, to_request_cases


def test_predict_response_follows_contract(client):
    prediction = client.post(
        "/predict", json={"model": "claims@1", "case_id": "C-17", "top_k": 2, "events": EVENTS}
    ).json()
    assert (prediction["model"], prediction["case_id"]) == ({"name": "claims", "version": "1"}, "C-17")
    assert (prediction["as_of"], prediction["warnings"], len(prediction["suffixes"])) == (
        EVENTS[-1]["timestamp"],
        [],
        2,
    )
    assert prediction["next_activities"][0]["activity"] == "Assess damage"
    assert prediction["expected_suffix"]["events"][-1] == {
        "activity": "Close claim",
        "timestamp": prediction["remaining_time"]["finish_at"],
    }
    assert client.post("/predict", json={"events": EVENTS, "expected_suffix": False}).json()["expected_suffix"] is None


def test_predict_matches_python_api(client, trained_store_directory):
    events = [EVENTS[0] | {"attributes": {"amount": 40_000}}, EVENTS[1]]
    options = {"explain": True, "outcomes": ["Reject claim"], "deadline": "2026-03-09T09:00:00Z"}
    prediction = client.post("/predict", json={"events": events} | options).json()
    assert prediction["reasons"]
    assert prediction == api.load("claims", store=trained_store_directory).predict(events, **options).to_dict()


def test_predict_concurrent_requests_match_batch(client):
    cases = [case | {"events": case["events"][:3]} for case in to_request_cases(simulate_claims(70, seed=9))]
    with ThreadPoolExecutor(16) as pool:
        predictions = list(pool.map(lambda case: client.post("/predict", json=case).json(), cases))
    assert_responses_match(predictions, client.post("/predict/batch", json={"cases": cases}).json()["predictions"])


@pytest.mark.parametrize(
    ("events", "expected_warning"),
    [
        (EVENTS[::-1], "out of order"),
        ([EVENTS[0] | {"activity": "Dance"}], "'Dance' was not seen"),
        ([EVENTS[0] | {"attributes": {"channel": "pigeon"}}], "'pigeon' of 'channel'"),
        ([EVENTS[0] | {"attributes": {"amount": "plenty"}}], "'amount' is a quantity"),
        ([EVENTS[0] | {"timestamp": "2026-03-02T09:00:00"}], "without a zone"),
    ],
)
def test_predict_warns_about_unexpected_input(client, events, expected_warning):
    prediction = client.post("/predict", json={"events": events}).json()
    assert prediction["suffixes"]
    assert expected_warning in prediction["warnings"][0]


@pytest.mark.parametrize(
    ("overrides", "expected_status_code", "expected_text"),
    [
        ({"events": []}, 422, "events"),
        ({"events": [EVENTS[0] | {"timestamp": "noon"}]}, 422, "events[0].timestamp"),
        ({"events": [EVENTS[0] | {"timestamp": "20260302"}]}, 422, "RFC 3339"),
        ({"deadline": 20260302}, 422, "RFC 3339"),
        ({"events": EVENTS[:1] * (limits.MAX_PREFIX_EVENTS + 1)}, 422, str(limits.MAX_PREFIX_EVENTS)),
        ({"model": "nothing"}, 404, "model"),
        ({"model": "claims@9"}, 404, "version"),
        ({"top_k": 51}, 422, "top_k"),
        ({"topk": 5}, 422, "topk"),
        ({"as_of": "2020-01-01T00:00:00Z"}, 422, "as_of"),
        ({"deadline": "9999-01-01T00:00:00Z"}, 422, "deadline"),
        ({"outcomes": ["Dance"]}, 422, "outcomes"),
    ],
)
def test_predict_error_names_invalid_field(client, overrides, expected_status_code, expected_text):
    response = client.post("/predict", json={"events": EVENTS} | overrides)
    assert (response.status_code, response.headers["content-type"]) == (
        expected_status_code,
        "application/problem+json",
    )
    assert expected_text in response.json()["detail"]


def test_batch_error_names_invalid_case(client):
    cases = [{"events": EVENTS}, {"events": EVENTS, "as_of": "2020-01-01T00:00:00Z"}]
    assert "cases[1].as_of" in client.post("/predict/batch", json={"cases": cases}).json()["detail"]


def test_predict_limits_body_size_and_nesting(client):
    assert client.post("/predict", content=b" " * (limits.MAX_BODY_BYTES + 1)).status_code == 413
    assert client.post("/predict", content=iter([b" " * limits.MIB] * 33)).status_code == 413
    assert client.post("/predict", content=b'{"events":' + b"[" * 100_000).status_code == 422


def test_serving_process_loads_no_training_or_dataframe_library(server):
    assert server.client.get("/models/claims/report").is_success
    mapped_paths = " ".join(region.path for region in psutil.Process(server.process.pid).memory_maps())
    assert "onnxruntime" in mapped_paths
    assert not [
        name
        for name in ("torch", "polars", "matplotlib", "pandas")
        if f"/{name}" in mapped_paths or f"_{name}" in mapped_paths
    ]
