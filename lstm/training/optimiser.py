"""The optimiser, AdamW or SGD with momentum, which updates all members' flat weights at once."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.network import Network, parameter_slices
from fadecast.schemas.arrays import Floats
from fadecast.schemas.settings.train import TrainSettings

# The share of all steps over which the `one_cycle` schedule raises the learning rate.
WARM_UP_SHARE = 0.1
# Adam's decay of the second moment, and the floor under its square root. Beta 1 is the setting `train.momentum`.
ADAM_BETA_2 = 0.99
ADAM_EPSILON = 1e-8
# Each member's gradient is clipped to this norm separately, so that no member's data affects another member.
MAX_GRADIENT_NORM = 1.0


class OptimiserState(NamedTuple):
    """The weights and the optimiser's running averages, each [members, parameters].

    A checkpoint stores the fields stacked in this order.
    """

    weights: Tensor
    first_moment: Tensor
    """Adam's running mean of the gradient, or SGD's velocity."""
    second_moment: Tensor
    """Adam's running mean of the squared gradient."""
    outer_momentum: Tensor
    """The momentum of the workers' averaged weights, which only `train.sync = "local_steps"` uses."""

    @classmethod
    def initial(cls, weights: Floats) -> "OptimiserState":
        """Return the state before the first step: these weights, and running averages of zero."""
        return cls(weights, np.zeros_like(weights), np.zeros_like(weights), np.zeros_like(weights))

    def is_finite(self) -> bool:
        """Return whether the state is free of NaN and infinity, which show that training has diverged."""
        return all(np.isfinite(values).all() for values in self)


def learning_rate(settings: TrainSettings, step: Tensor) -> Tensor:
    """Return the learning rate at a step: constant, or a cosine decay to zero, after any linear warm-up."""
    step = tf.cast(step, tf.float32)
    if settings.schedule == "constant":
        return tf.constant(settings.learning_rate)
    warm_up_steps = math.floor(WARM_UP_SHARE * settings.steps) if settings.schedule == "one_cycle" else 0
    decay_progress = tf.clip_by_value((step - warm_up_steps) / (settings.steps - warm_up_steps), 0, 1)
    warm_up_progress = tf.minimum((step + 1) / (warm_up_steps + 1), 1)
    return settings.learning_rate * warm_up_progress * 0.5 * (1 + tf.cos(math.pi * decay_progress))


def apply_gradient(
    network: Network, settings: TrainSettings, state: OptimiserState, gradient: Tensor, step: Tensor
) -> OptimiserState:
    """Return the state after one optimiser step along the clipped `gradient`, [members, parameters].

    `step` counts from 0. Weight decay is decoupled from the gradient, and spares the biases.
    """
    norm = tf.sqrt(tf.reduce_sum(gradient * gradient, 1, keepdims=True))  # [members, 1]
    gradient *= MAX_GRADIENT_NORM / tf.maximum(norm, MAX_GRADIENT_NORM)
    if settings.optimiser == "sgd":
        first_moment = settings.momentum * state.first_moment + gradient
        second_moment = state.second_moment
        direction = first_moment
    else:
        beta_1 = settings.momentum
        first_moment = beta_1 * state.first_moment + (1 - beta_1) * gradient
        second_moment = ADAM_BETA_2 * state.second_moment + (1 - ADAM_BETA_2) * gradient * gradient
        steps_taken = tf.cast(step + 1, tf.float32)
        bias_correction = tf.sqrt(1 - ADAM_BETA_2**steps_taken) / (1 - beta_1**steps_taken)
        direction = bias_correction * first_moment * tf.math.rsqrt(second_moment + ADAM_EPSILON**2)
    decay = settings.weight_decay * _kernel_mask(network)
    weights = state.weights - learning_rate(settings, step) * (direction + decay * state.weights)
    return OptimiserState(weights, first_moment, second_moment, state.outer_momentum)


def _kernel_mask(network: Network) -> Floats:
    """Return a mask, [parameters], that is 1 for each weight of a kernel and 0 for each bias."""
    parts = [
        np.full(columns.stop - columns.start, name.endswith("/kernel"), np.float32)
        for name, columns in parameter_slices(network).items()
    ]
    return np.concatenate(parts)
