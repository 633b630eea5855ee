"""Runs the commands and code of the README, the docs and the examples verbatim."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from foretrace.bundle.store import ModelStore
from foretrace.database import connection, pins
from foretrace.demo import simulation
from tests.support.samples import REPOSITORY_ROOT
from tests.support.servers import find_free_port, start_server

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
BASE_ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL)


def run_and_capture(command, directory, **environment):
    result = subprocess.run(
        command, cwd=directory, env=os.environ | BASE_ENVIRONMENT | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The input files that the docs refer to: a small log, running cases and two nets."""
    directory = tmp_path_factory.mktemp("manual")
    simulation.simulate_claims(14).write_csv(directory / "claims.csv")
    simulation.simulate_claims(9, days=1).group_by("case_id").head(2).write_csv(directory / "running.csv")
    simulation.simulate_backlog(300).write_csv(directory / "open-claims.csv")
    for name in simulation.NETS:
        (directory / f"{name}.pnml").write_bytes(simulation.build_pnml(name))
    return directory


@pytest.fixture
def workspace(input_directory, tmp_path):
    """A copy of the input files, without a store."""
    return shutil.copytree(input_directory, tmp_path / "workspace")


@pytest.fixture
def trained_workspace(workspace, trained_store_directory):
    """A copy of the input files, with a trained model in the default store and in the demo store."""
    for store in ("foretrace-store", "foretrace-demo/store"):
        shutil.copytree(trained_store_directory / "models", workspace / store / "models")
    return workspace


def run_shell_blocks(page, directory):
    return run_and_capture(["bash", "-e", "-c", "".join(extract_code_blocks(page, "sh"))], directory)


def test_audits_page_ranks_good_net_first(trained_workspace):
    assert re.findall(r"(good|bad)\.pnml", run_shell_blocks("docs/audits.md", trained_workspace))[:2] == ["good", "bad"]


def test_worklist_page_ranks_open_claims(trained_workspace):
    assert "broker" in run_shell_blocks("docs/worklist.md", trained_workspace)
    assert pl.read_csv(trained_workspace / "list.csv")["deadline_miss_probability"].is_sorted(descending=True)


def test_deployment_page_creates_key_and_pins_and_unpins(trained_workspace):
    output = run_shell_blocks("docs/deployment.md", trained_workspace)
    assert re.match(r"ft_\w+\n", output)
    assert re.search(r"claims +1 +1 +1", output)
    assert pins.read_pins(connection.connect_database(ModelStore(trained_workspace / "foretrace-store"), None)) == {}


def test_training_page_produces_model_report_and_predictions(workspace):
    assert "Published claims@1" in run_shell_blocks("docs/your-log.md", workspace)
    assert "Accuracy at each event" in (workspace / "evaluation.html").read_text()
    predictions = pl.read_csv(workspace / "predictions.csv")
    assert (len(predictions), set(predictions["model"])) == (9, {"claims@1"})


def test_api_page_python_and_json_examples_run(workspace, client):
    assert "Close claim" in run_and_capture(
        [sys.executable, "-c", *extract_code_blocks("docs/api.md", "python")], workspace
    )
    assert client.post("/predict", content=extract_code_blocks("docs/api.md", "json")[0]).json()["warnings"] == []


def test_demo_serves_readme_request_and_examples(trained_workspace):
    port = find_free_port()
    (curl,) = (block for block in extract_code_blocks("README.md", "sh") if block.startswith("curl"))
    deployment_environment = {
        "FORETRACE_DATABASE": f"sqlite:///{trained_workspace}/real.db",
        "FORETRACE_ALLOWED_HOSTS": "real.example",
    }
    with start_server(
        ["foretrace", "demo", "--port", port],
        port,
        environment=BASE_ENVIRONMENT | deployment_environment,
        cwd=trained_workspace,
    ) as demo:
        assert not (trained_workspace / "real.db").exists()
        assert demo.client.get("/models", headers={"Host": "real.example"}).status_code == 403
        export = (trained_workspace / "foretrace-demo" / "open-claims.csv").read_bytes()
        assert demo.client.post("/worklist", files={"log": export}).json()["summary"]["overall"]["open_cases"] > 100
        assert '"suffixes"' in run_and_capture(["bash", "-c", curl.replace("8000", str(port))], trained_workspace)
        output = run_and_capture(
            [sys.executable, EXAMPLES_DIRECTORY / "predict_on_each_event.py", demo.url], trained_workspace
        )
        assert output.count("% late") == 4
    output = run_and_capture([sys.executable, EXAMPLES_DIRECTORY / "audit_discovered_nets.py"], trained_workspace)
    assert output.count("generalization") == 3


def test_readme_commands_start_authenticated_service(workspace):
    (block,) = (block for block in extract_code_blocks("README.md", "sh") if "foretrace train" in block)
    *setup_commands, serve_command = (line for line in block.splitlines() if line.startswith("foretrace"))
    key = run_and_capture(["bash", "-e", "-c", "\n".join(setup_commands)], workspace).split()[-1]
    port = find_free_port()
    with start_server(
        ["bash", "-c", f"exec {serve_command}"],
        port,
        environment=BASE_ENVIRONMENT | {"FORETRACE_PORT": str(port)},
        cwd=workspace,
    ) as server:
        assert server.client.get("/models/claims", headers={"Authorization": f"Bearer {key}"}).is_success
