import json

from foretrace.demo import simulation
from tests.support.servers import run_command


def test_evaluate_beats_baseline_on_new_cases_and_writes_report(model_options, tmp_path):
    simulation.simulate_claims(400, seed=5).write_parquet(tmp_path / "new")
    result = run_command("evaluate", tmp_path / "new", *model_options, "--json", "--report", tmp_path / "r.html")
    metrics = json.loads(result.stdout)
    overall = metrics["overall"]
    assert overall["best_of_k"] > overall["similarity"] > overall["baseline_similarity"]
    assert overall["mae_seconds"] < overall["baseline_mae_seconds"]
    assert overall["next_event_mae_seconds"] < overall["baseline_next_event_mae_seconds"]
    assert 0.7 < overall["coverage_80"] < 0.9
    assert sum(group["prefixes"] for group in metrics["by_prefix_length"].values()) == overall["prefixes"]
    assert "<svg" in (tmp_path / "r.html").read_text()
