"""An LSTM layer with a hand-written backward pass, for XLA on a CPU.

Arrays are [steps, members, channels, windows]. With windows last, each gate is one contiguous block, and every
element-wise loop runs along full vectors. Automatic differentiation would keep a dozen arrays for each step, and this
keeps three. A name that begins with `d_` is the gradient of the loss with respect to what follows.

A convolutional LSTM keeps a state at each point of a curve. Its last axis then holds the windows of every point, one
point after another.

One `tanh` computes all four gates, because sigmoid(z) = (1 + tanh(z / 2)) / 2. The halving is done once, in the
weights. So a gate is held as tanh(z / 2), and `_as_sigmoid` gives its usual value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import CONVOLUTION_WIDTH, GATES

# What the weights of the input gate, forget gate, candidate and output gate are multiplied by before the `tanh`.
GATE_SCALES = np.array([0.5, 0.5, 1, 0.5], np.float32)


class _Tape(NamedTuple):
    """What the forward pass records of each step for the backward pass."""

    step_inputs: tf.TensorArray
    """[members, input channels + hidden channels, windows]"""
    gates: tf.TensorArray
    """[members, GATES * units, windows], after the `tanh`."""
    previous_cell_state: tf.TensorArray
    """[members, units, windows]"""


@dataclass(frozen=True)
class CpuLstm:
    """A plain or convolutional LSTM layer that advances all members of an ensemble in one product for each step."""

    units: int
    return_sequences: bool = False
    """Whether to return the hidden state after every step, or only after the last."""
    inputs_need_gradient: bool = False
    """Whether the inputs come from another layer. If not, their gradient is left at zero, which saves a product."""
    neighbour_stride: int = 0
    """For a convolutional LSTM, the distance between neighbouring points along the last axis. For a plain LSTM, 0."""

    def __call__(self, kernel: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
        """Run the LSTM over a sequence, and return its hidden state.

        Args:
            kernel: [members, input channels + hidden channels, GATES * units]
            bias: [members, GATES * units]
            inputs: [steps, members, channels, windows]

        Returns:
            [members, units, windows], or with `return_sequences` [steps, members, units, windows].
        """
        # The bias becomes the first row of the matrix, and its input a channel of ones.
        matrix = tf.concat([bias[:, None], kernel], 1) * np.repeat(GATE_SCALES, self.units)
        inputs = tf.concat([tf.ones_like(inputs[:, :, :1]), self._with_neighbours(inputs)], 2)

        def run(matrix: Tensor, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
            """Return the outputs and the function that back-propagates their gradient, for `tf.custom_gradient`."""
            outputs, last_cell_state, tape = self._forward(matrix, inputs)
            return outputs, lambda d_outputs: self._backward(matrix, inputs, last_cell_state, tape, d_outputs)

        return tf.custom_gradient(run)(matrix, inputs)

    def _forward(self, matrix: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor, _Tape]:
        """Run the forward pass, and return the layer's outputs, the last cell state and the tape.

        `matrix` is the bias above the kernel, scaled by `GATE_SCALES`. The first channel of `inputs` is all ones.
        """
        steps, members, _, windows = inputs.shape
        transposed = tf.linalg.matrix_transpose(matrix)  # [members, GATES * units, channels]

        def step_buffer(channels: int) -> tf.TensorArray:
            """Return an empty buffer with room for [members, channels, windows] at each step."""
            return tf.TensorArray(tf.float32, steps, element_shape=(members, channels, windows))

        def forward_step(
            step: Tensor, hidden: Tensor, cell_state: Tensor, tape: _Tape, hidden_states: tf.TensorArray
        ) -> tuple[Tensor, ...]:
            """Advance the LSTM by one time step, record it on the tape, and return the next loop variables."""
            step_inputs = tf.concat([inputs[step], self._with_neighbours(hidden)], 1)
            gates = tf.tanh(transposed @ step_inputs)  # [members, GATES * units, windows]
            tape = _Tape(
                tape.step_inputs.write(step, step_inputs),
                tape.gates.write(step, gates),
                tape.previous_cell_state.write(step, cell_state),
            )
            input_gate, forget_gate, candidate, output_gate = tf.split(gates, GATES, 1)
            cell_state = _as_sigmoid(forget_gate) * cell_state + _as_sigmoid(input_gate) * candidate
            hidden = _as_sigmoid(output_gate) * tf.tanh(cell_state)  # [members, units, windows]
            if self.return_sequences:
                hidden_states = hidden_states.write(step, hidden)
            return step + 1, hidden, cell_state, tape, hidden_states

        zeros = tf.zeros((members, self.units, windows))
        tape = _Tape(step_buffer(matrix.shape[1]), step_buffer(GATES * self.units), step_buffer(self.units))
        _, hidden, cell_state, tape, hidden_states = tf.while_loop(
            lambda step, *_: step < steps, forward_step, (0, zeros, zeros, tape, step_buffer(self.units))
        )
        outputs = hidden_states.stack() if self.return_sequences else hidden
        return outputs, cell_state, tape

    def _backward(
        self, matrix: Tensor, inputs: Tensor, last_cell_state: Tensor, tape: _Tape, d_outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Back-propagate the gradient of the outputs through time, and return those of `matrix` and `inputs`."""
        steps, _, input_channels, _ = inputs.shape
        input_weights = matrix[:, :input_channels]
        recurrent_weights = matrix[:, input_channels:]

        def backward_step(
            step: Tensor, d_hidden: Tensor, d_cell_state: Tensor, cell_state: Tensor, d_matrix: Tensor, d_inputs: Tensor
        ) -> tuple[Tensor, ...]:
            """Back-propagate through one time step, and return the loop variables of the step before it."""
            if self.return_sequences:
                d_hidden += d_outputs[step]
            gates = tape.gates.read(step)
            previous_cell_state = tape.previous_cell_state.read(step)
            cell_tanh = tf.tanh(cell_state)
            input_gate, forget_gate, candidate, output_gate = tf.split(gates, GATES, 1)
            d_cell_state += d_hidden * _as_sigmoid(output_gate) * (1 - cell_tanh * cell_tanh)
            # The slope of tanh is 1 - tanh squared, and that of `_as_sigmoid` is 0.5.
            d_input_gate = d_cell_state * candidate * 0.5 * (1 - input_gate * input_gate)
            d_forget_gate = d_cell_state * previous_cell_state * 0.5 * (1 - forget_gate * forget_gate)
            d_candidate = d_cell_state * _as_sigmoid(input_gate) * (1 - candidate * candidate)
            d_output_gate = d_hidden * cell_tanh * 0.5 * (1 - output_gate * output_gate)
            # [members, GATES * units, windows]
            d_preactivations = tf.concat([d_input_gate, d_forget_gate, d_candidate, d_output_gate], 1)
            d_matrix += tf.matmul(tape.step_inputs.read(step), d_preactivations, transpose_b=True)
            if self.inputs_need_gradient:
                d_inputs = d_inputs.write(step, input_weights @ d_preactivations)
            d_hidden = self._sum_from_neighbours(recurrent_weights @ d_preactivations)
            d_cell_state *= _as_sigmoid(forget_gate)
            return step - 1, d_hidden, d_cell_state, previous_cell_state, d_matrix, d_inputs

        zeros = tf.zeros_like(last_cell_state)
        d_last_hidden = zeros if self.return_sequences else d_outputs
        d_inputs = tf.TensorArray(tf.float32, steps, element_shape=inputs.shape[1:])
        initial_loop_variables = (steps - 1, d_last_hidden, zeros, last_cell_state, tf.zeros_like(matrix), d_inputs)
        *_, d_matrix, d_inputs = tf.while_loop(lambda step, *_: step >= 0, backward_step, initial_loop_variables)
        if self.inputs_need_gradient:
            return d_matrix, d_inputs.stack()
        return d_matrix, tf.zeros_like(inputs)

    def _with_neighbours(self, values: Tensor) -> Tensor:
        """Stack the channels of each point's lower neighbour, its own and its upper neighbour's, for a convolution.

        The result has three times the channels. For a plain LSTM, the values are returned unchanged.
        """
        if not self.neighbour_stride:
            return values
        return tf.concat([_shift(values, self.neighbour_stride), values, _shift(values, -self.neighbour_stride)], -2)

    def _sum_from_neighbours(self, gradient: Tensor) -> Tensor:
        """Return the gradient of the input of `_with_neighbours`, given that of its result.

        Each point is copied three times there, so the gradients of its three copies are summed.
        """
        if not self.neighbour_stride:
            return gradient
        below, centre, above = tf.split(gradient, CONVOLUTION_WIDTH, -2)
        return _shift(below, -self.neighbour_stride) + centre + _shift(above, self.neighbour_stride)


def _as_sigmoid(gate: Tensor) -> Tensor:
    """Return sigmoid(z), given a gate that is held as tanh(z / 2)."""
    return 0.5 * gate + 0.5


def _shift(values: Tensor, offset: int) -> Tensor:
    """Shift the values along the last axis, to higher indices if `offset` is positive, and fill the gap with zeros."""
    other_axes = [(0, 0)] * (len(values.shape) - 1)
    if offset > 0:
        return tf.pad(values[..., :-offset], [*other_axes, (offset, 0)])
    return tf.pad(values[..., -offset:], [*other_axes, (0, -offset)])
