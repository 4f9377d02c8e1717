"""A TensorFlow function for arrays whose shapes never change."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class Compiled:
    """Traced on its first call. Later calls skip `tf.function`'s search for a trace, which costs as much as a step."""

    def __init__(self, function: Callable[..., Any], with_xla: bool) -> None:
        self._function, self._with_xla = function, with_xla
        self._traced: Any = None

    def __call__(self, *arguments: Any) -> Any:
        tensors = [tf.convert_to_tensor(array) for array in tf.nest.flatten(arguments) if array is not None]
        if self._traced is None:
            self._traced = self._trace(arguments, tensors)
        return self._traced(*tensors)

    def _trace(self, arguments: tuple[Any, ...], tensors: list[tf.Tensor]) -> Any:
        def from_flat(*flat: tf.Tensor) -> Any:
            remaining = iter(flat)
            return self._function(*tf.nest.map_structure(lambda a: None if a is None else next(remaining), arguments))

        return tf.function(from_flat, jit_compile=self._with_xla, autograph=False).get_concrete_function(*tensors)
