"""Deployments behind PgBouncer, under a path prefix, and on S3 with restricted permissions or invalid settings."""

import os
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import Popen

import psycopg
import pytest
from obstore.exceptions import BaseError

from foretrace import api
from foretrace.bundle.store import ModelStore
from foretrace.core.errors import SetupError
from foretrace.demo.simulation import simulate_claims
from tests.integration.proxy import start_nginx
from tests.support.samples import EVENTS, republish_bundle, to_request_cases
from tests.support.servers import find_free_port, run_command, start_service, wait_until

PGBOUNCER_CONFIG = """
[databases]
* = host=127.0.0.1 port={} user=foretrace
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


@pytest.fixture
def pooled_url(postgres, database_url):
    port = find_free_port()
    url = database_url.replace(f":{postgres.port}/", f":{port}/")

    def can_connect():
        try:
            psycopg.connect(url).close()
        except psycopg.OperationalError:
            return False
        return True

    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        Path(directory, "pgbouncer.ini").write_text(PGBOUNCER_CONFIG.format(postgres.port, port))
        user = "postgres" if os.geteuid() == 0 else None  # PgBouncer cannot run as root
        with Popen([shutil.which("pgbouncer"), "--quiet", "pgbouncer.ini"], cwd=directory, user=user) as process:
            try:
                wait_until(can_connect)
                yield url
            finally:
                process.kill()


def test_feedback_succeeds_behind_pgbouncer_in_transaction_mode(store, pooled_url):
    with start_service(store.directory, "--open", database=pooled_url) as server, ThreadPoolExecutor(8) as pool:
        responses = pool.map(
            lambda case: server.client.post("/feedback", json={"cases": [case]}), to_request_cases(simulate_claims(400))
        )
        assert {response.status_code for response in responses} == {200}


@pytest.mark.parametrize("upstream_path", ["/", "/tools/foretrace/"], ids=["stripped", "kept"])
def test_pages_and_redirects_work_under_path_prefix(store, tmp_path, upstream_path):
    api_key = run_command("keys", "create", "--scope", "admin", "--store", store.directory).stdout.strip()
    headers = {"Authorization": f"Bearer {api_key}"}
    with (
        start_service(store.directory, root_path="tools/foretrace/") as server,
        start_nginx(tmp_path, [server.port], "/tools/foretrace/", upstream_path) as proxy,
    ):
        for page in map(proxy.get, ("/tools/foretrace/", "/tools/foretrace/docs")):
            links = re.findall(r"""(?:src=|href=|url: )["'](?!data:|#)([^"']+)""", page.text)
            assert len(links) == 4
            assert all(proxy.get(page.url.join(link)).is_success for link in links)
        assert proxy.get("/tools/foretrace/openapi.json").json()["servers"] == [{"url": "/tools/foretrace"}]
        assert proxy.post("/tools/foretrace/predict", json={"events": EVENTS}).status_code == 401
        response = proxy.post(
            "/tools/foretrace/predict/", json={"events": EVENTS}, headers=headers, follow_redirects=True
        )
        assert (response.status_code, response.url.path) == (200, "/tools/foretrace/predict")


def test_load_follows_rollback_in_postgresql(s3_store, database_url):
    republish_bundle(s3_store)
    run_command("models", "rollback", "claims", "--store", s3_store.location, "--database", database_url)
    assert api.load("claims", store=s3_store.location, database=database_url).version.version == "1"


def test_s3_store_error_includes_error_code(s3, monkeypatch):
    with pytest.raises(OSError, match="NoSuchBucket"):
        ModelStore("s3://misspelt").list_versions()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(OSError, match="SignatureDoesNotMatch"):
        ModelStore(s3).list_versions()


def test_s3_store_publishes_without_delete_permission(s3_store, monkeypatch, tmp_path):
    port = os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]
    rules = (
        "if ($request_method ~ DELETE|POST) { return 403; } client_max_body_size 0; proxy_set_header Host $http_host;"
    )
    with start_nginx(tmp_path, [port], upstream_path="", rules=rules, ready_path="status") as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", str(proxy.base_url).rstrip("/"))
        restricted_store = ModelStore(s3_store.location)
        with pytest.raises(BaseError, match="403"):
            restricted_store._backend.store.delete("models/claims/1/claim")
        assert republish_bundle(restricted_store).version == "2"


def test_s3_store_rejects_aws_profile(s3, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_PROFILE", "work")
    with pytest.raises(SetupError, match="export-credentials"):
        ModelStore(s3)
