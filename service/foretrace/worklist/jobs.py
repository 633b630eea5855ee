"""The worker job of POST /worklist. It imports the builder lazily, so that referencing the job does not load it."""

from collections.abc import Mapping
from typing import Literal

from pydantic_core import to_json

from foretrace.bundle.manifest import Bundle
from foretrace.core.progress import ignore_progress
from foretrace.eventlog.options import LogOptions
from foretrace.inference.predictor import Predictor
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.worklist.options import WorklistOptions

OutputFormat = Literal["json", "csv"]


def render_worklist(
    bundle: Bundle,
    log: Mapping[str, bytes],
    log_options: LogOptions,
    options: WorklistOptions,
    output_format: OutputFormat,
) -> bytes:
    """Return the response body for the uploaded files `log`, as CSV or JSON."""
    import polars as pl

    from foretrace.core.table_writer import RFC_3339, encode_csv
    from foretrace.worklist.builder import build_worklist

    worklist = build_worklist(Predictor(bundle, RuntimeConfig()), log, log_options, options, ignore_progress)
    if output_format == "csv":
        return b"".join(encode_csv(worklist.chunks))
    formatted_times = pl.selectors.datetime().dt.convert_time_zone("UTC").dt.to_string(RFC_3339)
    cases_json = pl.concat(worklist.chunks).with_columns(formatted_times).write_json().encode()
    notes = {"notes": worklist.notes, "warnings": worklist.warnings}
    metadata_json = to_json({"model": bundle.model_version, "summary": worklist.summary, **notes})
    return b'%s,"cases":%s}' % (metadata_json[:-1], cases_json)
