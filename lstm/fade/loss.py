"""The pinball loss of each training window, in TensorFlow operations."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fadecast.lstm.fade.targets import ANCHOR, FADES, HORIZONS, LOSSES, QUANTILES, TIMES, read_quantiles
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import Outputs

# Few labs test below a loss of a quarter, so deeper ones count for less.
TIME_WEIGHTS = np.where(LOSSES <= 0.25, 1, 0.3).astype(np.float32)
# Errors are large at long horizons, which the passage times serve better anyway.
FADE_WEIGHTS = np.minimum(1, HORIZONS**-0.7).astype(np.float32)
# A passage time is scored as a share of the whole life. This much of its score is a share of the time left.
TIME_LEFT_WEIGHT = 0.15


def window_loss(outputs: Outputs, targets: Mapping[str, Tensor]) -> Tensor:
    """Returns the loss of each window. Of the targets, `weights` says how far each of `outcomes` is trusted."""
    quantiles, truth = read_quantiles(tf.math, outputs.quantiles), targets["outcomes"] + ANCHOR
    of_life = _pinball(tf.math.softplus(truth[:, TIMES]), [tf.math.softplus(q[:, TIMES]) for q in quantiles])
    misses, weights = _pinball(truth, quantiles), targets["weights"]
    times = tf.reduce_mean(TIME_WEIGHTS * weights[:, TIMES] * (of_life + TIME_LEFT_WEIGHT * misses[:, TIMES]), 1)
    fades = tf.reduce_mean(FADE_WEIGHTS * weights[:, FADES] * misses[:, FADES], 1)
    return times + fades


def _pinball(truth: Tensor, quantiles: Sequence[Tensor]) -> Tensor:
    pairs = zip(QUANTILES.tolist(), quantiles, strict=True)
    return sum(level * (truth - forecast) + tf.nn.relu(forecast - truth) for level, forecast in pairs)
