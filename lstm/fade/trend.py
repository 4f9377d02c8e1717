"""A running cell's own trend, carried on: the only guide to its end in a fleet where no cell has got that far."""

from dataclasses import dataclass

import numpy as np

from lstm.fade.features import Present
from lstm.fade.history import Reals

# Fade per age that is assumed on top of the trend, so that a flat cell is not immortal.
LEAST_FADE = 0.004
# Limits on the growth of the rate of fade, in e-folds per age.
LEAST_GROWTH, MOST_GROWTH = 0.1, 4.0


@dataclass(frozen=True)
class Trend:
    """Fade whose rate grows exponentially, as it does into a knee."""

    age: float
    fade: float
    growth: float

    @classmethod
    def of(cls, last: Present) -> "Trend":
        recent, earlier, average = (
            max(float(fade[0]), 0) + LEAST_FADE for fade in (last.recent_fade, last.earlier_fade, last.average_fade)
        )
        growth = float(np.clip(4 * np.log(recent / earlier), LEAST_GROWTH, MOST_GROWTH))
        # A recovery after a pause can flatten the recent trend for a while.
        return cls(float(last.age[0]), max(recent, 0.75 * recent + 0.25 * average), growth)

    def cycles_to_lose(self, soh: Reals) -> Reals:
        return self.age * np.log1p(self.growth * soh / self.fade) / self.growth

    def loss_after(self, cycles: Reals) -> Reals:
        return self.fade * np.expm1(self.growth * cycles / self.age) / self.growth
