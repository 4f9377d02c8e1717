"""Straight lines, which show in the backtest what a model adds."""

import numpy as np

from fadecast.lstm.fade.curves import Curves
from fadecast.lstm.fade.features import Origins

# Each runs through this share of the history.
BASELINES = {"recent_line": 0.25, "whole_life_line": 1.0}
# SOH per age. A line that is flat or rising would never end.
SLOWEST_FADE = 0.005


def line(origins: Origins, name: str = "recent_line") -> Curves:
    """From the present level down to nothing. It has no bands."""
    fade = np.maximum(origins.fade(BASELINES[name]), SLOWEST_FADE)
    ahead = np.outer(origins.level / fade * origins.age, [0, 1])
    return Curves(ahead, np.repeat(np.outer(origins.level, [1, 0])[:, None], 3, axis=1))
