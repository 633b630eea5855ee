"""Time and peak memory on the full log, relative to every tenth case."""

import numpy as np

from benchmarks.context import as_frame, measure_command
from foretrace.demo import simulation


def run_benchmark(context):
    net, measurements = context.arguments.net or context.directory / "good.pnml", {}
    if not context.arguments.net:
        net.write_bytes(simulation.build_pnml("good"))
    for stride in (10, 1):
        log = context.write_csv("scaled", as_frame(context.log.select_cases(np.arange(0, len(context.log), stride))))
        store = ["--store", context.directory / "scaled"]
        measurements["train", stride] = measure_command("train", log, "--name", "m", *store)
        measurements["predict", stride] = measure_command(
            "predict", log, "--model", "m", "--out", context.directory / "out.csv", *store
        )
        measurements["audit", stride] = measure_command("audit", net, "--model", "m", *store)
    for command in ("train", "predict", "audit"):
        for unit, tenth_value, full_value in zip(
            ("seconds", "MB"), measurements[command, 10], measurements[command, 1], strict=True
        ):
            yield from (
                (f"{command}, full log: {unit}", full_value),
                (f"{command}, full / one tenth: {unit}", full_value / tenth_value),
            )
