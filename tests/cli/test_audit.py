import json

import pytest

from foretrace.demo import simulation
from tests.support.servers import run_command


def test_audit_ranks_nets_with_discovered_nets(model_options, tmp_path):
    nets = [tmp_path / name for name in ("bad", "good")]
    for net in nets:
        net.write_bytes(simulation.build_pnml(net.name))
    result = run_command("audit", *nets, *model_options, "--discover", "--json", "--report", tmp_path / "r.html")
    ranked_names = [audit["net_name"] for audit in json.loads(result.stdout)]
    assert len(ranked_names) == 5
    assert ranked_names.index(str(nets[1])) < ranked_names.index(str(nets[0]))
    assert (tmp_path / "r.html").read_text().count("<svg") == 5


@pytest.mark.slow
def test_audit_with_log_creates_no_store(tmp_path):
    simulation.simulate_claims(6).write_csv(tmp_path / "log.csv")
    (tmp_path / "net").write_bytes(simulation.build_pnml("good"))
    assert "100%" in run_command("audit", "net", "--log", "log.csv", "--all-finished", cwd=tmp_path).stdout
    assert not (tmp_path / "foretrace-store").exists()
