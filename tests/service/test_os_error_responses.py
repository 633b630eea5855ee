"""The HTTP response and log record for an `OSError` in a route."""

from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from foretrace.service.http import error_handlers


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_error_handler_reports_and_logs_full_disk(caplog):
    app = FastAPI()
    error_handlers.install_error_handlers(app)
    app.get("/write")(lambda: Path("/dev/full").write_text("data"))
    response = TestClient(app).get("/write")
    assert response.status_code == 503
    assert "No space left on device" in response.json()["detail"]
    assert "No space left on device" in caplog.text
