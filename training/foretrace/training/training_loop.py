"""The training loop of both GANs, with validation, early stopping and a checkpoint after each round."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from foretrace.training.run_context import RunContext

StateDict = dict[str, Tensor]
ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass
class FitResult:
    weights: StateDict  # from the round with the lowest validation loss
    validation_loss: float
    best_round: int = 0  # 1-based; 0 if no round improved on the initial weights
    curve: list[dict[str, float]] = field(default_factory=list)


def fit_model(
    run: RunContext,
    stage: str,
    *,
    model: nn.Module,
    train_round: Callable[[int, np.random.Generator], Mapping[str, float]],
    validate: Callable[[], float] | None,
    max_round_count: int,
    patience: int,
    checkpointed_objects: Sequence[Any] = (),
    min_best_round: int = 0,
) -> FitResult:
    """Call `train_round(round_index, rng)` until early stopping, and leave `model` with its best weights.

    Training stops after `max_round_count` rounds, or after `patience` rounds with no lower validation loss. If
    `validate` is None, the last weights are kept. No round before `min_best_round` is selected; round 0 is the initial
    weights. `checkpointed_objects` are the optimizers and other modules whose state a resumed run needs.
    """
    stateful_objects = [model, *checkpointed_objects]
    if checkpoint := run.load_checkpoint(stage):
        for stateful_object, state in zip(stateful_objects, checkpoint["states"], strict=True):
            stateful_object.load_state_dict(state)
        result = FitResult(**checkpoint["result"])
    else:
        result = FitResult(copy_weights(model), validate() if validate and not min_best_round else float("inf"))
    while (round_index := len(result.curve)) < max_round_count and round_index - result.best_round < patience:
        run.report_progress(stage, round_index, max_round_count)
        losses = dict(train_round(round_index, run.reseed(stage, round_index)))
        if validate:
            losses["validation"] = validate()
        result.curve.append(losses)
        if not validate or round_index < min_best_round or losses["validation"] < result.validation_loss:
            result.weights, result.validation_loss = copy_weights(model), losses.get("validation", 0.0)
            result.best_round = round_index + 1
        run.save_checkpoint(
            stage,
            {
                "states": [stateful_object.state_dict() for stateful_object in stateful_objects],
                "result": asdict(result),
            },
        )
    run.report_progress(stage, max_round_count, max_round_count)
    model.load_state_dict(result.weights)
    return result


def clone_model(model: ModuleT) -> ModuleT:
    """Return a deep copy of `model` with contiguous LSTM weights, which cuDNN would otherwise compact on each call."""
    clone = copy.deepcopy(model)
    for module in clone.modules():
        if isinstance(module, nn.LSTM):
            module.flatten_parameters()
    return clone


def copy_weights(model: nn.Module) -> StateDict:
    return copy.deepcopy(dict(model.state_dict()))


def run_optimizer_step(
    optimizer: torch.optim.Optimizer,
    loss: Tensor,
    clip_groups: Iterable[Sequence[Tensor]],
    max_gradient_norm: float = 1.0,
) -> Tensor:
    """Update only the parameters of `optimizer`, and return `loss` detached.

    The gradient of each parameter group in `clip_groups` is clipped separately to `max_gradient_norm`.
    """
    optimizer.zero_grad()
    weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]
    torch.autograd.backward(loss, inputs=weights)
    for group in clip_groups:
        nn.utils.clip_grad_norm_(group, max_gradient_norm, foreach=True)
    optimizer.step()
    return loss.detach()


def group_parameters_by_layer(model: nn.Module) -> list[list[Tensor]]:
    """Return the parameters of each layer of `model`. Each layer of a stacked LSTM is a separate group."""
    layers: list[list[Tensor]] = []
    for module in model.modules():
        module_layers = module.all_weights if isinstance(module, nn.LSTM) else [list(module.parameters(recurse=False))]
        layers += [list(layer) for layer in module_layers if layer]
    return layers


@torch.no_grad()
def update_ema(ema_parameters: Sequence[Tensor], online_parameters: Sequence[Tensor], rate: float) -> None:
    """Update an exponential moving average in place: ema += rate * (online - ema)."""
    torch._foreach_lerp_(list(ema_parameters), list(online_parameters), rate)


def compute_mean_loss(losses: Sequence[Tensor]) -> float:
    return float(torch.stack(list(losses)).mean())
