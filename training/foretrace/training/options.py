"""The user's training options. Does not import torch."""

from dataclasses import dataclass
from typing import Literal

from foretrace.core.errors import require_extra

Preset = Literal["default", "paper"]
ComponentName = Literal["predictor", "variants"]
AdversarialMode = Literal["auto", "on", "off"]


@dataclass(frozen=True)
class TrainOptions:
    only: ComponentName | None = None
    attributes: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # attributes that are categorical, whatever type is inferred from their values
    quantities: tuple[str, ...] = ()
    milestones: tuple[str, ...] = ()  # target activities for remaining time, in addition to the case's end
    holidays: str | None = None  # an ISO 3166 code, such as NL or DE-BY
    allow_hindsight: bool = False
    preset: Preset | None = None  # None: inherit from the current version, else "default"
    # "auto": the preset decides. "on": keep the adversarial stage even if its validation loss is higher. None: inherit
    # from the current version, else "auto".
    adversarial: AdversarialMode | None = None
    epochs: int | None = None  # the maximum epoch count of each stage
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seed: int = 0
    drop: tuple[str, ...] = ()  # options of the current version not to reuse: "OPTION", "OPTION=VALUE" or "all"
    leakage_exempt_attributes: tuple[str, ...] = ()  # `allow_hindsight` for these attributes only


def require_training_extra() -> None:
    require_extra("train", "torch", "onnx", "lightgbm", "holidays")
