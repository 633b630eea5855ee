"""Sample inputs and helpers shared by several test modules."""

import csv
import io
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from foretrace.bundle.schema import EncodingSchema
from foretrace.demo import simulation

REPOSITORY_ROOT = Path(__file__).parents[2]
DATA_DIRECTORY = REPOSITORY_ROOT / "tests" / "data"
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
requires_shared_data = pytest.mark.skipif(
    not SHARED_DIRECTORY.exists(), reason="requires the public logs and nets in ../shared"
)

EVENTS = [
    {
        "activity": "Register claim",
        "timestamp": "2026-03-02T09:00:00Z",
        "attributes": {"amount": 900, "channel": "web"},
    },
    {"activity": "Check policy", "timestamp": "2026-03-02T12:00:00Z"},
]


def to_request_cases(frame):
    """Convert a simulated log to the `cases` of a request body."""
    return [
        {
            "case_id": rows["case_id"][0],
            "events": [
                {
                    "activity": activity,
                    "timestamp": timestamp.isoformat(),
                    "attributes": {"amount": amount, "channel": channel},
                }
                for _, activity, timestamp, amount, channel in rows.iter_rows()
            ],
        }
        for rows in frame.partition_by("case_id")
    ]


def upload_net(client, net="good", **fields):
    """POST `net`, either a key of `simulation.NETS` or file contents, to /generalization."""
    data = simulation.build_pnml(net) if isinstance(net, str) else net
    return client.post("/generalization", files={"net": ("net.pnml", data)}, data=fields)


def republish_bundle(store, name="claims", source=None):
    """Publish a copy of claims@1 from `source` (default: `store`) as a new version of `name`."""
    bundle = (source or store).load_bundle("claims", "1")
    return store.publish_bundle(name, bundle.manifest, bundle.files)


def flatten_response(value, floats=None, exact_values=None, as_of=None):
    """Split a JSON response into floats, for approximate comparison, and other values, for exact comparison.

    Predicted timestamps are converted to seconds after the enclosing `as_of`.
    """
    floats, exact_values = ([], []) if floats is None else (floats, exact_values)
    if isinstance(value, dict):
        as_of = datetime.fromisoformat(value["as_of"]) if "as_of" in value else as_of
        exact_values.append(sorted(value))
        value = [
            (datetime.fromisoformat(item) - as_of).total_seconds() if key in ("timestamp", "finish_at") else item
            for key, item in sorted(value.items())
        ]
    if isinstance(value, list):
        for item in value:
            flatten_response(item, floats, exact_values, as_of)
    else:
        (floats if isinstance(value, float) else exact_values).append(value)
    return floats, exact_values


def assert_responses_match(first, second):
    (floats, exact_values), (other_floats, other_exact_values) = flatten_response(first), flatten_response(second)
    assert exact_values == other_exact_values
    assert floats == pytest.approx(other_floats, rel=1e-3, abs=1e-4)


def replace_schema_fields(bundle, **fields):
    """Return a copy of `bundle` with `fields` replaced in its predictor's encoding schema."""
    manifest = bundle.manifest.model_copy(deep=True)
    manifest.predictor.encoding = EncodingSchema(**bundle.predictor.encoding.model_dump(by_alias=False) | fields)
    return replace(bundle, manifest=manifest)


def list_log_events(log):
    return list(zip(log.case_ids.gather(log.event_case_indices), log.activities, log.times, strict=True))


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()
