"""The loss of one training window, in TensorFlow operations."""

from collections.abc import Mapping

import tensorflow as tf

from lstm.fade.outlook import HORIZON_COUNT, read_drops, read_ladder
from lstm.fade.targets import QUANTILES, RUNGS
from lstm.networks.arrays import Tensor

# End of life counts for more than the rungs on the way to it.
RUNG_WEIGHTS = ((0.05 + RUNGS**2) / (0.05 + RUNGS**2).sum()).astype("float32")
DROP_WEIGHT = 8.0
FURTHER_TARGET_WEIGHT = 0.3
GUESSED_DROP_WEIGHT = 0.3
# A plain likelihood neglects the windows that it is unsure of. Weighting by this power of the scale restores them.
SCALE_POWER = 0.75
USUAL_SCALE = 0.1


def window_loss(outputs: Tensor, targets: Mapping[str, Tensor], further_targets: int) -> Tensor:
    drops = [drop_loss(outputs, targets, target) for target in range(1 + further_targets)]
    return ladder_loss(outputs, targets) + DROP_WEIGHT * (drops[0] + FURTHER_TARGET_WEIGHT * sum(drops[1:]))


def ladder_loss(outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """The logistic likelihood of each rung's time, or of its being later than the record if it was not reached."""
    log_ages, scale = read_ladder(tf.math, outputs, targets["life_anchor"])
    reached = targets["reached"]
    late = (targets["log_ages"] - log_ages) / scale
    surprise = reached * (tf.math.softplus(-late) + tf.math.log(scale)) + tf.math.softplus(late)
    # Lower bounds alone would push a young fleet's lives to infinity.
    off_guess = (1 - reached) * targets["guess_weight"] * tf.abs(log_ages - targets["guessed_log_ages"])
    rungs = surprise * tf.stop_gradient(scale / USUAL_SCALE) ** SCALE_POWER + off_guess
    return importance(tf.stop_gradient(log_ages[:, -1])) * tf.reduce_sum(RUNG_WEIGHTS * rungs, axis=-1)


def importance(log_ages_left: Tensor) -> Tensor:
    """An error in log time is a larger share of life the more is left, but a cell's first eighth tells little."""
    share_left = tf.sigmoid(log_ages_left)
    return (0.1 + 2 * share_left) * tf.minimum(8 * (1 - share_left), 1)


def drop_loss(outputs: Tensor, targets: Mapping[str, Tensor], target: int) -> Tensor:
    """The pinball loss at the horizons that the record covers."""
    columns = slice(target * HORIZON_COUNT, (target + 1) * HORIZON_COUNT)
    truth, known = targets["drops"][:, columns], targets["drops_known"][:, columns]
    if target == 0:
        known += (1 - known) * GUESSED_DROP_WEIGHT * targets["guess_weight"]
    misses = [truth - drop for drop in read_drops(tf.math, outputs, target, targets["drop_anchor"])]
    pinball = sum(tf.maximum(q * miss, (q - 1) * miss) for q, miss in zip(QUANTILES.tolist(), misses, strict=True))
    return tf.reduce_mean(known * pinball, axis=-1)
