"""RFC 9557 timestamp suffixes in requests, options and form fields."""

from datetime import UTC, datetime

import polars as pl
import pytest

from foretrace import api
from tests.support.servers import run_command

LOG_CSV = "case_id,activity,timestamp\nA,Register claim,2026-03-02T08:00:00Z\n"
AS_OF = datetime(2026, 3, 2, 9, tzinfo=UTC)
SUFFIXED_AS_OF = "2026-03-02T10:00+01:00[Europe/Berlin]"


def post_prediction(client, timestamp):
    events = [{"activity": "Register claim", "timestamp": timestamp}]
    return client.post("/predict", json={"events": events, "as_of": timestamp, "deadline": timestamp})


@pytest.mark.parametrize(
    "timestamp",
    [
        SUFFIXED_AS_OF,
        "2026-03-02T10:00:00.000000000+01:00[!Europe/Berlin][u-ca=iso8601]",
        "2026-03-02T10:00:00+01:00[u-ca=hebrew]",
        "2026-03-02T10:00:00+01:00[GMT+01:00]",
        "2026-03-02T09:00Z[UTC]",
        "2026-03-02T09:00:00Z[!Europe/Berlin]",
        "2026-03-02T04:00:00[Etc/GMT+5]",
    ],
)
def test_predict_accepts_rfc_9557_timestamp(client, timestamp):
    response = post_prediction(client, timestamp)
    assert response.status_code == 200
    assert response.json() == post_prediction(client, AS_OF.isoformat()).json()


@pytest.mark.parametrize("suffix", ["+02:00[!Europe/Berlin]", "[Mars/Olympus]", "Z[!foo=bar]", "Z[UTC"])
def test_predict_rejects_invalid_suffix(client, suffix):
    response = post_prediction(client, f"2026-03-02T10:00:00{suffix}")
    assert response.status_code == 422
    assert response.json()["errors"][0]["field"] == "events[0].timestamp"
    assert "RFC 9557" in response.json()["detail"]


def test_as_of_accepts_rfc_9557_in_every_interface(client, trained_store_directory, tmp_path):
    log_path, output_path = tmp_path / "log.csv", tmp_path / "list.parquet"
    log_path.write_text(LOG_CSV)
    run_command(
        "predict",
        log_path,
        "--model",
        "claims",
        "--store",
        trained_store_directory,
        "--as-of",
        SUFFIXED_AS_OF,
        "--out",
        output_path,
    )
    assert pl.read_parquet(output_path)["as_of"][0] == AS_OF
    assert (
        api.load("claims", store=trained_store_directory).predict_log(log_path, as_of=SUFFIXED_AS_OF)["as_of"][0]
        == AS_OF
    )
    response = client.post("/worklist", files={"log": LOG_CSV.encode()}, data={"as_of": SUFFIXED_AS_OF})
    assert datetime.fromisoformat(response.json()["cases"][0]["as_of"]) == AS_OF
