"""Properties of the predictions of a model trained on simulated claims."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python

from foretrace.demo.simulation import simulate_claims
from foretrace.inference import warnings
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.encoding import features
from foretrace.inference.encoding.log_encoder import EncodedLog
from foretrace.inference.predictor import Predictor
from foretrace.inference.schemas import PredictionOptions, Prefix
from foretrace.runtime.onnx_runtime import RuntimeConfig, get_cuda_error_message
from foretrace.survival.censoring import read_censored_log
from tests.support.samples import EVENTS, assert_responses_match, replace_schema_fields, to_request_cases

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
ACTIVITIES = ["Register claim", "Check policy", "Assess damage", "Request documents", "Pay claim", "Close claim", "New"]


def predict_case(predictor, events=EVENTS, options=None, **fields):
    batch = predictor.encode_request(Prefix(events=events, **fields), options or PredictionOptions())
    return predictor.predict_batch(batch)[0]


def build_varied_requests(predictor):
    return [
        predictor.encode_request(
            Prefix(events=case["events"][: 1 + index % 6]),
            PredictionOptions(top_k=1 + index % 7, expected_suffix=index % 3 > 0),
        )
        for index, case in enumerate(to_request_cases(simulate_claims(40, seed=2)))
    ]


def test_prediction_is_identical_alone_and_batched(predictor):
    requests = build_varied_requests(predictor)
    single_predictions = [predictor.predict_batch(request)[0] for request in requests]
    assert_responses_match(
        to_jsonable_python(single_predictions),
        to_jsonable_python(predictor.predict_batch(PrefixBatch.concatenate_batches(requests))),
    )


@pytest.mark.gpu
def test_cuda_predictions_match_cpu(bundle, predictor):
    if cuda_error := get_cuda_error_message():
        pytest.skip(cuda_error)
    gpu_predictor = Predictor(bundle, RuntimeConfig("cuda"))
    assert_responses_match(
        *(
            to_jsonable_python(
                device_predictor.predict_batch(PrefixBatch.concatenate_batches(build_varied_requests(device_predictor)))
            )
            for device_predictor in (predictor, gpu_predictor)
        )
    )


@settings(max_examples=80)
@given(
    st.lists(st.tuples(st.sampled_from(ACTIVITIES), st.floats(0, 1e7)), min_size=1, max_size=30),
    st.floats(0, 1e8),
    st.floats(allow_nan=True),
)
def test_predicted_times_are_monotonic_from_as_of(predictor, steps, wait_seconds, amount):
    events = [
        {"activity": name, "timestamp": START + timedelta(0, offset_seconds), "attributes": {"amount": amount}}
        for name, offset_seconds in steps
    ]
    as_of = max(event["timestamp"] for event in events) + timedelta(0, wait_seconds)
    prediction = predict_case(predictor, events, as_of=as_of)
    remaining_time, probabilities = prediction.remaining_time, [suffix.probability for suffix in prediction.suffixes]
    assert prediction.as_of == as_of
    assert 0 <= remaining_time.p10_seconds <= remaining_time.seconds <= remaining_time.p90_seconds
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0 < sum(probabilities) < 1.001
    for suffix in (*prediction.suffixes, prediction.expected_suffix):
        times = [as_of, *(step.timestamp for step in suffix.events)]
        assert times == sorted(times)
    assert times[-1] == remaining_time.finish_at


def test_log_and_request_give_same_features_and_warnings(predictor):
    row = pl.int_range(pl.len())
    frame = simulate_claims(30, seed=4).with_columns(
        pl.when(row % 3 > 0).then(pl.col("amount") + row).alias("amount"),
        pl.when(row % 4 == 1).then(pl.col("channel").replace("broker", "pigeon")).alias("channel"),
        pl.col("activity").replace("Pay claim", "Wire money"),
    )
    log_batch = EncodedLog(read_censored_log(frame), predictor.schema).build_batch(None, PredictionOptions())
    request_batch = PrefixBatch.concatenate_batches(
        [predictor.encode_request(Prefix(**case), PredictionOptions()) for case in to_request_cases(frame)]
    )
    rows = np.arange(len(frame))
    batch_features = (
        features.build_features(predictor.schema, batch.cases, rows, rows * 60.0)
        for batch in (log_batch, request_batch)
    )
    for log_array, request_array in zip(*batch_features, strict=True):
        np.testing.assert_array_equal(log_array, request_array)
    warning_texts = list(map(warnings.format_warnings, request_batch.warnings))
    assert list(map(warnings.format_warnings, log_batch.warnings)) == warning_texts
    assert {len(texts) for texts in warning_texts} == {0, 1, 2}


def test_warning_limit_keeps_unseen_activity_before_unused_attributes(predictor):
    noisy_event = EVENTS[0] | {"attributes": {f"extra {number}": 1 for number in range(30)}}
    warning_texts = predict_case(predictor, [noisy_event, EVENTS[1] | {"activity": "Dance"}]).warnings
    assert "'Dance'" in warning_texts[0]
    assert "25 more" in warning_texts[-1]


def test_outcomes_are_independent_of_sampling_temperature(bundle):
    def predict_outcomes(use_sampling_temperature):
        modified_bundle = replace_schema_fields(bundle)
        modified_bundle.predictor.calibration.use_sampling_temperature = use_sampling_temperature
        return predict_case(
            Predictor(modified_bundle, RuntimeConfig()), EVENTS[:1], PredictionOptions(outcomes=["Request documents"])
        )

    assert predict_outcomes(True).outcomes == predict_outcomes(False).outcomes


@pytest.mark.parametrize("day", ["2026-03-06", "2026-07-03"], ids=["winter", "summer"])
def test_predictor_uses_local_time_of_model_timezone(bundle, predictor, day):
    def predict_seconds(model, zone):
        timestamp = datetime.fromisoformat(f"{day}T16:00").replace(tzinfo=zone)
        return predict_case(model, [EVENTS[0] | {"timestamp": timestamp}]).remaining_time.seconds

    sydney = Predictor(replace_schema_fields(bundle, timezone="Australia/Sydney"), RuntimeConfig())
    assert (
        predict_seconds(sydney, ZoneInfo("Australia/Sydney"))
        == predict_seconds(sydney, None)
        == predict_seconds(predictor, UTC)
    )
    assert predict_seconds(sydney, UTC) != predict_seconds(predictor, UTC)


def test_suffix_is_marked_truncated_at_max_length(bundle, predictor):
    suffixes = predict_case(
        Predictor(replace_schema_fields(bundle, max_suffix_length=2), RuntimeConfig()), EVENTS[:1]
    ).suffixes
    assert {(suffix.truncated, len(suffix.events)) for suffix in suffixes} == {(True, 2)}
    assert not any(suffix.truncated for suffix in predict_case(predictor, EVENTS[:1]).suffixes)


def test_remaining_time_is_independent_of_date(predictor):
    shifted_events = [
        event | {"timestamp": datetime.fromisoformat(event["timestamp"]) + timedelta(weeks=300)} for event in EVENTS
    ]
    assert predict_case(predictor, shifted_events).remaining_time.seconds == pytest.approx(
        predict_case(predictor).remaining_time.seconds, rel=1e-4
    )


def test_waiting_time_raises_probability_of_slow_activity(predictor):
    def predict_inspection_probability(**fields):
        events = [event | {"attributes": {}} for event in EVENTS]
        return next(
            next_activity.probability
            for next_activity in predict_case(predictor, events, **fields).next_activities
            if next_activity.activity == "Inspect on site"
        )

    assert predict_inspection_probability(as_of=START + timedelta(days=3)) > 2 * predict_inspection_probability()


def test_deadline_miss_probability_matches_interval(predictor):
    prediction = predict_case(predictor)
    remaining_time = prediction.remaining_time
    for seconds, expected_probability in (
        (-5, 1),
        (remaining_time.p10_seconds, 0.9),
        (remaining_time.seconds, 0.5),
        (remaining_time.p90_seconds, 0.1),
        (1e9, 0),
    ):
        assert predict_case(
            predictor, deadline=prediction.as_of + timedelta(0, seconds)
        ).deadline_miss_probability == pytest.approx(expected_probability, abs=1e-3)


def test_outcome_probability_depends_on_prefix(predictor):
    def predict_rejection(*activities):
        events = [
            {"activity": name, "timestamp": START + timedelta(hours=index)} for index, name in enumerate(activities)
        ]
        return (
            predict_case(predictor, events, PredictionOptions(outcomes=["Reject claim"], expected_suffix=False))
            .outcomes[0]
            .probability
        )

    assert (
        predict_rejection("Register claim", "Check policy", "Assess damage", "Review for fraud")
        > 1.5 * predict_rejection("Register claim")
        > 0.05
    )
    assert predict_rejection("Register claim", "Check policy", "Assess damage", "Approve claim") < 0.03


def test_finished_case_has_empty_suffix(predictor):
    prediction = predict_case(predictor, to_request_cases(simulate_claims(1, seed=1))[0]["events"])
    assert [suffix.events for suffix in prediction.suffixes] == [[]]
    assert prediction.remaining_time.seconds == 0
    assert "finished" in prediction.warnings[0]


def test_start_events_do_not_change_prediction(predictor):
    start_event = {"activity": "Check policy", "timestamp": "2026-03-02T10:00:00Z", "lifecycle": "START"}
    assert predict_case(predictor, [EVENTS[0], start_event, EVENTS[1] | {"lifecycle": "complete"}]) == predict_case(
        predictor
    )
