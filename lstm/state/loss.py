"""The loss of one training window, in TensorFlow operations."""

from collections.abc import Mapping

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.state.outputs import Correction, corrections

# In ordinary misses. Up to here an error counts by its square; beyond, a glitch must not count for more than its size.
SQUARED_UP_TO = 10.0
BAND_WEIGHT = 1.0


def window_loss(outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    # XLA vectorises along the last axis, so that is made to hold all of a window's samples.
    targets = {name: _all_samples(values) for name, values in targets.items()}
    voltage, temperature = corrections(tf.math, tf.unstack(tf.transpose(_all_samples(outputs), (2, 0, 1))), targets)
    losses = targets["voltage_weight"] * _sample_loss(voltage, targets["voltage_miss"])
    losses += targets["temperature_weight"] * _sample_loss(temperature, targets["temperature_miss"])
    return tf.reduce_mean(losses, axis=1)


def _all_samples(values: Tensor) -> Tensor:
    """[windows, patches, samples in each, ...] to [windows, samples, ...]"""
    return tf.reshape(values, (values.shape[0], -1, *values.shape[3:]))


def _sample_loss(correction: Correction, circuit_miss: Tensor) -> Tensor:
    """A smooth Huber loss for the centre, and the pinball loss for P10 and P90."""
    miss = circuit_miss - correction.shift
    centre = SQUARED_UP_TO * (tf.sqrt(1 + (miss / SQUARED_UP_TO) ** 2) - 1)
    fixed = tf.stop_gradient(miss)
    beyond = (-fixed - correction.below, fixed - correction.above)
    return centre + BAND_WEIGHT * sum(tf.maximum(0.9 * past, -0.1 * past) for past in beyond)
