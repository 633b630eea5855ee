"""Each sampler on systems whose variants are all known. Without --system, 30% of the log's variants are held out."""

import random
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from foretrace.conformance.variants import VariantModel


def iterate_systems(context):
    for directory in context.arguments.system:
        files = (directory / "observed.tsv", directory / "unobserved.tsv")
        yield directory.name, *({tuple(line.split("\t")) for line in file.read_text().splitlines()} for file in files)
    if not context.arguments.system:
        variants = list(context.log.group_variants())
        observed = set(random.Random(0).sample(variants, int(0.7 * len(variants))))
        yield "log", observed, set(variants) - observed


def run_benchmark(context):
    scores = defaultdict(list)
    for name, observed, unseen in iterate_systems(context):
        rows = [
            (case, activity, datetime(2026, 1, 1) + timedelta(case, position))
            for case, variant in enumerate(sorted(observed))
            for position, activity in enumerate(variant)
        ]
        frame = pl.DataFrame(rows, ["case_id", "activity", "timestamp"], orient="row")
        for mode in ("off", "on"):
            bundle = context.ensure_model(
                f"{name}-{mode}", "--only", "variants", "--all-finished", "--adversarial", mode, frame=frame
            )
            variant_sets = VariantModel.load(bundle.variant_files).sets
            for generated_set in variant_sets.generated_sets:
                sampled = {
                    variant_sets.activity_traces[index] for index in variant_sets.list_variant_indices([generated_set])
                }
                # The AVATAR paper's true positive ratios: over the sampled variants, and over the unseen variants.
                tp = len(sampled & (observed | unseen)) / len(sampled)
                tp_u = len(sampled & unseen) / len(unseen)
                scores[f"{generated_set.sampler}, adversarial {mode}"].append((tp, tp_u, (tp + tp_u) / 2**0.5))
    for name, rows in scores.items():
        yield from zip((f"{name}: tp", f"{name}: tp_u", f"{name}: s"), np.mean(rows, 0), strict=True)
