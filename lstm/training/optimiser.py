"""One update of every member's weights, on flat arrays."""

import math

import numpy as np
import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.network import Network, spans
from fadecast.schemas.arrays import Floats
from fadecast.schemas.settings.train import TrainSettings

WARM_UP_SHARE = 0.1
SECOND_BETA = 0.99
EPSILON = 1e-8
# Each member's gradient is clipped to this length on its own, so that no member's data affects another.
MAX_GRADIENT_NORM = 1.0


def first_state(weights: Floats) -> Floats:
    """[4, members, parameters]: weights, running means of the gradient and its square, and `sync`'s momentum."""
    return np.stack([weights, *np.zeros((3, *weights.shape), np.float32)])


def learning_rate(settings: TrainSettings, step: Tensor) -> Tensor:
    step = tf.cast(step, tf.float32)
    if settings.schedule == "constant":
        return tf.constant(settings.learning_rate)
    warm_up = math.floor(WARM_UP_SHARE * settings.steps) if settings.schedule == "one_cycle" else 0
    decayed = tf.clip_by_value((step - warm_up) / (settings.steps - warm_up), 0, 1)
    rising = tf.minimum((step + 1) / (warm_up + 1), 1)
    return settings.learning_rate * rising * 0.5 * (1 + tf.cos(math.pi * decayed))


def update(
    network: Network, settings: TrainSettings, state: list[Tensor], gradient: Tensor, step: Tensor
) -> list[Tensor]:
    """`state` is unstacked, so that XLA can update each part in place."""
    weights, mean, square, outer_momentum = state
    length = tf.sqrt(tf.reduce_sum(gradient * gradient, 1, keepdims=True))
    gradient *= MAX_GRADIENT_NORM / tf.maximum(length, MAX_GRADIENT_NORM)
    beta = settings.momentum
    if settings.optimiser == "sgd":
        direction = mean = beta * mean + gradient
    else:
        mean = beta * mean + (1 - beta) * gradient
        square = SECOND_BETA * square + (1 - SECOND_BETA) * gradient * gradient
        count = tf.cast(step + 1, tf.float32)
        unbiasing = tf.sqrt(1 - SECOND_BETA**count) / (1 - beta**count)
        direction = unbiasing * mean * tf.math.rsqrt(square + EPSILON**2)
    decay = settings.weight_decay * _is_kernel(network)
    weights -= learning_rate(settings, step) * (direction + decay * weights)
    return [weights, mean, square, outer_momentum]


def _is_kernel(network: Network) -> Floats:
    return np.concatenate(
        [np.full(span.stop - span.start, name.endswith("/kernel"), np.float32) for name, span in spans(network).items()]
    )
