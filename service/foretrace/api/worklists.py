"""The result of `Model.worklist`, in the same DataFrame library as the input log."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from foretrace.core.table_writer import to_pandas_frame
from foretrace.eventlog.reader import LogSource
from foretrace.worklist.builder import WorklistOutput
from foretrace.worklist.results import WorklistSummary


@dataclass(frozen=True)
class Worklist:
    cases: Any  # a pandas frame if the log was a pandas frame, otherwise a polars frame
    summary: WorklistSummary | None
    notes: list[str]

    @classmethod
    def from_stream(cls, output: WorklistOutput, source: LogSource) -> "Worklist":
        table = pl.concat(output.chunks)
        return cls(to_pandas_frame(table) if hasattr(source, "iloc") else table, output.summary, output.notes)

    def to_dict(self) -> dict[str, Any]:
        rows = self.cases.to_dicts() if isinstance(self.cases, pl.DataFrame) else self.cases.to_dict("records")
        return {"summary": self.summary and asdict(self.summary), "notes": self.notes, "cases": rows}
