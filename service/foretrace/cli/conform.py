"""`foretrace conform`: list the cases that a net rejects."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foretrace.cli import options
from foretrace.cli.display import print_message, print_stderr, print_table, save_report
from foretrace.eventlog.options import LogOptions
from foretrace.petri.options import NetOptions

MAX_PRINTED_ROWS = 15  # per table


@options.add_log_options
@options.add_net_options
def check_log_conformance(
    net: Annotated[Path, Argument(help="A PNML or BPMN file.")],
    log: options.Log,
    log_options: LogOptions,
    net_options: NetOptions,
    output_path: Annotated[
        Path | None, Option("--out", help="Write a row for each deviation to this .csv or .parquet file.")
    ] = None,
    as_json: options.Json = False,
    report_path: options.Report = None,
) -> None:
    """List the cases that deviate from a net, with their deviations. Requires no model and no timestamps."""
    from foretrace.api.audits import conform, load_net
    from foretrace.conformance.log_conformance import build_deviation_table
    from foretrace.core.table_writer import write_table
    from foretrace.reports import audit_formatting
    from foretrace.reports.jobs import render_conformance_report

    options.reject_input_overwrite([net, *log], output_path, report_path)
    petri_net = load_net(net, net_options)
    result = conform(petri_net, log, reading=log_options)
    if as_json:
        print(result.model_dump_json())
    else:
        print_message(audit_formatting.describe_deviating_cases(result))
        for note in audit_formatting.collect_notes(result):
            print_message(f"- {note}")
        if result.deviating:
            print_table(*audit_formatting.build_deviation_table(result.totals[:MAX_PRINTED_ROWS]))
            print_table(*audit_formatting.build_case_table(result.deviating[:MAX_PRINTED_ROWS]))
        if max(len(result.totals), len(result.deviating)) > MAX_PRINTED_ROWS:
            print_message(f"Showing at most {MAX_PRINTED_ROWS} rows per table. Use --out or --json for all rows.")
    if output_path:
        write_table([build_deviation_table(result)], output_path)
        print_stderr(f"Wrote {output_path}.")
    if report_path:
        save_report(report_path, render_conformance_report(result, petri_net, net.name, options.format_log_name(log)))
