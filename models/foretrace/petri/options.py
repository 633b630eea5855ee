"""User options for reading a net."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class NetOptions:
    """The field names equal keyword parameters of the Python API."""

    silent_labels: tuple[str, ...] = ()  # labels of transitions to treat as silent
    pool: str | None = None  # the name of the BPMN pool to read; None reads all pools
    labels: Mapping[str, str] = field(default_factory=dict)  # maps a label of the net to an activity of the log
