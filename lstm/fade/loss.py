"""The pinball loss of each training window, in TensorFlow operations."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fadecast.lstm.fade.targets import ANCHOR, FADES, HORIZONS, LOSSES, QUANTILES, TIMES, read_quantiles
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import Outputs

# Few labs test beyond this loss of SOH, so deeper losses count for less.
DEEP_LOSS, DEEP_LOSS_WEIGHT = 0.25, 0.3
TIME_WEIGHTS = np.where(LOSSES <= DEEP_LOSS, 1, DEEP_LOSS_WEIGHT).astype(np.float32)
# Errors are large at long horizons, which the passage times serve better anyway. So the weight falls by this power.
HORIZON_WEIGHT_POWER = -0.7
FADE_WEIGHTS = np.minimum(1, HORIZONS**HORIZON_WEIGHT_POWER).astype(np.float32)
# A passage time is scored by its error relative to the whole life, plus this much of that relative to the time left.
TIME_LEFT_WEIGHT = 0.15


def window_loss(outputs: Outputs, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the weighted pinball loss of each window, as [windows].

    `targets` has the true "outcomes", and the "weights" that say how far each is trusted, both [windows, targets].
    """
    quantiles = read_quantiles(tf.math, outputs.quantiles)
    truth = targets["outcomes"] + ANCHOR
    weights = targets["weights"]
    # A passage time is log(time left / age), so its softplus is log(whole life / age).
    life_losses = _pinball_loss(
        tf.math.softplus(truth[:, TIMES]), [tf.math.softplus(quantile[:, TIMES]) for quantile in quantiles]
    )
    losses = _pinball_loss(truth, quantiles)  # [windows, targets]
    time_losses = life_losses + TIME_LEFT_WEIGHT * losses[:, TIMES]
    time_loss = tf.reduce_mean(TIME_WEIGHTS * weights[:, TIMES] * time_losses, axis=1)
    fade_loss = tf.reduce_mean(FADE_WEIGHTS * weights[:, FADES] * losses[:, FADES], axis=1)
    return time_loss + fade_loss


def _pinball_loss(truth: Tensor, quantiles: Sequence[Tensor]) -> Tensor:
    """Return the pinball loss of each element of `truth`, summed over its forecasts at each of `QUANTILES`."""
    pairs = zip(QUANTILES.tolist(), quantiles, strict=True)
    return sum(level * (truth - forecast) + tf.nn.relu(forecast - truth) for level, forecast in pairs)
