"""`foretrace demo`: simulate a process, train a model on its log, and serve the model."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from foretrace.cli import options
from foretrace.cli.display import print_message, show_progress_bars
from foretrace.cli.train import report_training
from foretrace.core.atomic_write import write_atomically
from foretrace.eventlog.options import LogOptions

DEFAULT_DIRECTORY = Path("foretrace-demo")
MODEL_NAME = "claims"
CASE_COUNT = 2000  # with EPOCH_COUNT, enough to learn the process in one to two minutes
EPOCH_COUNT = 12
BACKLOG_FILENAME = "open-claims.csv"
EXAMPLE_REQUEST = {
    "events": [
        {
            "activity": "Register claim",
            "timestamp": "2026-03-02T09:00:00Z",
            "attributes": {"amount": 1200, "channel": "web"},
        }
    ]
}


def run_demo(
    output_directory: Annotated[
        Path, Option("--folder", help="The output directory for the logs, the nets and the store.")
    ] = DEFAULT_DIRECTORY,
    port: options.Port = 8000,
    store: Annotated[str | None, Option("--store", help="Publish to this store and exit without serving.")] = None,
) -> None:
    """Simulate an insurance claims process, train a model, and serve it on loopback without an API key."""
    from foretrace import api
    from foretrace.bundle.store import ModelStore
    from foretrace.core.table_writer import write_table
    from foretrace.demo import simulation
    from foretrace.service import server
    from foretrace.service.settings import ServiceSettings

    store_location, log_path = store or str(output_directory / "store"), output_directory / "claims.csv"
    backlog_path = output_directory / BACKLOG_FILENAME
    output_directory.mkdir(parents=True, exist_ok=True)
    write_table([simulation.simulate_claims(CASE_COUNT)], log_path)
    write_table([simulation.simulate_backlog()], backlog_path)
    for name in simulation.NETS:
        write_atomically(output_directory / f"{name}.pnml", simulation.build_pnml(name))
    if MODEL_NAME not in ModelStore(store_location).list_versions():
        log_options = LogOptions(all_finished=True)
        train_options = api.TrainOptions(attributes=simulation.ATTRIBUTES, epochs=EPOCH_COUNT)
        with show_progress_bars() as progress:
            model = api.train(
                log_path,
                MODEL_NAME,
                store=store_location,
                reading=log_options,
                options=train_options,
                progress=progress,
                log_message=print_message,
            )
        report_training(model, store_location)
    if store:
        return
    url = f"http://127.0.0.1:{port}"
    print_message(f"\nOpen {url} and upload {backlog_path} or a net, or open {url}/docs for Swagger UI. Or run:\n")
    print_message(f"curl {url}/worklist -F {shlex.quote(f'log=@{backlog_path.resolve()}')} -F due=10d -F explain=true")
    print_message(f"curl {url}/predict -H 'Content-Type: application/json' -d '{json.dumps(EXAMPLE_REQUEST)}'")
    for name in simulation.NETS:
        print_message(f"curl {url}/generalization -F {shlex.quote(f'net=@{(output_directory / name).resolve()}.pnml')}")
    print_message("\nPress Ctrl-C to stop the server.")
    # The demo requires no API key, so it must not inherit a real deployment's settings from the environment.
    server.run_server(ServiceSettings.from_values(store=store_location, is_open=True), "127.0.0.1", port, 1)
