"""`foretrace predict`: score the cases of a log, or rank its open cases by deadline miss probability."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from foretrace.cli import options
from foretrace.cli.display import print_message, print_table, show_progress_bars
from foretrace.core import limits
from foretrace.core.errors import prefix_error_location
from foretrace.eventlog.options import LogOptions
from foretrace.eventlog.timestamps.rfc9557 import parse_timestamp
from foretrace.worklist.options import DEFAULT_EXPLAINED_ROW_COUNT, WorklistOptions

if TYPE_CHECKING:
    from foretrace.worklist.results import WorklistSummary


@options.add_log_options
def predict_cases(
    log: options.Log,
    log_options: LogOptions,
    model: options.Model,
    output_path: Annotated[Path, Option("--out", help="The output file: .csv or .parquet.")],
    as_of: Annotated[
        str | None,
        Option(
            "--as-of",
            metavar="TIME",
            help="The prediction time, in RFC 3339 or RFC 9557. Default: the latest timestamp in the log.",
        ),
    ] = None,
    open_only: Annotated[bool, Option("--open-only", help="Keep only the cases that are still running.")] = False,
    due: Annotated[
        list[str] | None,
        Option(
            "--due",
            help="The deadline relative to the case start: 3d, or priority=1:4h for matching cases. Repeatable.",
        ),
    ] = None,
    due_column: Annotated[str | None, Option("--due-column", help="A column with each case's deadline.")] = None,
    due_format: Annotated[
        str | None,
        Option(
            "--due-format",
            help="The format of --due-column: a strptime format such as '%d/%m/%Y', or excel, seconds, etc.",
        ),
    ] = None,
    until: Annotated[
        str | None, Option("--until", help="Predict times and deadlines for this milestone instead of the case end.")
    ] = None,
    outcomes: Annotated[
        list[str] | None, Option("--outcome", help="Add the probability that this activity will occur. Repeatable.")
    ] = None,
    keep: Annotated[list[str] | None, Option("--keep", help="A column to copy to the output. Repeatable.")] = None,
    by: Annotated[str | None, Option("--by", help="A column to group the summary by.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add the reasons for each case's remaining time.")] = False,
    explain_top: Annotated[
        int, Option("--explain-top", min=1, help="The number of top rows to add reasons to.")
    ] = DEFAULT_EXPLAINED_ROW_COUNT,
    top_k: Annotated[
        int | None,
        Option(
            "--top-k",
            min=0,
            max=limits.MAX_TOP_K,
            help="The number of suffixes per case; 0 is much faster. Default: 3, or 0 for a worklist.",
        ),
    ] = None,
    store: options.Store = options.DEFAULT_STORE,
    database: options.Database = None,
    device: options.Device = "auto",
) -> None:
    """Write one prediction per case. With --open-only or a deadline, write a worklist sorted by descending risk."""
    from foretrace import api
    from foretrace.core.table_writer import write_table

    options.reject_input_overwrite(log, output_path)
    with prefix_error_location("--as-of"):
        as_of_time = None if as_of is None else parse_timestamp(as_of)
    worklist_options = WorklistOptions(
        as_of=as_of_time,
        open_only=open_only,
        due=due or (),
        due_column=due_column,
        due_format=due_format,
        until=until,
        outcomes=outcomes or (),
        keep=keep or (),
        by=by,
        explain=explain,
        explain_top=explain_top,
        top_k=top_k,
    )
    loaded_model = api.load(model, store=store, database=database, device=device)
    with show_progress_bars() as progress:
        worklist = loaded_model.stream_worklist(log, worklist_options, log_options, progress)
        write_table(worklist.chunks, output_path)
    for note in worklist.notes:
        print_message(f"- {note}")
    if worklist.summary:
        _print_summary(worklist.summary, "Reach milestone" if until else "Finish", worklist_options.has_deadlines)
    print_message(f"Wrote {output_path} using {loaded_model.version} on {loaded_model.placement}")


def _print_summary(summary: "WorklistSummary", finish_label: str, has_deadlines: bool) -> None:
    header = ["", "Open", f"{finish_label} in a day", "in a week", "Late now", "Become late in a day", "in a week"]
    rows = []
    for group_name, forecast in [("All", summary.overall), *summary.groups.items()]:
        counts = [
            f"{forecast.open_cases:,}",
            forecast.finish_in_day,
            forecast.finish_in_week,
            f"{forecast.already_late:,}",
        ]
        rows.append([group_name or "(none)", *map(str, [*counts, forecast.late_in_day, forecast.late_in_week])])
    column_count = len(header) if has_deadlines else 4
    print_table(header[:column_count], [row[:column_count] for row in rows])
    print_message("The ranges are 80% intervals.")
