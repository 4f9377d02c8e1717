"""The types of the arrays that networks read, hold and return."""

from typing import Any

from fadecast.schemas.arrays import Floats

Tensor = Any
"""A NumPy array or a TensorFlow tensor, in code that serves both."""
Weights = dict[str, Floats]
"""An ensemble's weights: "LAYER/kernel" is [members, inputs, outputs], and "LAYER/bias" is [members, outputs]."""
