"""The names of the NumPy array types that the whole package uses, and the selection of a frame's rows."""

from typing import Any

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
Array = NDArray[Any]
"""A column of any type."""
Frame = dict[str, Array]
"""Columns of equal length, by name.

Numbers and times are floats, with NaN for null. Text is an object array, and a column of lists is a 2-D array.
"""


def take(frame: Frame, rows: Array | slice) -> Frame:
    """Return the rows of a frame that a mask, indices or a slice select."""
    return {name: values[rows] for name, values in frame.items()}
