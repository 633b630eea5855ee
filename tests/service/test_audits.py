"""POST /generalization and the stored audits."""

import pytest

from foretrace.core import limits
from tests.support.samples import DATA_DIRECTORY, upload_net


def test_audit_list_paginates_newest_first(client):
    audits = [upload_net(client, name, model="claims").json() for name in ("good", "bad", "good")]
    assert audits[0]["generalization"] == audits[2]["generalization"] > audits[1]["generalization"]
    assert client.get(f"/audits/{audits[1]['id']}").json() == audits[1]
    first_page = client.get("/audits", params={"limit": 2}).json()
    second_page = client.get("/audits", params={"limit": 1, "offset": first_page["next_offset"]}).json()
    assert [audit["id"] for audit in first_page["audits"] + second_page["audits"]] == [
        audit["id"] for audit in reversed(audits)
    ]
    assert client.get("/audits/unknown").status_code == 404


@pytest.mark.parametrize("sampler", ["threshold", "naive", "mh"])
def test_generalization_uses_listed_variants(client, sampler):
    variants = client.get("/models/claims/variants", params={"sampler": sampler}).json()["variants"]
    audit = upload_net(client, sampler=sampler).json()
    observed_lengths = [len(variant["activities"]) for variant in variants if variant["observed"]]
    assert (audit["observed"]["variants"], audit["unseen"]["variants"]) == (
        len(observed_lengths),
        len(variants) - len(observed_lengths),
    )
    assert max(len(variant["activities"]) for variant in variants) == max(observed_lengths)


def test_generalization_labels_token_replay_score(client):
    audit = upload_net(client, method="token").json()
    assert (audit["method"], audit["exact"]) == ("token", False)
    assert 0.5 < audit["generalization"] <= 1
    assert "token replay" in audit["notes"][0]


def test_generalization_applies_silent_labels(client):
    assert upload_net(client, "bad", silent_labels=["Archive claim"]).json()["net"]["labels_not_in_log"] == []


@pytest.mark.parametrize(
    ("net", "expected_status_code", "expected_text"),
    [
        ((DATA_DIRECTORY / "forms" / "final_unreachable.pnml").read_bytes(), 422, "final marking cannot be reached"),
        (b"<pnml><net>", 422, "not well formed"),
        (b" " * (limits.MAX_NET_BYTES + 1), 413, "16 MiB"),
    ],
    ids=["unreachable", "malformed", "large"],
)
def test_generalization_rejects_invalid_net_with_cause(client, net, expected_status_code, expected_text):
    response = upload_net(client, net)
    assert response.status_code == expected_status_code
    assert expected_text in response.json()["detail"]
