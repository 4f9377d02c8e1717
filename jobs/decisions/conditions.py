"""The conditions of a test, and the scale on which each acts on the log of life."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fadecast.jobs.decisions.bands import round_significant
from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import ZERO_CELSIUS_K

BOLTZMANN_EV_PER_K = 8.617333e-5
ROOM_TEMPERATURE_K = 298.15
# Added to the depth before its log is taken, because the wear of each Ah levels off as cycles get shallow.
DEPTH_OFFSET = 0.2
# Stands in for a rate of zero, whose log is unbounded.
MIN_C_RATE = 0.001


@dataclass(frozen=True)
class Condition:
    """A number in `cells.csv` that may affect life. Its *stress* is that number on the scale that the models use."""

    name: str
    """Its column."""
    words: str
    """What a sentence calls it."""
    unit: str
    """Written straight after a value, so it holds any space that is needed."""
    stress: Callable[[Any], Any]
    """Turns values into stresses. The standard conditions have a stress of 0 in full 1C cycles at 25 °C."""
    resolution: float
    """The step in stress between two levels. Replicates share a level, and values half a step apart `differ`."""
    min_spread: float
    """The standard deviation of stress in a test that only just varies this condition. It is a floor for the scale
    of the Gaussian process, and half of it is the least span that gives an activation energy."""

    @property
    def title(self) -> str:
        """The label of an axis, such as "Temperature (°C)"."""
        if self.words == self.name:
            return self.name
        capitalised = self.words[0].upper() + self.words[1:]
        return f"{capitalised} ({self.unit.strip()})" if self.unit else capitalised

    def describe(self, value: float) -> str:
        """Return a value with its unit, such as "25 °C"."""
        return f"{round_significant(value, 3):zg}{self.unit}"

    def level(self, value: float | None) -> int | None:
        """Return the bin of a value on the stress scale, so that replicates agree despite small differences."""
        return None if value is None else round(self.stress(value) / self.resolution)

    def differ(self, first: float, second: float) -> bool:
        """Return whether two values count as different, by lying over half of `resolution` apart once transformed."""
        return bool(abs(self.stress(first) - self.stress(second)) > self.resolution / 2)


def _arrhenius_stress(celsius: Reals) -> Reals:
    """Return the stress of a temperature in 1 / eV, so that a log rate's slope on it is an activation energy."""
    return (1 / ROOM_TEMPERATURE_K - 1 / (celsius + ZERO_CELSIUS_K)) / BOLTZMANN_EV_PER_K


def _log_rate(c_rate: Reals) -> Reals:
    """Return the stress of a C-rate: its log, which is 0 at 1C."""
    return np.log(np.maximum(c_rate, MIN_C_RATE))


def _log_depth(depth: Reals) -> Reals:
    """Return the stress of a depth of discharge: an offset log, which is 0 at full depth."""
    return np.log((depth + DEPTH_OFFSET) / (1 + DEPTH_OFFSET))


def _centred_soc(soc: Reals) -> Reals:
    """Return the stress of a state of charge: its excess over a half."""
    return soc - 0.5


# The resolutions are about 2 °C, a tenth of a rate, and 0.05 of depth or SOC: cells closer than that are replicates.
TEMPERATURE = Condition("temperature_c", "temperature", " °C", _arrhenius_stress, resolution=0.25, min_spread=2.0)
CHARGE_RATE = Condition("charge_c_rate", "charge rate", "C", _log_rate, resolution=0.1, min_spread=0.3)
DISCHARGE_RATE = Condition("discharge_c_rate", "discharge rate", "C", _log_rate, resolution=0.1, min_spread=0.3)
DEPTH = Condition("depth_of_discharge", "depth of discharge", "", _log_depth, resolution=0.05, min_spread=0.18)
MEAN_SOC = Condition("mean_soc", "mean SOC", "", _centred_soc, resolution=0.04, min_spread=0.09)
STORAGE_SOC = Condition("storage_soc", "storage SOC", "", _centred_soc, resolution=0.04, min_spread=0.09)
CONDITIONS = (TEMPERATURE, CHARGE_RATE, DISCHARGE_RATE, DEPTH, MEAN_SOC, STORAGE_SOC)


def stresses_of(rows: Sequence[Mapping[str, Any]], conditions: Sequence[Condition] = CONDITIONS) -> Reals:
    """Return the test conditions as the regressors of the life model, in an array of [rows, conditions].

    Each value is transformed to its *stress*, such as the log of a C-rate or the Arrhenius term of a temperature. A
    condition that a row does not give has a stress of 0.
    """
    stresses = np.empty((len(rows), len(conditions)))
    for index, condition in enumerate(conditions):
        values = np.array([row.get(condition.name) for row in rows], dtype=np.float64)
        stresses[:, index] = np.where(np.isnan(values), 0, condition.stress(values))
    return stresses


def nearest_mean_soc(mean_soc: float, depth: float) -> float:
    """Return the mean SOC nearest to the given one around which a cycle of this depth stays between empty and full."""
    half_depth = min(depth, 1) / 2
    return min(max(mean_soc, half_depth), 1 - half_depth)
