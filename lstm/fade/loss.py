"""The pinball loss of one training window, in TensorFlow operations."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fadecast.lstm.fade.quantiles import read_drops, read_ladder
from fadecast.lstm.fade.targets import HORIZONS, QUANTILES, RUNGS
from fadecast.lstm.networks.arrays import Tensor

# Few labs test below this loss of SOH, so deeper rungs count for less.
RUNG_WEIGHTS = np.where(RUNGS <= 0.25, 1, 0.3).astype(np.float32)
# Errors are large at long horizons, which the ladder serves better anyway.
HORIZON_WEIGHTS = np.minimum(1, HORIZONS**-0.7).astype(np.float32)
# A rung is scored as a share of the whole life. This much of its score is a share of the time left.
TIME_LEFT_WEIGHT = 0.15
FURTHER_TARGET_WEIGHT = 0.3


def window_loss(outputs: Tensor, targets: Mapping[str, Tensor], further_targets: int = 0) -> Tensor:
    drops = [_drop_loss(outputs, targets, target) for target in range(1 + further_targets)]
    return _ladder_loss(outputs, targets) + drops[0] + FURTHER_TARGET_WEIGHT * sum(drops[1:])


def _ladder_loss(outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """`ladder` is the truth, or a guess at it where the record only shows that the truth is beyond `ladder_bound`."""
    quantiles = read_ladder(tf.math, outputs)

    def loss(truth: Tensor, weight_when_late: Tensor) -> Tensor:
        of_life = _pinball(tf.math.softplus(truth), [tf.math.softplus(q) for q in quantiles], weight_when_late)
        return of_life + TIME_LEFT_WEIGHT * _pinball(truth, quantiles, weight_when_late)

    rungs = loss(targets["ladder"], 1.0)
    if "ladder_bound" in targets:
        trust = targets["ladder_trust"]
        rungs = trust * rungs + (1 - trust) * loss(targets["ladder_bound"], 0.0)
    return tf.reduce_mean(RUNG_WEIGHTS * rungs, axis=-1)


def _drop_loss(outputs: Tensor, targets: Mapping[str, Tensor], target: int) -> Tensor:
    misses = _pinball(targets["drops"][:, target], read_drops(tf.math, outputs, target), 1.0)
    return tf.reduce_mean(HORIZON_WEIGHTS * targets["drops_trust"][:, target] * misses, axis=-1)


def _pinball(truth: Tensor, quantiles: Sequence[Tensor], weight_when_over: Tensor) -> Tensor:
    return sum(
        level * tf.nn.relu(truth - forecast) + weight_when_over * (1 - level) * tf.nn.relu(forecast - truth)
        for level, forecast in zip(QUANTILES.tolist(), quantiles, strict=True)
    )
