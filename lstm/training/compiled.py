"""A TensorFlow function for arrays whose shapes never change."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class FixedShapeFunction:
    """A `tf.function` that is traced on its first call, and must get the same shapes on every later one.

    Later calls skip `tf.function`'s search for a matching trace, which costs as much as a training step.
    """

    def __init__(self, function: Callable[..., Any], with_xla: bool) -> None:
        """Wrap `function`, which XLA compiles if `with_xla` is set."""
        self._function = function
        self._with_xla = with_xla
        self._concrete_function: Any = None

    def __call__(self, *arguments: Any) -> Any:
        """Run the function on arguments that are arrays, None, or nested tuples and dicts of them."""
        tensors = [tf.convert_to_tensor(array) for array in tf.nest.flatten(arguments) if array is not None]
        if self._concrete_function is None:
            self._concrete_function = self._trace(arguments, tensors)
        return self._concrete_function(*tensors)

    def _trace(self, arguments: tuple[Any, ...], tensors: list[tf.Tensor]) -> Any:
        """Return the function traced for `tensors`, which are the arrays of `arguments` in a flat list."""

        def call_with_flat_tensors(*flat: tf.Tensor) -> Any:
            """Put the tensors back into the nested structure of `arguments`, and call the function."""
            remaining = iter(flat)
            nested = tf.nest.map_structure(lambda array: None if array is None else next(remaining), arguments)
            return self._function(*nested)

        function = tf.function(call_with_flat_tensors, jit_compile=self._with_xla, autograph=False)
        return function.get_concrete_function(*tensors)
