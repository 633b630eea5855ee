"""The options of a worklist or bulk prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from foretrace.core import limits
from foretrace.core.errors import InputError, prefix_error_location
from foretrace.eventlog.timestamps.rfc9557 import parse_timestamp

DEFAULT_EXPLAINED_ROW_COUNT = 1000  # the first rows only, because reasons make a row about 30 times as expensive


@dataclass(frozen=True)
class WorklistOptions:
    as_of: datetime | None = None  # default: the log's latest time. RFC 3339 or RFC 9557 text is parsed.
    open_only: bool = False
    due: str | timedelta | Sequence[str] = ()  # duration from the case's start: `3d`, or `COLUMN=VALUE:4h`
    due_column: str | None = None  # `due` applies to the cases with no value in this column
    until: str | None = None
    outcomes: Sequence[str] = ()
    keep: Sequence[str] = ()
    by: str | None = None  # the column by which the summary is grouped
    explain: bool = False
    explain_top: int = DEFAULT_EXPLAINED_ROW_COUNT
    top_k: int | None = None  # 0 for no suffixes; default: 0 if `is_worklist`, else 3
    events: bool = False  # add each case's events, in the request format of POST /predict
    due_format: str | None = None  # of `due_column`, with the syntax of `LogOptions.time_format`

    def __post_init__(self) -> None:
        if isinstance(self.as_of, str):
            with prefix_error_location("as_of"):
                object.__setattr__(self, "as_of", parse_timestamp(self.as_of))
        if self.due_format and not self.due_column:
            raise InputError(f"--due-format '{self.due_format}' requires --due-column.")
        if not 0 <= self.suffix_count <= limits.MAX_TOP_K or len(self.outcomes) > limits.MAX_OUTCOMES:
            raise InputError(
                f"top_k must be between 0 and {limits.MAX_TOP_K}, and outcomes may have at most {limits.MAX_OUTCOMES} "
                f"entries. Got top_k={self.suffix_count} and {len(self.outcomes)} outcomes."
            )

    @property
    def has_deadlines(self) -> bool:
        return bool(self.due or self.due_column)

    @property
    def is_worklist(self) -> bool:
        """Whether the result distinguishes open cases and has a summary, unlike a plain bulk prediction."""
        return bool(self.open_only or self.has_deadlines or self.by)

    @property
    def suffix_count(self) -> int:
        if self.top_k is not None:
            return self.top_k
        return 0 if self.is_worklist else 3
