"""ONNX Runtime sessions, and the choice between the CPU and CUDA."""

import ctypes
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from foretrace.core.errors import SetupError

# On import, ONNX Runtime writes a device id and queues telemetry for Microsoft. No other module may import it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

ort.disable_telemetry_events()  # in case the host program imported onnxruntime first

Device = Literal["auto", "cpu", "cuda"]
CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_REQUIREMENTS_HINT = (
    "CUDA requires the 'cuda' extra, NVIDIA driver 580 or later and a Turing or later GPU. Otherwise, use --device cpu."
)


class InferenceSessionProtocol(Protocol):
    """A callable graph. Its first output may be an opaque recurrent state, to be passed back as an input."""

    def __call__(self, inputs: Mapping[str, Any]) -> list[Any]: ...


@dataclass(frozen=True)
class RuntimeConfig:
    """Session options. With `auto`, sessions use the CPU, and a predictor may add CUDA sessions if they are faster."""

    device: Device = "cpu"
    thread_count: int = 1

    def create_session(self, model: bytes) -> "OnnxSession":
        """Load the serialized ONNX `model`. Raise a `SetupError` if `device` is `cuda` and CUDA cannot be used."""
        if self.device != "cuda":
            return OnnxSession(self._create_ort_session(model, [CPU_PROVIDER]))
        require_cuda()
        try:
            # TF32 rounds operands to a 10-bit mantissa, so results would differ from those of the CPU.
            session = self._create_ort_session(model, [(CUDA_PROVIDER, {"use_tf32": "0"}), CPU_PROVIDER])
        except Exception as error:  # ONNX Runtime's exceptions have no narrower common base class
            raise SetupError(f"CUDA initialization failed: {error}. {CUDA_REQUIREMENTS_HINT}") from error
        if session.get_providers()[0] != CUDA_PROVIDER:
            raise SetupError(f"ONNX Runtime could not load its CUDA provider. {CUDA_REQUIREMENTS_HINT}")
        return OnnxSession(session)

    def _create_ort_session(self, model: bytes, providers: list[Any]) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.thread_count
        options.enable_mem_pattern = False  # input shapes vary per call, and each would cache a memory pattern
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return ort.InferenceSession(model, options, providers, enable_fallback=False)


class OnnxSession:
    """One loaded ONNX graph. On CUDA, its first output, the recurrent state, stays in device memory."""

    def __init__(self, session: ort.InferenceSession) -> None:
        self._session = session
        self._output_names = [output.name for output in session.get_outputs()]
        self.provider: str = session.get_providers()[0]

    def __call__(self, inputs: Mapping[str, Any]) -> list[Any]:
        if self.provider == CUDA_PROVIDER:
            return self.run_with_io_binding(inputs, "cuda")
        outputs: list[NDArray[Any]] = self._session.run(self._output_names, inputs)
        return outputs

    def get_input_width(self, name: str) -> int:
        """Return the size of the last axis of the input `name`."""
        return int(
            next(graph_input for graph_input in self._session.get_inputs() if graph_input.name == name).shape[-1]
        )

    def run_with_io_binding(self, inputs: Mapping[str, Any], device: str) -> list[Any]:
        """Run through an I/O binding that leaves the first output on `device`."""
        binding = self._session.io_binding()
        for name, value in inputs.items():
            bind = binding.bind_ortvalue_input if isinstance(value, ort.OrtValue) else binding.bind_cpu_input
            bind(name, value)
        for index, name in enumerate(self._output_names):
            binding.bind_output(name, "cpu" if index else device)
        self._session.run_with_iobinding(binding)
        state, *other_outputs = binding.get_outputs()
        return [state, *(value.numpy() for value in other_outputs)]


def get_cuda_error_message() -> str | None:
    """Return the reason why CUDA is unavailable, or None if none is detectable without initializing a GPU."""
    if CUDA_PROVIDER not in ort.get_available_providers():
        return f"CUDA is not available: this build of ONNX Runtime has no CUDA provider. {CUDA_REQUIREMENTS_HINT}"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return f"CUDA is not available: no NVIDIA driver was found. {CUDA_REQUIREMENTS_HINT}"
    return None


@cache
def require_cuda() -> None:
    """Load the CUDA libraries, or raise a `SetupError` if CUDA is unavailable."""
    if error_message := get_cuda_error_message():
        raise SetupError(error_message)
    ort.preload_dlls()
