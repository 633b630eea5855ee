"""Naive request timestamps in the hour that repeats when daylight saving time ends."""

from datetime import UTC, datetime

import pytest

from foretrace.inference.encoding.request_encoder import encode_request
from foretrace.inference.encoding.value_encoder import ValueEncoder
from foretrace.inference.schemas import PredictionOptions, Prefix


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_encode_request_resolves_repeated_hour_by_event_order(predictor, step):
    value_encoder = ValueEncoder(predictor.schema.replace_fields(timezone="Europe/Berlin"))
    events = [{"activity": "Check policy", "timestamp": f"2024-10-27T{time}"} for time in ("01:50", "02:45", "02:10")]
    batch = encode_request(Prefix(events=events[::step], as_of="2024-10-27T02:20"), PredictionOptions(), value_encoder)
    utc_times = [f"{datetime.fromtimestamp(time, UTC):%H:%M}" for time in (*batch.cases.times, *batch.as_of)]
    assert utc_times == ["23:50", "00:45", "01:10", "01:20"]
