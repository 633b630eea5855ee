import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from foretrace.demo import simulation
from tests.support.servers import start_service, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires POSIX signals and /proc")


def test_service_leaves_no_upload_when_killed(store, tmp_path, monkeypatch):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    log, net = simulation.simulate_backlog(30).write_csv().encode(), simulation.build_pnml("good")
    with (
        ThreadPoolExecutor(3) as pool,
        start_service(store.directory, "--open", audits_at_once=1, audits_waiting=1) as server,
    ):
        assert server.client.post("/generalization", files={"net": net}).is_success
        (worker,) = psutil.Process(server.process.pid).children()
        worker.suspend()
        try:
            # The queue holds two jobs, so a 429 for the third request proves that two uploads are pending.
            requests = [
                pool.submit(server.client.post, route, files={"log": log, "net": net})
                for route in ("/worklist", "/conformance", "/worklist")
            ]
            completed = wait_until(lambda: [request for request in requests if request.done()])
            assert completed[0].result().status_code == 429
            server.process.kill()
            server.process.wait()
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
    paths = [path for path in temporary_directory.rglob("*") if path.is_file()]
    assert [path for path in paths if log in path.read_bytes()] == []
