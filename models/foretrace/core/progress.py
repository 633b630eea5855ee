"""Callbacks through which long jobs report progress. The CLI displays it; library code never prints."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]  # stage name, completed count, upper bound of the total count
LogCallback = Callable[[str], None]  # one message for the user


def ignore_progress(stage: str, completed_count: int, total_count: int) -> None:
    """A `ProgressCallback` that does nothing."""
