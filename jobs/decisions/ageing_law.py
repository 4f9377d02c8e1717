"""What physics expects of life before any cell is seen: ageing mechanisms whose rates add up.

The log of each mechanism's rate is a straight line in the stresses. Its weights are an intercept, and then a slope for
each of `CONDITIONS`: an activation energy in eV, exponents of the two rates and of depth, and two slopes in SOC.
"""

from dataclasses import dataclass

import numpy as np

from fadecast.jobs.decisions.conditions import Reals

# The prior of each weight, as means over standard deviations.
# Side reactions, such as the growth of the surface film, speed up with heat and a high state of charge.
SIDE_REACTIONS = np.array([[0.0, 0.35, 0.15, 0.15, 0.5, 1.5, 1.5], [0.5, 0.25, 0.75, 0.75, 1.8, 3.0, 2.0]])
# Lithium plating needs a fast charge, and is worse in the cold.
PLATING = np.array([[-1.5, -0.5, 1.5, 0.0, 1.3, 1.5, 0.0], [1.5, 0.15, 0.75, 0.4, 1.25, 1.5, 0.01]])
# Where cycled cells count their age in days, either rate also sets how many cycles a day holds.
CYCLES_PER_DAY = np.array([0.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.0])


@dataclass(frozen=True)
class AgeingLaw:
    """The prior of the weights, mechanism after mechanism."""

    mean: Reals
    deviation: Reals

    @classmethod
    def of(cls, is_cycled: bool, unit: str) -> "AgeingLaw":
        mechanisms = np.array([SIDE_REACTIONS, PLATING] if is_cycled else [SIDE_REACTIONS])
        means = mechanisms[:, 0] + (CYCLES_PER_DAY if unit == "days" else 0)
        return cls(means.ravel(), mechanisms[:, 1].ravel())

    def linearised(self, weights: Reals, stresses: Reals) -> tuple[Reals, Reals]:
        """Returns the law made linear about `weights`: log life is `offset + basis @ z`, for standard normal z."""
        inputs = np.column_stack([np.ones(len(stresses)), stresses])
        log_rates = inputs @ weights.reshape(-1, inputs.shape[1]).T
        log_total = np.logaddexp.reduce(log_rates, axis=1)
        shares = np.exp(log_rates - log_total[:, None])
        slopes = -(shares[:, :, None] * inputs[:, None, :]).reshape(len(inputs), len(weights))
        return -log_total + slopes @ (self.mean - weights), slopes * self.deviation
