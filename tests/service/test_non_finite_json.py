"""`NaN` and `Infinity` literals, which Python's `json.dumps` writes for missing floats."""

import json
import math

import pytest

from foretrace.core import limits
from tests.support.samples import EVENTS
from tests.support.servers import start_service


def build_case(case_id="NaN -Infinity \\NaN", **attributes):
    return {"case_id": case_id, "events": [EVENTS[0] | {"attributes": attributes}, EVENTS[1]]}


def post_json(client, path, body):
    return client.post(path, content=json.dumps(body))


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("attribute", ["amount", "channel"])
def test_batch_reads_non_finite_attribute_like_predict(client, attribute, value):
    case = build_case(**{attribute: value})
    expected = post_json(client, "/predict", case).raise_for_status().json()
    response = post_json(client, "/predict/batch", {"cases": [case]})
    assert response.status_code == 200, response.text
    assert response.json()["predictions"] == [expected]


def test_batch_reads_literal_at_any_offset_of_large_body(client):
    body = json.dumps({"cases": [build_case("1", amount=math.inf, channel=math.nan)]})
    for literal in ("NaN", "Infinity"):
        for offset in range(len(literal) + 1):
            padding = " " * (limits.MIB - body.index(literal) - offset)
            assert client.post("/predict/batch", content=padding + body).status_code == 200


def test_feedback_reads_nan_as_missing_value(store):
    with start_service(store.location, "--open") as server:
        responses = [
            post_json(server.client, "/feedback", {"cases": [build_case(amount=value)]}).raise_for_status().json()
            for value in (math.nan, None)
        ]
    assert [(response["scored"], response["duplicates"]) for response in responses] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    "value", ["-NaN", "1NaN", "NaN.5", "nan", "+Infinity", "1e999", "9" * 40, '"\\u00NaN"', "NaN,"]
)
def test_batch_accepts_same_json_as_predict(client, value):
    case = json.dumps(build_case(amount=math.nan, channel="VALUE")).replace('"VALUE"', value)
    expected_status_code = client.post("/predict", content=case).status_code
    assert client.post("/predict/batch", content=f'{{"cases": [{case}]}}').status_code == expected_status_code


def test_batch_rejects_nan_option_by_field_name(client):
    response = post_json(client, "/predict/batch", {"cases": [], "top_k": math.nan})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "top_k")
