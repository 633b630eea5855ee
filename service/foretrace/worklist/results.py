"""The result types of a worklist's summary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CountForecast:
    """An expected number of cases, with an 80% prediction interval from `low` to `high`."""

    expected: float
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.expected:,.0f} ({self.low:,} to {self.high:,})"


@dataclass(frozen=True)
class BacklogForecast:
    """Case counts for the next day and week. With `until`, a case finishes when it reaches that milestone."""

    open_cases: int
    already_late: int
    finish_in_day: CountForecast
    finish_in_week: CountForecast
    late_in_day: CountForecast
    late_in_week: CountForecast


@dataclass(frozen=True)
class WorklistSummary:
    overall: BacklogForecast
    by: str | None
    groups: dict[str, BacklogForecast]  # by value of the column `by`, largest group first
