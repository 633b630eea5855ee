"""`foretrace train` and `foretrace evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from foretrace.cli import options
from foretrace.cli.display import (
    print_backtest_metrics,
    print_error,
    print_message,
    print_prefix_metrics,
    save_report,
    show_progress_bars,
)
from foretrace.eventlog.options import LogOptions

if TYPE_CHECKING:
    from foretrace.api import Model

REJECTED_EXIT_CODE = 3  # 1 is a setup or operating system error, and 2 is invalid input


@options.add_log_options
def train_model(
    log: options.Log,
    log_options: LogOptions,
    name: Annotated[str, Option("--name", help="The model's name. Each run adds a version.")],
    store: options.Store = options.DEFAULT_STORE,
    database: options.Database = None,
    only: Annotated[
        Literal["predictor", "variants"] | None,
        Option("--only", help="Retrain only this component, and copy the other from the current version."),
    ] = None,
    attributes: Annotated[
        list[str] | None,
        Option("--attribute", help="An input column whose value is known while a case runs. Repeatable."),
    ] = None,
    categories: Annotated[
        list[str] | None, Option("--category", help="Treat this attribute as categorical. Repeatable.")
    ] = None,
    quantities: Annotated[
        list[str] | None, Option("--quantity", help="Treat this attribute as numeric. Repeatable.")
    ] = None,
    milestones: Annotated[
        list[str] | None,
        Option("--milestone", help='An activity whose time of occurrence can be requested with "until". Repeatable.'),
    ] = None,
    holidays: Annotated[
        str | None,
        Option("--holidays", metavar="COUNTRY", help="The country or region of the public holidays: NL, DE-BY."),
    ] = None,
    allow_hindsight: Annotated[
        bool, Option("--allow-hindsight", help="Use an attribute even if it appears to leak the target.")
    ] = False,
    drop: Annotated[
        list[str] | None,
        Option(
            "--drop",
            metavar="OPTION[=VALUE]",
            help="Do not reuse this option of the current version: holidays, milestone=Resolved, all. Repeatable.",
        ),
    ] = None,
    preset: Annotated[
        Literal["default", "paper"] | None,
        Option("--preset", help="paper: the network sizes and schedules of the papers, intended for a GPU."),
    ] = None,
    adversarial: Annotated[
        Literal["auto", "on", "off"] | None,
        Option("--adversarial", help="on: keep the adversarial phase even if its validation loss is worse."),
    ] = None,
    epochs: Annotated[int | None, Option("--epochs", min=1, help="The maximum number of epochs per stage.")] = None,
    device: options.Device = "auto",
    seed: Annotated[
        int, Option("--seed", min=0, max=2**31 - 1, help="The random seed. Runs are reproducible on the same machine.")
    ] = 0,
    resume: Annotated[
        bool, Option("--resume", help="Resume an interrupted run. Requires the same log and options.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Make the new version current even if it would be rejected.")
    ] = False,
    report_path: Annotated[
        Path | None, Option("--report", help="The path of the HTML report. Default: reports/ in a local store.")
    ] = None,
) -> None:
    """Train on a log and publish a new model version. Exits with 3 if the version is rejected.

    The current version's options are reused, except --only, --epochs, --device and --seed.
    """
    from foretrace import api

    train_options = api.TrainOptions(
        only=only,
        attributes=tuple(attributes or ()),
        categories=tuple(categories or ()),
        quantities=tuple(quantities or ()),
        milestones=tuple(milestones or ()),
        holidays=holidays,
        allow_hindsight=allow_hindsight,
        preset=preset,
        adversarial=adversarial,
        epochs=epochs,
        device=device,
        seed=seed,
        drop=tuple(drop or ()),
    )
    with show_progress_bars() as progress:
        model = api.train(
            log,
            name,
            store=store,
            database=database,
            reading=log_options,
            options=train_options,
            force=force,
            resume=resume,
            progress=progress,
            log_message=print_message,
        )
    report_training(model, store, only, report_path)
    if model.held_back:
        print_error(
            f"To use this version anyway, run `foretrace models pin {name} {model.version.version}`, "
            "or train again with --force."
        )
        sys.exit(REJECTED_EXIT_CODE)


def report_training(model: "Model", store: str, only: str | None = None, report_path: Path | None = None) -> None:
    """Print the metrics of the trained components, and write the HTML report."""
    from foretrace.bundle.store import ModelStore

    predictor, variants = model.manifest.predictor, model.manifest.variants
    if predictor and predictor.metrics and only != "variants":
        print_backtest_metrics(predictor.metrics)
        print_message(
            f"\nAccuracy at each event of {predictor.metrics.case_count:,} recent finished cases, "
            "held out before the final refit:"
        )
        print_prefix_metrics(predictor.metrics, include_prefix_lengths=False)
    if variants and only != "predictor":
        recall_message = (
            "Hold-out recall is unavailable: the latest cases have too few new variants."
            if variants.holdout_recall is None
            else f"Hold-out recall of the latest cases' new variants: {variants.holdout_recall:.0%}."
        )
        print_message(
            f"\nThe variant generator was trained on {variants.observed_variant_count:,} variants. {recall_message}"
        )
    print_message(
        f"Stored {model.version} in {store}." if model.held_back else f"Published {model.version} to {store}."
    )
    if not report_path and (store_directory := ModelStore(store).directory):
        report_path = store_directory / "reports" / f"{model.version.name}-{model.version.version}.html"
    if report_path:
        save_report(report_path, model.report())


@options.add_log_options
def evaluate_model(
    log: options.Log,
    log_options: LogOptions,
    model: options.Model,
    store: options.Store = options.DEFAULT_STORE,
    database: options.Database = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
    report_path: options.Report = None,
) -> None:
    """Evaluate a model on a log: backtest it on open cases, and measure its accuracy on finished cases."""
    from foretrace import api

    loaded_model = api.load(model, store=store, database=database, device=device)
    with show_progress_bars() as progress:
        metrics = loaded_model.evaluate(log, reading=log_options, progress=progress)
    if as_json:
        print(metrics.model_dump_json())
    else:
        print_message(f"{loaded_model.version}. The metrics are optimistic for cases that it was trained on.")
        print_backtest_metrics(metrics)
        print_message(
            f"\nAccuracy at {metrics.overall.prefix_count:,} events of {metrics.case_count:,} finished cases:"
        )
        print_prefix_metrics(metrics, include_prefix_lengths=True)
    if report_path:
        save_report(report_path, loaded_model.report((options.format_log_name(log), metrics)))
