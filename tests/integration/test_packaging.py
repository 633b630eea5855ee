"""Installation and deployment: the wheel, a git URL, the Dockerfile's commands, Compose and Kubernetes."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.samples import EVENTS, REPOSITORY_ROOT, upload_net
from tests.support.servers import find_free_port, start_server

DOCKER_STAGES = dict(
    re.findall(
        r"FROM \S+ AS (\w+)\n(.*?)(?=FROM |\Z)", (REPOSITORY_ROOT / "docker" / "Dockerfile").read_text(), re.DOTALL
    )
)


def run_shell(command, directory, **environment):
    return subprocess.run(
        command, shell=True, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )


def install_in_venv(directory, command, source):
    """Run the pip `command` in a new virtual environment, and return that environment's bin directory."""
    subprocess.run([sys.executable, "-m", "venv", directory / "environment"], check=True)
    bin_directory = directory / "environment" / "bin"
    result = run_shell(
        command,
        source,
        PATH=f"{bin_directory}:{os.environ['PATH']}",
        PIP_CONSTRAINT=str(REPOSITORY_ROOT / "constraints.txt"),
    )
    assert result.returncode == 0, result.stderr
    return bin_directory


@pytest.fixture
def bare_root(tmp_path):
    """A minimal Debian root with only Python, like python:3.11-slim, and the wheel without extras."""
    root = tmp_path / "root"
    subprocess.run(["debootstrap", "--variant=minbase", "--include=python3", "bookworm", root], check=True)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY_ROOT], check=True)
    target = f"--target {root}/usr/local/lib/python3.11/dist-packages --python-version 3.11 --only-binary :all:"
    result = run_shell(
        f"{sys.executable} -m pip install {target} *.whl",
        tmp_path,
        PIP_CONSTRAINT=str(REPOSITORY_ROOT / "constraints.txt"),
    )
    assert result.returncode == 0, result.stderr
    yield root
    shutil.rmtree(root)


def build_chroot_command(root, user_id, *arguments):
    """Return a command that runs foretrace in the chroot `root`, with an empty environment and no home directory."""
    chroot_script = f'mount -t proc proc {root}/proc && exec chroot --userspec={user_id}:{user_id} {root} "$@"'
    program = [
        "env",
        "-i",
        "HOME=/nonexistent",
        "/usr/bin/python3",
        "-c",
        "from foretrace.cli.main import main; main()",
    ]
    return ["unshare", "--mount", "sh", "-c", chroot_script, "sh", *program, *arguments]


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot require root")
def test_wheel_serves_reports_on_read_only_minimal_system_without_compiling(store, bare_root):
    subprocess.run(build_chroot_command(bare_root, 0, "compile"), check=True)
    assert (
        "'train' extra"
        in subprocess.run(build_chroot_command(bare_root, 0, "demo"), capture_output=True, text=True).stderr
    )
    shutil.chown(shutil.copytree(store.directory, bare_root / "store"), 10001)
    port = find_free_port()
    with start_server(
        build_chroot_command(bare_root, 10001, "serve", "--open", "--store", "/store", "--port", port), port
    ) as server:
        assert server.client.post("/predict", json={"events": EVENTS, "outcomes": ["Pay claim"]}).is_success
        assert server.client.post("/feedback", json={"cases": [{"events": EVENTS}]}).is_success
        assert "'pm4py' extra" in upload_net(server.client, method="token").json()["detail"]
        assert all(server.client.get(path).is_success for path in ("/", "/docs"))
        for path in ("/models/claims/report", f"/audits/{upload_net(server.client).json()['id']}/report"):
            assert "<svg" in server.client.get(path).text
    assert not list((bare_root / "tmp").rglob("*.nbc"))


def test_demo_installed_from_git_url_prints_working_curl_commands(tmp_path):
    bin_directory = install_in_venv(
        tmp_path, f"pip install 'foretrace[train] @ git+file://localhost{REPOSITORY_ROOT}'", tmp_path
    )
    port = find_free_port()
    with start_server([bin_directory / "foretrace", "demo", "--port", port], port, cwd=tmp_path) as server:
        lines = [line for line in server.output.read_text().splitlines() if line.startswith("curl")]
        responses = [json.loads(run_shell(f"{line} --fail --noproxy '*'", tmp_path).stdout) for line in lines]
    worklist, prediction, good_audit, bad_audit = responses
    assert any(case["reasons"] for case in worklist["cases"])
    assert prediction["suffixes"]
    assert good_audit["generalization"] > bad_audit["generalization"]


def test_cpu_image_commands_start_service_without_torch(s3_store, database_url, tmp_path, monkeypatch):
    for name, value in re.findall(
        r'(\w+)="?([\w-]*)', DOCKER_STAGES["amd64" if platform.machine() == "x86_64" else "arm64"]
    ):
        monkeypatch.setenv(name, value)
    source, port = tmp_path / "source", find_free_port()
    source.mkdir()
    for name in {name for line in re.findall(r"COPY (.*) \S+", DOCKER_STAGES["base"]) for name in line.split()}:
        (shutil.copytree if (REPOSITORY_ROOT / name).is_dir() else shutil.copy)(REPOSITORY_ROOT / name, source / name)
    bin_directory = install_in_venv(tmp_path, re.search(r"RUN (pip .*)", DOCKER_STAGES["cpu"])[1], source)
    assert run_shell(f"{bin_directory}/python -c 'import torch'", tmp_path).returncode
    settings = {"FORETRACE_STORE": s3_store.location, "FORETRACE_DATABASE": database_url, "FORETRACE_PORT": str(port)}
    command = [bin_directory / "foretrace", *json.loads(re.search(r"CMD (.*)", DOCKER_STAGES["cpu"])[1])]
    with start_server(command, port, environment=settings, cwd=tmp_path) as server:
        assert server.client.post("/predict", json={"events": EVENTS}).status_code == 401


@pytest.mark.parametrize("stage", ["cpu", "cuda", "train"])
def test_image_runs_as_non_root_user(stage):
    assert re.search(r"^USER [1-9]", DOCKER_STAGES[stage], re.MULTILINE)


def test_compose_file_is_valid_and_has_no_default_password():
    command = f"{shutil.which('docker-compose') or 'docker compose'} --profile gpu config --format json"
    assert "POSTGRES_PASSWORD" in run_shell(command, REPOSITORY_ROOT, POSTGRES_PASSWORD="").stderr
    services = json.loads(run_shell(command, REPOSITORY_ROOT, POSTGRES_PASSWORD="given").stdout)["services"]
    assert {service["build"]["target"] for service in services.values() if "build" in service} == {
        "cpu",
        "cuda",
        "train",
    }


def test_kubernetes_manifest_passes_schema_validation():
    result = run_shell(
        f"{Path(sys.executable).with_name('kubernetes-validate')} --strict docker/kubernetes.yaml", REPOSITORY_ROOT
    )
    assert (result.returncode, result.stdout.count("passed")) == (0, 3), result.stdout
