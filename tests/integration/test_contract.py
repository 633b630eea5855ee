"""The HTTP contract under Schemathesis, and the application under Ray Serve."""

import subprocess
import sys
from pathlib import Path

from tests.support.samples import EVENTS, assert_responses_match, upload_net
from tests.support.servers import find_free_port, start_server, start_service, wait_until

BIN_DIRECTORY = Path(sys.executable).parent
RAY_SCRIPT = """
import signal, sys, ray
from ray import serve
from foretrace.service.ray_serve import build
ray.init(address="local", num_cpus=2, num_gpus=0, include_dashboard=False,
         _node_ip_address="127.0.0.1", object_store_memory=10**8)
serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
serve.run(build({"min_replicas": "2", "cpus": "0.5"}))
status = serve.status().applications["default"].deployments["foretrace"]
print("replicas:", status.replica_states["RUNNING"], flush=True)
signal.pause()
"""


def test_schemathesis_finds_no_server_error_or_schema_violation(store, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "claims"\n')
    with start_service(store.directory, "--open") as server:
        command = [
            BIN_DIRECTORY / "schemathesis",
            "run",
            f"{server.url}/openapi.json",
            "--checks",
            checks,
            "--seed",
            "1",
        ]
        command += ["--max-examples", "40", "--request-timeout", "90", "--phases", "examples,coverage,fuzzing"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout


def test_ray_serve_with_two_replicas_matches_standalone_service(store, client, database_url, tmp_path):
    port = find_free_port()
    # Without a provider in this file, Ray queries cloud metadata addresses, even with usage statistics disabled.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {
        "FORETRACE_STORE": str(store.directory),
        "FORETRACE_DATABASE": database_url,
        "FORETRACE_OPEN": "1",
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "90",  # the proxy starts slowly on two cores
        "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "90",
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback, on every OS
    }
    with start_server([sys.executable, "-c", RAY_SCRIPT, port], port, environment=settings) as ray:
        wait_until(lambda: "replicas: 2" in ray.output.read_text(), 120)
        for _ in range(6):
            assert_responses_match(
                *(http_client.post("/predict", json={"events": EVENTS}).json() for http_client in (ray.client, client))
            )
            audits = [
                upload_net(http_client, "bad").json() | {"id": "", "created_at": ""}
                for http_client in (ray.client, client)
            ]
            assert_responses_match(*audits)
