"""API keys, scopes, and the origin checks of an open service."""

import json
import shutil

import pytest
from fastapi import APIRouter

from foretrace.service.http.authorization import AuthorizedRoute
from tests.support.samples import EVENTS, upload_net
from tests.support.servers import run_command, start_service, wait_until

PREDICT_BODY = {"case_id": "private-case", "events": EVENTS}


def test_api_key_is_required_except_for_health_and_static_pages(store):
    with start_service(store.directory, poll_seconds=0.2) as server:
        client = server.client
        assert "foretrace keys create --store" in server.output.read_text()
        document = client.get("/openapi.json")
        assert "claim" not in document.text
        for path, methods in document.json()["paths"].items():
            for method, operation in methods.items():
                assert ("security" in operation) != path.startswith("/health")
                assert client.request(method, path).status_code == (200 if path.startswith("/health") else 401)
        assert all(client.get(path).is_success for path in ("/", "/docs", "/static/app.js"))

        key = run_command("keys", "create", "app", "--scope", "predict", "--store", store.directory).stdout.strip()
        client.headers["Authorization"] = f"Bearer {key}"
        assert (
            client.post("/predict", json=PREDICT_BODY, headers={"X-Request-ID": "r-1"}).headers["x-request-id"] == "r-1"
        )
        assert client.get("/models").is_success
        assert upload_net(client).status_code == client.post("/models/claims/rollback").status_code == 403
        restored_directory = shutil.copytree(store.directory, store.directory.with_name("restored"))
        shutil.rmtree(store.directory)
        restored_directory.rename(store.directory)  # the database is now a different file at the same path
        run_command("keys", "revoke", "app", "--store", store.directory)
        wait_until(lambda: client.post("/predict", json=PREDICT_BODY).status_code == 401, 10)
        log_text = server.output.read_text()
    assert {"request_id": "r-1", "status": 200}.items() <= next(
        json.loads(line) for line in log_text.splitlines() if "r-1" in line
    ).items()
    assert not [secret for secret in (key, "private-case", "Register claim") if secret in log_text]
    assert key.encode() not in (store.directory / "foretrace.db").read_bytes()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "null"},
    ],
)
def test_open_service_rejects_cross_site_requests(server, headers):
    assert server.client.post("/predict", json=PREDICT_BODY, headers=headers).status_code == 403
    assert server.client.post("/predict", json=PREDICT_BODY, headers={"Origin": server.url}).status_code == 200


def test_authorized_route_requires_declared_scope():
    with pytest.raises(KeyError):
        APIRouter(route_class=AuthorizedRoute).get("/secret")(lambda: None)
