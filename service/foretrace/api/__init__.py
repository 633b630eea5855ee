"""The Python API: train, load, predict and audit. The command line is built on it."""

from foretrace.api.audits import conform
from foretrace.api.model import Model, load
from foretrace.api.training import train, train_for_audit
from foretrace.api.worklists import Worklist
from foretrace.conformance.results import Audit, Conformance
from foretrace.core.errors import InputError, SetupError
from foretrace.eventlog.options import LogOptions
from foretrace.inference.schemas import Prediction
from foretrace.training.options import TrainOptions

__all__ = [
    "Audit",
    "Conformance",
    "InputError",
    "LogOptions",
    "Model",
    "Prediction",
    "SetupError",
    "TrainOptions",
    "Worklist",
    "conform",
    "load",
    "train",
    "train_for_audit",
]
