"""What the network forecasts. No target knows of a threshold, so one forecast serves them all.

Time is counted in multiples of the cell's age at the origin. The first targets are passage times: the log of the time
until the cell has lost each of `LOSSES`. The others are its fade at each of `HORIZONS`, which can also be a rise.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.traces import Traces
from fadecast.lstm.networks.arrays import Tensor
from fadecast.schemas.arrays import Integers, Reals

QUANTILES = np.array([0.1, 0.5, 0.9])
LOSSES = np.array([0.25, 0.5, 1, 1.75, 2.75, 4, 6, 8.5, 11.5, 15, 19, 24, 30, 40, 55]) / 100
HORIZONS = 2.0 ** np.arange(-6, 2.1, 2 / 3)
TARGETS = len(LOSSES) + len(HORIZONS)
TIMES, FADES = slice(0, len(LOSSES)), slice(len(LOSSES), TARGETS)
# Fade is learnt linearly below this size and logarithmically above it, up to the largest.
SMALL_FADE, LARGEST_FADE = 0.01, 0.4
# A loss that noise has the cell pass at once counts as passed after this long.
SOONEST = 2.0**-8
# A record is carried on at the slope of this last share of it, and at no less than this SOH for each length of it.
LAST_SHARE, SLOWEST_FADE = 0.15, 0.005


def scale_fade(soh: Reals) -> Reals:
    return np.arcsinh(np.minimum(soh, LARGEST_FADE) / SMALL_FADE)


def unscale_fade(scaled: Reals) -> Reals:
    return np.sinh(np.clip(scaled, -9, 9)) * SMALL_FADE


# Outputs of zero stand for a straight line that loses a tenth in each multiple of the age, in a band this wide.
ANCHOR = np.append(np.log(LOSSES / 0.1), scale_fade(0.1 * HORIZONS)).astype(np.float32)
ANCHOR_HALF_BAND = 0.3


class Outcomes(NamedTuple):
    """What followed each of some origins, as [origins, targets]."""

    values: Reals
    """Less `ANCHOR`. Beyond a record they follow a straight line from its end."""
    is_measured: np.ndarray


def outcomes_after(traces: Traces, cells: Integers, start: Reals, soh: Reals, until: Reals) -> Outcomes:
    """The targets from `soh` at the age `start`, on records that are known up to the age `until`."""
    start, soh, until = start[:, None], soh[:, None], until[:, None]
    earlier, last = np.hsplit(traces.at(cells, until * np.array([1 - LAST_SHARE, 1])), 2)
    slope = np.maximum((earlier - last) / LAST_SHARE, SLOWEST_FADE) / until
    passed, ahead = traces.passage(cells, soh - LOSSES), start + HORIZONS * (start + 1)
    ends = np.where(passed <= until, passed, until + np.maximum(last - soh + LOSSES, 0) / slope)
    times = np.log(np.maximum((ends - start) / (start + 1), SOONEST))
    fades = scale_fade(soh - traces.at(cells, np.minimum(ahead, until)) + slope * np.maximum(ahead - until, 0))
    return Outcomes(np.hstack([times, fades]) - ANCHOR, np.hstack([passed, ahead]) <= until)


def read_quantiles(maths: ModuleType, outputs: Tensor) -> list[Tensor]:
    """P10, P50 and P90, from outputs of [..., 3, targets]. `maths` is numpy or tensorflow.math."""
    below, above = (maths.exp(maths.minimum(outputs[..., side, :], 8.0)) for side in (0, 2))
    median = outputs[..., 1, :] + ANCHOR
    return [median - ANCHOR_HALF_BAND * below, median, median + ANCHOR_HALF_BAND * above]
