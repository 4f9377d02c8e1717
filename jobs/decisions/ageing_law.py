"""The physical prior of the life model: ageing mechanisms whose rates add up.

The log of each mechanism's rate is linear in the stresses, which are the test conditions as `conditions.py` scales
them. Its weights are an intercept, and then a slope for each of `CONDITIONS`. For cycled cells a rate is the wear of
one equivalent full cycle, whatever unit lives are counted in.

The priors below were set with nine public fleets in view. docs/conditions.md gives their measured accuracy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fadecast.jobs.decisions.conditions import CHARGE_RATE, DEPTH, DISCHARGE_RATE, stresses_of
from fadecast.schemas.arrays import Reals

# Stands in for a depth of zero, whose log is unbounded.
MIN_DEPTH = 0.01


class NormalPrior(NamedTuple):
    """The normal prior of one weight, by its mean and standard deviation."""

    mean: float
    deviation: float


NO_EFFECT = NormalPrior(0.0, 0.0)


class Mechanism(NamedTuple):
    """The prior of one mechanism's weights, in the order of `CONDITIONS`."""

    log_rate: NormalPrior
    """In full 1C cycles at 25 °C, relative to the lab's overall rate."""
    activation_energy_ev: NormalPrior
    charge_rate_exponent: NormalPrior = NO_EFFECT
    discharge_rate_exponent: NormalPrior = NO_EFFECT
    depth_exponent: NormalPrior = NO_EFFECT
    mean_soc_slope: NormalPrior = NO_EFFECT
    storage_soc_slope: NormalPrior = NO_EFFECT


# At rest, the surface film grows faster with heat and at a high SOC. Some labs declare that SOC as `mean_soc`.
STORAGE_AGEING = Mechanism(
    log_rate=NormalPrior(0.0, 0.5),
    activation_energy_ev=NormalPrior(0.35, 0.25),
    mean_soc_slope=NormalPrior(1.5, 2.0),
    storage_soc_slope=NormalPrior(1.5, 2.0),
)
# The film grows with time in a cycled cell too. A cycle's duration goes as the C-rate to the power -1, and charge and
# discharge each take half of that exponent.
CALENDAR_AGEING = Mechanism(
    log_rate=NormalPrior(-1.5, 1.2),
    activation_energy_ev=NormalPrior(0.5, 0.2),
    charge_rate_exponent=NormalPrior(-0.5, 0.2),
    discharge_rate_exponent=NormalPrior(-0.5, 0.2),
    depth_exponent=NormalPrior(0.0, 0.3),
    mean_soc_slope=NormalPrior(1.5, 1.5),
    storage_soc_slope=NormalPrior(1.5, 2.0),
)
# Every Ah wears the electrodes and their film, mostly a little more in heat and in deeper cycles.
CYCLE_AGEING = Mechanism(
    log_rate=NormalPrior(0.0, 0.5),
    activation_energy_ev=NormalPrior(0.2, 0.2),
    charge_rate_exponent=NormalPrior(0.1, 0.45),
    discharge_rate_exponent=NormalPrior(0.1, 0.45),
    depth_exponent=NormalPrior(0.5, 1.2),
    mean_soc_slope=NormalPrior(1.5, 3.0),
)
# Particles swell and shrink the most near full and near empty, so they crack in deep cycles and hardly in others.
PARTICLE_CRACKING = Mechanism(
    log_rate=NormalPrior(-1.0, 1.5),
    activation_energy_ev=NormalPrior(0.0, 0.2),
    charge_rate_exponent=NormalPrior(0.3, 0.5),
    discharge_rate_exponent=NormalPrior(0.3, 0.5),
    depth_exponent=NormalPrior(6.0, 3.0),
    mean_soc_slope=NormalPrior(0.0, 2.0),
)
# Lithium plates in a fast charge, and sets in sharply with cold. At room temperature it may be absent or dominant.
PLATING = Mechanism(
    log_rate=NormalPrior(0.0, 3.0),
    activation_energy_ev=NormalPrior(-0.7, 0.3),
    charge_rate_exponent=NormalPrior(1.5, 0.75),
    discharge_rate_exponent=NormalPrior(0.0, 0.4),
    depth_exponent=NormalPrior(1.3, 1.25),
    mean_soc_slope=NormalPrior(1.5, 1.5),
)


@dataclass(frozen=True)
class SummedRateLaw:
    """Life as the inverse of the summed rates of some ageing mechanisms.

    Its parameters are the mechanisms' weights as standard scores, so that their prior is standard normal.
    """

    mechanisms: Sequence[Mechanism]

    @property
    def parameter_count(self) -> int:
        """The number of weights of all the mechanisms together."""
        return len(self.mechanisms) * len(Mechanism._fields)

    def log_lives(self, parameters: Reals, stresses: Reals) -> Reals:
        """Return the log life for each draw of the parameters under each row of test conditions, as [draws, rows].

        `parameters` is [draws, parameters], and `stresses` is [rows, standard conditions], as `stresses_of` gives it.
        """
        log_lives: Reals = -np.logaddexp.reduce(self._log_rates(parameters, stresses), axis=1)
        return log_lives

    def linearised(self, parameters: Reals, stresses: Reals) -> tuple[Reals, Reals]:
        """Return [draws, rows] of log lives as `log_lives` does, and [draws, parameters, rows] of their Jacobian."""
        log_rates = self._log_rates(parameters, stresses)
        log_total = np.logaddexp.reduce(log_rates, axis=1)
        shares = np.exp(log_rates - log_total[:, None])  # [draws, mechanisms, rows]
        _, deviations = self._prior_moments()
        by_parameter = deviations[:, :, None] * _with_intercept(stresses).T  # [mechanisms, weights, rows]
        derivatives = -shares[:, :, None] * by_parameter
        return -log_total, derivatives.reshape(len(parameters), self.parameter_count, len(stresses))

    def _log_rates(self, parameters: Reals, stresses: Reals) -> Reals:
        """Return [draws, mechanisms, rows] of the log of each mechanism's rate."""
        means, deviations = self._prior_moments()
        weights = means + deviations * parameters.reshape(-1, *means.shape)
        log_rates: Reals = weights @ _with_intercept(stresses).T
        return log_rates

    def _prior_moments(self) -> tuple[Reals, Reals]:
        """Return the prior means and the prior standard deviations, each as [mechanisms, weights]."""
        means, deviations = np.moveaxis(np.array(self.mechanisms), -1, 0)
        return means, deviations


def log_units_per_equivalent_cycle(rows: Sequence[Mapping[str, Any]], unit: str) -> Reals:
    """Return for each row of conditions the log of the age that one equivalent full cycle adds, up to a constant.

    The age is in `unit`. It takes more cycles if they are shallow, and more days if they are slow. In Ah, kWh or
    equivalent cycles it does not depend on the conditions.
    """
    if unit == "cycles":
        depths = np.array([row.get(DEPTH.name, 1.0) for row in rows], dtype=np.float64)
        return -np.log(np.maximum(depths, MIN_DEPTH))
    if unit == "days":
        log_hours = -stresses_of(rows, (CHARGE_RATE, DISCHARGE_RATE))
        log_total_hours: Reals = np.logaddexp.reduce(log_hours, axis=1)
        return log_total_hours
    return np.zeros(len(rows))


def _with_intercept(stresses: Reals) -> Reals:
    """Return the design matrix of the log rates: a column of ones, followed by the [rows, conditions] of `stresses`."""
    return np.column_stack([np.ones(len(stresses)), stresses])
