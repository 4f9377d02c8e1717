"""The types of the arrays that networks read, hold and give."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
# A NumPy array or a TensorFlow tensor, in code that serves both.
Tensor = Any
# Every array has the ensemble's members on its first axis.
Weights = dict[str, Floats]
