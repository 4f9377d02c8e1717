"""What the networks learn to say. Neither target knows of a threshold, so one forecast serves them all.

The ladder is the time until the cell has lost each of some amounts of SOH. The drops are the SOH lost at set horizons,
and only they can show capacity rising.
"""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.history import Integers, Reals
from fadecast.lstm.fade.traces import Traces

QUANTILES = np.array([0.1, 0.5, 0.9])
# SOH below the present level.
RUNGS = np.array([0.25, 0.5, 1, 1.75, 2.75, 4, 6, 8.5, 11.5, 15, 19, 24, 30, 40, 55]) / 100
# In ages.
HORIZONS = 2.0 ** np.arange(-6, 2.1, 2 / 3)
# Drops are learnt linearly below this size and logarithmically above it, up to the largest.
SMALL_DROP, LARGEST_DROP = 0.01, 0.4
# In ages. A rung that noise has the cell pass at once counts as passed after this long.
SOONEST = 2.0**-8


class Future(NamedTuple):
    """What followed each of some origins, as far as the record shows."""

    ladder: Reals
    """[origins, rungs]: the log of the ages until each rung, or until the record ends if it was not reached."""
    reached: np.ndarray
    drops: Reals
    """[origins, horizons], scaled. NaN beyond the record."""


def scale_drop(soh: Reals) -> Reals:
    return np.arcsinh(np.minimum(soh, LARGEST_DROP) / SMALL_DROP)


def unscale_drop(scaled: Reals) -> Reals:
    return np.sinh(np.clip(scaled, -9, 9)) * SMALL_DROP


def ladder_after(traces: Traces, cells: Integers, start: Reals, level: Reals, until: Reals) -> tuple[Reals, np.ndarray]:
    """The ladder from `level` at the age `start`, and which rungs were reached by the age `until`."""
    passed = traces.passage(cells, level[:, None] - RUNGS)
    ages = (np.minimum(passed, until[:, None]) - start[:, None]) / (start[:, None] + 1)
    return np.log(np.maximum(ages, SOONEST)), passed <= until[:, None]


def future_after(traces: Traces, cells: Integers, start: Reals, level: Reals, until: Reals) -> Future:
    ahead = start[:, None] + HORIZONS * (start[:, None] + 1)
    drops = scale_drop(level[:, None] - traces.at(cells, ahead))
    return Future(*ladder_after(traces, cells, start, level, until), np.where(ahead <= until[:, None], drops, np.nan))
