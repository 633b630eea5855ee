"""Type aliases for NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

Int64Array = NDArray[np.int64]
Float64Array = NDArray[np.float64]
Float32Array = NDArray[np.float32]  # the dtype of the ONNX graphs' floating-point inputs and outputs
BoolArray = NDArray[np.bool_]
