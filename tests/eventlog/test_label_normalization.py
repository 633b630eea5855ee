"""Spelling variants of activities and categories, in logs, requests and worklists."""

import unicodedata

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace import api
from foretrace.bundle.schema import RARE_CODE
from foretrace.demo.simulation import simulate_backlog, simulate_claims
from foretrace.eventlog import attributes, label_normalization
from foretrace.inference.encoding.value_encoder import ValueEncoder
from foretrace.survival.censoring import read_censored_log
from foretrace.training.data.feature_selection import FeatureSelection
from foretrace.training.data.schema_builder import build_schema
from tests.support.samples import EVENTS, assert_responses_match

FULL_WIDTH = {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}
SPELLING_VARIATIONS = [
    str.upper,
    str.swapcase,
    lambda text: text + ".",
    lambda text: text.replace(" ", "  "),
    lambda text: text.translate(FULL_WIDTH),
    lambda text: unicodedata.normalize("NFD", text),
]


def vary_spellings(frame, fraction):
    """Apply a random spelling variation to `fraction` of the activities and channels."""
    rng = np.random.default_rng(0)
    return frame.with_columns(
        pl.Series(
            name, [rng.choice(SPELLING_VARIATIONS)(cell) if rng.random() < fraction else cell for cell in frame[name]]
        )
        for name in ("activity", "channel")
    )


@settings(derandomize=True)
@given(st.from_regex(r"[A-Za-zéÖß]{2,9}( [a-z0-9]{1,4})?", fullmatch=True), st.sampled_from(SPELLING_VARIATIONS))
def test_keys_ignore_spelling_variation(name, vary_spelling):
    for compute_key in (label_normalization.compute_activity_key, label_normalization.compute_category_key):
        assert compute_key(vary_spelling(name)) == compute_key(name) != compute_key(name + "x")


def test_keys_keep_case_of_single_letter_activities_and_long_ids():
    assert label_normalization.compute_activity_key("a") != label_normalization.compute_activity_key("A")
    assert label_normalization.compute_category_key("y") == label_normalization.compute_category_key("Y")
    first_id, second_id = "0055g00000AbCdE", "0055g00000AbCde"
    assert label_normalization.compute_category_key(first_id) != label_normalization.compute_category_key(second_id)


def test_spelling_variants_in_log_give_same_schema():
    clean_log = read_censored_log(simulate_claims(200))
    varied_log = read_censored_log(vary_spellings(simulate_claims(200), 0.2))
    selection = FeatureSelection(categories=("channel",))
    assert varied_log.activities.equals(clean_log.activities)
    assert "'CHECK POLICY' as 'Check policy'" in " ".join(varied_log.notes)
    assert attributes.profile_attributes(varied_log) == attributes.profile_attributes(clean_log)
    assert build_schema(varied_log, selection, 8) == build_schema(clean_log, selection, 8)


@pytest.mark.parametrize("vary_spelling", SPELLING_VARIATIONS)
def test_spelling_variants_in_request_give_same_response(client, vary_spelling):
    events = [event | {"activity": vary_spelling(event["activity"])} for event in EVENTS]
    events[0]["attributes"] = EVENTS[0]["attributes"] | {"channel": vary_spelling("web")}
    response, expected = (
        client.post("/predict", json={"events": request_events}).json() for request_events in (events, EVENTS)
    )
    assert response["warnings"] == []
    assert_responses_match(response, expected)


def test_worklist_uses_model_spelling_except_in_verbatim_columns(trained_store_directory):
    model = api.load("claims", store=trained_store_directory)
    options = {"due": ["channel=Web:3d", "9d"], "by": "channel"}
    export = vary_spellings(simulate_backlog(), 0.2).with_columns(pl.col("activity").str.to_uppercase())
    worklist = model.worklist(export, keep=["channel"], **options)
    expected = model.worklist(simulate_backlog(), **options)
    assert worklist.summary == expected.summary
    assert worklist.cases.drop("channel").equals(expected.cases.drop("channel", strict=False))
    assert "WEB" in worklist.cases["channel"]


def test_vocabulary_with_two_spellings_keeps_both(predictor):
    vocabularies = {"activities": ["Pay", "PAY"], "categories": {"channel": ["Web", "web", "114 55"]}}
    schema = predictor.value_encoder.schema
    encoder = ValueEncoder(type(schema).model_validate(schema.model_dump() | vocabularies))
    assert [encoder.encode_activity(name).number for name in ("Pay", "PAY", "pay")] == [1, 2, 1]
    encode_channel = encoder.attributes["channel"].encode_value
    assert [encode_channel(value).number - RARE_CODE for value in ("Web", "web", "WEB", 11455, "mail")] == [
        1,
        2,
        1,
        3,
        0,
    ]
    activities = pl.Series(["PAY", "pay", "pay"])
    replacements = label_normalization.build_spelling_replacements(
        activities, label_normalization.compute_activity_key, vocabularies["activities"]
    )
    assert replacements == {"pay": "Pay"}
