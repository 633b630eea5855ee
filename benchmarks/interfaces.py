"""Each operation on the full log, through every interface. Only the commands' times include start-up."""

from functools import partial

from benchmarks.context import as_frame, measure_command, measure_seconds
from foretrace import api
from foretrace.demo import simulation
from tests.support.servers import start_service

MODEL_NAME = "whole"
FEEDBACK_CASE_COUNT = 100


def run_benchmark(context):
    log, net = context.write_csv(MODEL_NAME, as_frame(context.log)), context.directory / "net.pnml"
    net.write_bytes(context.arguments.net.read_bytes() if context.arguments.net else simulation.build_pnml("good"))
    store = context.directory / "whole-store"
    for interface, measure_jobs in (
        ("command", measure_commands),
        ("HTTP", measure_routes),
        ("Python", measure_python_calls),
    ):
        for job, seconds in measure_jobs(context, log, net, store):
            yield f"{job}, {interface}: seconds", seconds


def measure_commands(context, log, net, store):
    model, output_options = ["--model", MODEL_NAME, "--store", store], ["--out", context.directory / "out.csv"]
    attributes = [argument for name in context.attributes for argument in ("--attribute", name)]
    jobs = {
        "inspect": ["inspect", log],
        "train": ["train", log, "--name", MODEL_NAME, "--store", store, "--force", *attributes],
        "evaluate": ["evaluate", log, *model],
        "predict": ["predict", log, *model, *output_options],
        "list": ["predict", log, *model, *output_options, "--open-only", "--due", "10d", "--explain"],
        "audit": ["audit", net, *model],
        "conform": ["conform", net, log],
        "models": ["models", "list", "--store", store],
    }
    for job, arguments in jobs.items():
        yield job, measure_command(*arguments)[0]


def measure_routes(context, log, net, store):
    log_files, net_files = {"log": (log.name, log.read_bytes())}, {"net": (net.name, net.read_bytes())}
    with start_service(store, "--open") as server:

        def send_post(path, **request_options):
            return server.client.post(path, **request_options).raise_for_status()

        def send_get(path):
            return server.client.get(path).raise_for_status()

        audit = send_post("/generalization", files=net_files).json()
        jobs = {
            "one case": partial(send_post, "/predict", json=context.prefixes[0]),
            "feedback": partial(send_post, "/feedback", json={"cases": context.prefixes[:FEEDBACK_CASE_COUNT]}),
            "list": partial(send_post, "/worklist", files=log_files, data={"due": "10d", "explain": "true"}),
            "audit": partial(send_post, "/generalization", files=net_files),
            "conform": partial(send_post, "/conformance", files=net_files | log_files),
            "models": partial(send_get, f"/models/{MODEL_NAME}"),
            "variants": partial(send_get, f"/models/{MODEL_NAME}/variants"),
            "model's report": partial(send_get, f"/models/{MODEL_NAME}/report"),
            "audit's report": partial(send_get, f"/audits/{audit['id']}/report"),
        }
        yield from measure_after_warm_up(jobs)


def measure_python_calls(context, log, net, store):
    model = api.load(MODEL_NAME, store=store)
    yield from measure_after_warm_up(
        {
            "load": partial(api.load, MODEL_NAME, store=store),
            "one case": partial(model.predict, context.prefixes[0]["events"]),
            "evaluate": partial(model.evaluate, log),
            "predict": partial(model.predict_log, log),
            "list": partial(model.worklist, log, due="10d", explain=True),
            "audit": partial(model.audit, net),
            "conform": partial(api.conform, net, log),
            "model's report": model.report,
        }
    )


def measure_after_warm_up(jobs):
    for job, action in jobs.items():
        action()
        yield job, measure_seconds(action)
