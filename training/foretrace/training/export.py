"""Exports a torch module to ONNX and verifies the graph's outputs against torch."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from foretrace.runtime.onnx_runtime import RuntimeConfig

ONNX_OPSET_VERSION = 20


class ExportError(RuntimeError):
    """An exported model's output differs from that of the trained model."""


def export_module(
    module: nn.Module, example_inputs: Sequence[Mapping[str, Tensor]], dynamic_axes: Mapping[str, dict[int, str]]
) -> bytes:
    """Trace `module` with the first of `example_inputs`, verify the graph on all of them, and return it serialized.

    `dynamic_axes` names the variable axes of each input, then of each output. Its keys that are not inputs become the
    output names.
    """
    module.eval()
    input_names = list(example_inputs[0])
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the dynamo exporter fixes the length of an LSTM's sequence axis.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(example_inputs[0].values()),
            buffer,  # type: ignore[arg-type]
            input_names=input_names,
            output_names=[name for name in dynamic_axes if name not in input_names],
            dynamic_axes=dict(dynamic_axes),
            opset_version=ONNX_OPSET_VERSION,
            dynamo=False,
        )
    verify_export(buffer.getvalue(), module, example_inputs)
    return buffer.getvalue()


@torch.no_grad()
def verify_export(model: bytes, module: nn.Module, example_inputs: Sequence[Mapping[str, Tensor]]) -> None:
    """Raise `ExportError` if the ONNX `model` and `module` differ on any of `example_inputs`."""
    session = RuntimeConfig().create_session(model)
    for inputs in example_inputs:
        outputs = session({name: value.numpy() for name, value in inputs.items()})
        for index, (actual, expected) in enumerate(zip(outputs, module(*inputs.values()), strict=True)):
            if actual.shape != expected.shape or not np.allclose(actual, expected.numpy(), rtol=2e-3, atol=1e-3):
                shapes = {name: tuple(value.shape) for name, value in inputs.items()}
                raise ExportError(
                    f"ONNX output {index} of {type(module).__name__} differs from torch for input shapes {shapes}."
                )
