"""The state model's training loss, in TensorFlow operations."""

from collections.abc import Mapping

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.state.outputs import Correction, decode_outputs

# In ordinary errors. Up to here an error counts by its square, and beyond by its size, so that no glitch dominates.
HUBER_THRESHOLD = 10.0
# Each edge of the band should have this share of the samples on its inner side.
EDGE_QUANTILE = 0.9


def window_loss(outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Return each window's weighted mean loss of voltage and temperature, [windows].

    `outputs` is [windows, future patches, samples in each, OUTPUTS], and `targets` come from `training_windows`.
    """
    # XLA vectorises along the last axis, so that is made to hold all of a window's samples.
    targets = {name: _flatten_patches(values) for name, values in targets.items()}
    output_arrays = tf.unstack(tf.transpose(_flatten_patches(outputs), (2, 0, 1)))  # Each is [windows, samples].
    voltage, temperature = decode_outputs(tf.math, output_arrays, targets)
    losses = targets["voltage_weight"] * _sample_loss(voltage, targets["voltage_residual"])
    losses += targets["temperature_weight"] * _sample_loss(temperature, targets["temperature_residual"])
    return tf.reduce_mean(losses, axis=1)


def _flatten_patches(values: Tensor) -> Tensor:
    """Reshape [windows, patches, samples in each, ...] to [windows, samples, ...]."""
    return tf.reshape(values, (values.shape[0], -1, *values.shape[3:]))


def _sample_loss(correction: Correction, circuit_residual: Tensor) -> Tensor:
    """Return a pseudo-Huber loss for the median plus the pinball losses for P10 and P90, [windows, samples]."""
    error = circuit_residual - correction.shift
    median_loss = HUBER_THRESHOLD * (tf.sqrt(1 + (error / HUBER_THRESHOLD) ** 2) - 1)
    fixed_error = tf.stop_gradient(error)  # The band's loss must not move the median.
    band_loss = _pinball_loss(-fixed_error - correction.below) + _pinball_loss(fixed_error - correction.above)
    return median_loss + band_loss


def _pinball_loss(beyond_edge: Tensor) -> Tensor:
    """Return the quantile loss of samples that lie this far outside an edge of the band, or inside if negative."""
    return tf.maximum(EDGE_QUANTILE * beyond_edge, (EDGE_QUANTILE - 1) * beyond_edge)
