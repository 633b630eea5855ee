import json

import psutil

from foretrace.demo import simulation
from tests.support.file_size_limit import limit_file_size, requires_file_size_limit
from tests.support.servers import start_service


@requires_file_size_limit
def test_service_accepts_uploads_and_logs_database_error_when_writes_fail(store, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    log = simulation.simulate_backlog(30).write_csv().encode()
    log += b"\n" * 1_500_000  # exceeds Starlette's default threshold for spooling to disk
    net = simulation.build_pnml("good")
    with start_service(store.directory, "--open") as server:
        # The limit allows the server's log file to grow, but not a write to the database.
        with limit_file_size(8000, psutil.Process(server.process.pid)):
            assert server.client.post("/worklist", files={"log": log}).status_code == 200
            assert server.client.post("/conformance", files={"log": log, "net": net}).status_code == 200
            response = server.client.post("/generalization", files={"net": net})
        records = [json.loads(line) for line in server.output.read_text().splitlines() if line.startswith("{")]
    assert response.status_code == 503
    assert "disk I/O error" in response.json()["detail"]
    errors = {record["request_id"]: record["message"] for record in records if record["level"] == "error"}
    assert "disk I/O error" in errors[response.headers["x-request-id"]]
