"""Cells as arrays, which is how the network's inputs are worked out: for many cells at once."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.fade.traces import Traces
from fadecast.schemas.arrays import Integers, Reals

# The test conditions that the network reads, each with a usual value and spread. Rates are read as logarithms.
CONDITIONS = {
    "temperature_c": (28.0, 14.0),
    "charge_c_rate": (0.0, 0.9),
    "discharge_c_rate": (0.0, 0.9),
    "depth_of_discharge": (0.8, 0.3),
    "mean_soc": (0.5, 0.2),
    "storage_soc": (0.6, 0.35),
}
UNNAMED = -1
# Cells above this capacity are built for vehicles or the grid, and tend to last longer. Below it, size says nothing.
SMALL_FORMAT_AH = 10.0
LARGEST_FORMAT = 1.5
LFP_NAMES = re.compile(r"lm?fp|lifepo|phosphate", re.IGNORECASE)


@dataclass(frozen=True)
class Lab:
    """Real or simulated cells. Each array has a row for each."""

    traces: Traces
    protocol: Integers
    """A number that stands for the name, or `UNNAMED`. So is `lot`."""
    lot: Integers
    conditions: Reals
    """[cells, CONDITIONS], in spreads from the usual value. NaN where unknown."""
    in_storage: np.ndarray
    nominal_capacity_ah: Reals
    """NaN where unknown."""
    is_lfp: Reals
    """1 for lithium iron phosphate, -1 for another chemistry, and 0 if none is declared."""


@dataclass(frozen=True)
class Origins:
    """Readings from which forecasts start. Nothing later than an origin enters what is read of its cell."""

    lab: Lab
    cells: Integers
    readings: Integers
    """Places in `lab.traces.elapsed`."""

    @property
    def elapsed(self) -> Reals:
        return self.lab.traces.elapsed[self.readings].astype(np.float64)

    @property
    def age(self) -> Reals:
        """Cycles from the first reading to the origin, both included."""
        return self.elapsed + 1

    @property
    def soh(self) -> Reals:
        return self.lab.traces.soh[self.readings].astype(np.float64)

    def means(self, edges: Reals) -> Reals:
        """[origins, edges - 1]: mean SOH between edges that are given as shares of the history before the origin."""
        return self.lab.traces.means(self.cells, (1 - edges) * self.elapsed[:, None])

    def fade(self, span: float) -> Reals:
        """SOH lost in a multiple of the age, at the pace of the last `span` of the history."""
        older, newer = self.means(np.array([span, span / 2, 0])).T
        fade: Reals = (older - newer) / (span / 2)
        return fade


def numbered(names: Sequence[str | None]) -> Integers:
    """The same name gives the same number in any process."""
    return np.array([UNNAMED if name is None else zlib.crc32(name.encode()) for name in names], np.int64)


def lfp_flag(chemistry: str | None) -> float:
    """Returns 1 if the label names lithium iron phosphate, -1 if it names anything else, and 0 for no label."""
    if chemistry is None:
        return 0.0
    return 1.0 if LFP_NAMES.search(chemistry) else -1.0


def large_format(nominal_capacity_ah: Reals) -> Reals:
    """Returns how large each cell is: 0 up to 10 Ah or if unknown, 1 at 100 Ah, and at most `LARGEST_FORMAT`."""
    decades = np.log10(nominal_capacity_ah / SMALL_FORMAT_AH)
    sizes: Reals = np.nan_to_num(np.clip(decades, 0, LARGEST_FORMAT))
    return sizes


def scale_conditions(values: Reals) -> Reals:
    """From [cells, CONDITIONS] in the units of cells.csv."""
    is_rate = np.array([name.endswith("_c_rate") for name in CONDITIONS])
    usual, spread = np.array(list(CONDITIONS.values())).T
    scaled: Reals = (np.where(is_rate, np.log(np.maximum(values, 0.01)), values) - usual) / spread
    return np.clip(scaled, -4, 4)


def is_finished(peak_soh: Reals, last_soh: Reals) -> np.ndarray:
    """Whether a test may have stopped because of the fade. No threshold enters, so that none can move a curve."""
    loss = peak_soh - last_soh
    finished: np.ndarray = (loss >= 0.18) | ((last_soh <= 0.82) & (loss >= 0.05))
    return finished
