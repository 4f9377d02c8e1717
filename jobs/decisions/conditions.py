"""The conditions of a test, each on the scale on which it acts on the log of life."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

BOLTZMANN_EV_PER_K = 8.617333e-5
ZERO_CELSIUS_K, ROOM_K = 273.15, 298.15
# A shallow cycle still takes time, so its wear does not fall to nothing with its depth.
DEPTH_OFFSET = 0.2
# Stands in for a rate of zero, whose log is unbounded.
SLOWEST_C_RATE = 0.001


@dataclass(frozen=True)
class Condition:
    name: str
    """Its column of `cells`."""
    words: str
    unit: str
    stress: Callable[[Any], Any]
    """From values to stresses. Stress is 0 for full 1C cycles at 25 °C."""
    resolution: float
    """Stresses closer than this count as the same."""
    usual_spread: float
    """The least standard deviation of stress in a lab that sets out to vary this condition."""

    @property
    def title(self) -> str:
        return self.words[0].upper() + self.words[1:] + (f" ({self.unit.strip()})" if self.unit else "")

    def describe(self, value: float) -> str:
        return f"{value:z.3g}{self.unit}"


def _arrhenius(celsius: Reals) -> Reals:
    """In 1 / eV, so that the slope of a log rate against it is an activation energy."""
    return (1 / ROOM_K - 1 / (celsius + ZERO_CELSIUS_K)) / BOLTZMANN_EV_PER_K


def _log_rate(c_rate: Reals) -> Reals:
    return np.log(np.maximum(c_rate, SLOWEST_C_RATE))


def _log_depth(depth: Reals) -> Reals:
    return np.log((depth + DEPTH_OFFSET) / (1 + DEPTH_OFFSET))


def _above_half(soc: Reals) -> Reals:
    return soc - 0.5


TEMPERATURE = Condition("temperature_c", "temperature", " °C", _arrhenius, 0.25, 2.0)
CONDITIONS = (
    TEMPERATURE,
    Condition("charge_c_rate", "charge rate", "C", _log_rate, 0.1, 0.3),
    Condition("discharge_c_rate", "discharge rate", "C", _log_rate, 0.1, 0.3),
    Condition("depth_of_discharge", "depth of discharge", "", _log_depth, 0.05, 0.18),
    Condition("mean_soc", "mean SOC", "", _above_half, 0.04, 0.09),
    Condition("storage_soc", "storage SOC", "", _above_half, 0.04, 0.09),
)


def values_of(rows: Sequence[Mapping[str, Any]]) -> Reals:
    """Returns [rows, conditions], with NaN where a row does not give a condition."""
    values = [[row.get(condition.name) for condition in CONDITIONS] for row in rows]
    return np.array(values, dtype=np.float64).reshape(len(rows), len(CONDITIONS))


def stresses_of(values: Reals) -> Reals:
    """Returns the stresses of [rows, conditions]. A condition that is not known has none."""
    stresses = np.column_stack([condition.stress(values[:, place]) for place, condition in enumerate(CONDITIONS)])
    return np.where(np.isnan(stresses), 0, stresses)


def levels_of(row: Mapping[str, Any]) -> dict[str, int | None]:
    """Returns each condition in whole steps of its resolution, so that replicates agree despite small differences."""
    return {
        each.name: None if (value := row.get(each.name)) is None else round(each.stress(value) / each.resolution)
        for each in CONDITIONS
    }


def listed(words: Sequence[str]) -> str:
    """Such as "temperature, chemistry and lot"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
