"""An LSTM layer with a hand-written backward pass, for XLA on a CPU.

Arrays are [steps, members, channels, windows]: with windows last, each gate is one contiguous block and every
element-wise loop runs along full vectors. Automatic differentiation would keep a dozen arrays a step; this keeps three.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import GATES, NEIGHBOURS


class _Tape(NamedTuple):
    """What the backward pass needs of each step."""

    read: tf.TensorArray
    gates: tf.TensorArray
    memory_before: tf.TensorArray


@dataclass(frozen=True)
class Recurrence:
    units: int
    every_step: bool = False
    """Return the state after every step, for a layer above, and not only the last."""
    learnt_inputs: bool = False
    """The inputs come from a layer below, which needs their gradient."""
    neighbour_stride: int = 0
    """For a convolutional LSTM, how many places apart along the last axis neighbouring points lie."""

    def __call__(self, kernel: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
        # sigmoid(z) = (1 + tanh(z / 2)) / 2, so with the halving in the weights one tanh serves all four gates.
        halves = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), self.units)
        matrix = tf.concat([bias[:, None], kernel], 1) * halves
        inputs = tf.concat([tf.ones_like(inputs[:, :, :1]), self._spread(inputs)], 2)

        def run(matrix: Tensor, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
            outputs, memory, tape = self._forward(matrix, inputs)
            return outputs, lambda upstream: self._backward(matrix, inputs, memory, tape, upstream)

        return tf.custom_gradient(run)(matrix, inputs)

    def _forward(self, matrix: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor, _Tape]:
        steps, members, _, windows = inputs.shape
        transposed = tf.linalg.matrix_transpose(matrix)

        def per_step(channels: int) -> tf.TensorArray:
            return tf.TensorArray(tf.float32, steps, element_shape=(members, channels, windows))

        def advance(step: Tensor, hidden: Tensor, memory: Tensor, tape: _Tape, states: tf.TensorArray) -> Tensor:
            read = tf.concat([inputs[step], self._spread(hidden)], 1)
            gates = tf.tanh(transposed @ read)
            tape = _Tape(
                tape.read.write(step, read), tape.gates.write(step, gates), tape.memory_before.write(step, memory)
            )
            admit, keep, candidate, reveal = tf.split(gates, GATES, 1)
            memory = _opening(keep) * memory + _opening(admit) * candidate
            hidden = _opening(reveal) * tf.tanh(memory)
            return step + 1, hidden, memory, tape, states.write(step, hidden) if self.every_step else states

        zeros = tf.zeros((members, self.units, windows))
        tape = _Tape(per_step(matrix.shape[1]), per_step(GATES * self.units), per_step(self.units))
        _, hidden, memory, tape, states = tf.while_loop(
            lambda step, *_: step < steps, advance, (0, zeros, zeros, tape, per_step(self.units))
        )
        return states.stack() if self.every_step else hidden, memory, tape

    def _backward(
        self, matrix: Tensor, inputs: Tensor, last_memory: Tensor, tape: _Tape, upstream: Tensor
    ) -> tuple[Tensor, Tensor]:
        steps, _, width, _ = inputs.shape
        from_inputs, from_hidden = matrix[:, :width], matrix[:, width:]

        def retreat(
            step: Tensor, d_hidden: Tensor, d_memory: Tensor, memory: Tensor, d_matrix: Tensor, d_inputs: Tensor
        ) -> Tensor:
            if self.every_step:
                d_hidden += upstream[step]
            gates, before, shown = tape.gates.read(step), tape.memory_before.read(step), tf.tanh(memory)
            admit, keep, candidate, reveal = tf.split(gates, GATES, 1)
            d_memory += d_hidden * _opening(reveal) * (1 - shown * shown)
            d_drive = tf.concat(
                [
                    d_memory * candidate * 0.5 * (1 - admit * admit),
                    d_memory * before * 0.5 * (1 - keep * keep),
                    d_memory * _opening(admit) * (1 - candidate * candidate),
                    d_hidden * shown * 0.5 * (1 - reveal * reveal),
                ],
                1,
            )
            d_matrix += tf.matmul(tape.read.read(step), d_drive, transpose_b=True)
            if self.learnt_inputs:
                d_inputs = d_inputs.write(step, from_inputs @ d_drive)
            d_hidden = self._collect(from_hidden @ d_drive)
            return step - 1, d_hidden, d_memory * _opening(keep), before, d_matrix, d_inputs

        zeros = tf.zeros_like(last_memory)
        d_inputs = tf.TensorArray(tf.float32, steps, element_shape=inputs.shape[1:])
        start = (steps - 1, zeros if self.every_step else upstream, zeros, last_memory, tf.zeros_like(matrix), d_inputs)
        *_, d_matrix, d_inputs = tf.while_loop(lambda step, *_: step >= 0, retreat, start)
        return d_matrix, d_inputs.stack() if self.learnt_inputs else tf.zeros_like(inputs)

    def _spread(self, values: Tensor) -> Tensor:
        """Give each point the channels of its neighbours as well."""
        if not self.neighbour_stride:
            return values
        stride = self.neighbour_stride
        return tf.concat([_shift(values, stride), values, _shift(values, -stride)], -2)

    def _collect(self, gradient: Tensor) -> Tensor:
        """The adjoint of `_spread`."""
        if not self.neighbour_stride:
            return gradient
        below, own, above = tf.split(gradient, NEIGHBOURS, -2)
        return _shift(below, -self.neighbour_stride) + own + _shift(above, self.neighbour_stride)


def _opening(gate: Tensor) -> Tensor:
    return 0.5 * gate + 0.5


def _shift(values: Tensor, places: int) -> Tensor:
    """Move along the last axis, filling with zeros."""
    kept = values[..., :-places] if places > 0 else values[..., -places:]
    return tf.pad(kept, [(0, 0)] * (len(values.shape) - 1) + [(max(places, 0), max(-places, 0))])
