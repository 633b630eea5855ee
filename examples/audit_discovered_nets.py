"""Compare the inductive miner's noise thresholds by generalization score. Requires the `pm4py` extra.

Run `foretrace demo` first, then: python examples/audit_discovered_nets.py
"""

import pandas as pd
import pm4py

from foretrace import api

log = pm4py.format_dataframe(pd.read_csv("foretrace-demo/claims.csv"), "case_id", "activity", "timestamp")
model = api.load("claims", store="foretrace-demo/store")  # for a log of your own: api.train(log, "mine")

for noise_threshold in (0.0, 0.2, 0.5):
    audit = model.audit(pm4py.discover_petri_net_inductive(log, noise_threshold=noise_threshold))
    print(
        f"noise {noise_threshold}: generalization {audit.generalization:.3f},",
        f"{audit.unseen.fitting_share:.0%} of unseen variants fit",
    )
