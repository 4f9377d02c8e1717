"""The types of the arrays that networks read, hold and give."""

from typing import Any

from fadecast.schemas.arrays import Floats

# A NumPy array or a TensorFlow tensor, in code that serves both.
Tensor = Any
# Every array has the ensemble's members on its first axis.
Weights = dict[str, Floats]
