"""Simple forecasts that a network has to beat, and that stand in for it when it does not."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from lstm.fade.features import Present
from lstm.fade.history import Reals
from lstm.fade.outlook import FIRST_SCALE, Outlook
from lstm.fade.targets import RUNGS

Baseline = Literal["recent_line", "whole_life_line"]
# Per age. A line that is flat or rising would never end.
SLOWEST_FADE = 1e-4


def line(present: Present, fade: Reals) -> Outlook:
    log_ages = np.log(RUNGS * (present.headroom / np.maximum(fade, SLOWEST_FADE))[:, None])
    return Outlook(log_ages, np.full(log_ages.shape, FIRST_SCALE), None)


BASELINES: dict[Baseline, Callable[[Present], Outlook]] = {
    "recent_line": lambda present: line(present, present.recent_fade),
    "whole_life_line": lambda present: line(present, present.average_fade),
}
