"""Time and peak memory of a worklist of 100,000 cases, compared with plain scoring."""

from benchmarks.context import measure_command


def run_benchmark(context):
    context.ensure_model()
    cases = context.write_repeated_cases(100_000)
    command = ["predict", cases, "--model", "model", "--store", context.store, "--out", cases.with_suffix(".out.csv")]
    worklist_options = ["--open-only", "--due", "10d", "--explain"]
    for name, options in (
        ("plain", []),
        ("plain, no suffixes", ["--top-k", 0]),
        ("worklist with reasons", worklist_options),
    ):
        seconds, megabytes = measure_command(*command, *options)
        yield from ((f"{name}: seconds", seconds), (f"{name}: MB", megabytes))
