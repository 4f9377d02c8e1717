"""The names of the NumPy array types that the whole package uses."""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
"""Measurements, and whatever is computed from them."""
Floats = NDArray[np.float32]
"""The inputs, weights and outputs of a network, which computes in single precision."""
Integers = NDArray[np.int64]
"""Counts and indices."""
Booleans = NDArray[np.bool_]
"""Masks."""
