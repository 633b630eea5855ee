import numpy as np

from foretrace.demo.simulation import simulate_claims, truncate_log
from foretrace.survival.censoring import read_censored_log
from foretrace.training.data.split import split_by_case


def test_split_by_case_is_disjoint_and_holds_out_mature_cases():
    log = read_censored_log(truncate_log(simulate_claims(300, days=30), 0.3))
    split = split_by_case(log, np.random.default_rng(0))
    cases = np.concatenate([split.training_cases, split.validation_cases, split.test_cases])
    assert len(set(cases)) == len(cases)
    assert split.training_cases.max() < min(split.validation_cases.min(), split.test_cases.min())
    assert log.is_running[split.test_cases].mean() < 0.3
