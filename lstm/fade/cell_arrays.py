"""Many cells as arrays, from which the network's inputs are computed for all of them at once."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.fade.traces import Traces
from fadecast.schemas.arrays import Booleans, Floats, Integers, Reals

# The test conditions that the network reads, each with a usual value and spread. Rates are read as logarithms.
CONDITIONS = {
    "temperature_c": (28.0, 14.0),
    "charge_c_rate": (0.0, 0.9),
    "discharge_c_rate": (0.0, 0.9),
    "depth_of_discharge": (0.8, 0.3),
    "mean_soc": (0.5, 0.2),
    "storage_soc": (0.6, 0.35),
}
# A scaled condition is clipped to this many spreads from the usual value.
MAX_CONDITION_SPREADS = 4
# Keeps the logarithm of a rate of zero finite.
MIN_C_RATE = 0.01
# The code of a protocol or lot that is not declared.
NO_LABEL = -1
# Cells above this capacity are built for vehicles or the grid, and tend to last longer. Below it, size says nothing.
SMALL_FORMAT_AH = 10.0
# In powers of ten above `SMALL_FORMAT_AH`: about 300 Ah.
MAX_FORMAT_DECADES = 1.5
LFP_NAMES = re.compile(r"lm?fp|lifepo|phosphate", re.IGNORECASE)
# Labs stop a test at about 80 % SOH, or just short of it. So a test counts as finished once the cell loses this much,
FINISHED_LOSS = 0.18
# or is down to this SOH after a loss that shows that it did not merely start there.
FINISHED_SOH, MIN_FINISHED_LOSS = 0.82, 0.05


@dataclass(frozen=True)
class CellArrays:
    """The traces, labels and conditions of many real or simulated cells. Each array has a row for each cell."""

    traces: Traces
    protocol: Integers
    """A code for the protocol's name, or `NO_LABEL`."""
    lot: Integers
    """A code for the lot's name, or `NO_LABEL`."""
    conditions: Reals
    """[cells, CONDITIONS], in spreads from the usual value. NaN where unknown."""
    in_storage: Booleans
    """True for every cell that is counted in days, even one that is cycled."""
    nominal_capacity_ah: Reals
    """NaN where unknown."""
    is_lfp: Reals
    """1 for lithium iron phosphate, -1 for another chemistry, and 0 if none is declared."""


@dataclass(frozen=True)
class Origins:
    """The readings from which some forecasts start. No property or method reads a cell past its origin."""

    arrays: CellArrays
    cells: Integers
    """[origins]: the row of each origin's cell in `arrays`."""
    readings: Integers
    """[origins]: the index of each origin in `arrays.traces.elapsed`."""

    @property
    def elapsed(self) -> Reals:
        """The cycles from the cell's first reading to each origin."""
        return self.arrays.traces.elapsed[self.readings].astype(np.float64)

    @property
    def age(self) -> Reals:
        """The cycles from the cell's first reading to each origin, both included: `elapsed` + 1."""
        return self.elapsed + 1

    @property
    def soh(self) -> Reals:
        """The cleaned SOH at each origin."""
        return self.arrays.traces.soh[self.readings].astype(np.float64)

    def mean_soh(self, edges: Reals) -> Reals:
        """Return the mean SOH between each two neighbouring edges, as [origins, edges - 1].

        An edge is a share of the history, counted back from the origin: 1 is the first reading, and 0 the origin.
        """
        return self.arrays.traces.mean_soh(self.cells, (1 - edges) * self.elapsed[:, None])

    def fade_rate(self, span: float) -> Reals:
        """Return the SOH that each cell would lose, at its recent rate, in a time as long as its whole history.

        `span` is the share of the history that counts as recent: 0.25 for the last quarter.
        """
        older, newer = self.mean_soh(np.array([span, span / 2, 0])).T
        rate: Reals = (older - newer) / (span / 2)
        return rate


def label_codes(names: Sequence[str | None]) -> Integers:
    """Return an integer for each name, or `NO_LABEL` for None. A name gets the same code in every process."""
    return np.array([NO_LABEL if name is None else zlib.crc32(name.encode()) for name in names], np.int64)


def lfp_flag(chemistry: str | None) -> float:
    """Return 1 if the label names lithium iron phosphate, -1 if it names anything else, and 0 for no label."""
    if chemistry is None:
        return 0.0
    return 1.0 if LFP_NAMES.search(chemistry) else -1.0


def large_format(nominal_capacity_ah: Reals) -> Reals:
    """Return each cell's size as log10(capacity / 10 Ah), clipped to 0 to `MAX_FORMAT_DECADES`, or 0 if unknown."""
    decades = np.log10(nominal_capacity_ah / SMALL_FORMAT_AH)
    sizes: Reals = np.nan_to_num(np.clip(decades, 0, MAX_FORMAT_DECADES))
    return sizes


def scale_conditions(values: Reals) -> Reals:
    """Standardise test conditions [cells, CONDITIONS], which are given in the units of cells.csv.

    C-rates are first replaced by their logarithms. Each value then becomes (value - usual value) / spread, by the
    numbers in `CONDITIONS`, and is clipped. NaN stays NaN.
    """
    is_rate = np.array([name.endswith("_c_rate") for name in CONDITIONS])
    usual, spread = np.array(list(CONDITIONS.values())).T
    with_log_rates = np.where(is_rate, np.log(np.maximum(values, MIN_C_RATE)), values)
    scaled: Reals = (with_log_rates - usual) / spread
    return np.clip(scaled, -MAX_CONDITION_SPREADS, MAX_CONDITION_SPREADS)


def is_finished(peak_soh: Reals, last_soh: Reals | Floats) -> Booleans:
    """Return whether each cell has faded so far that its test may have been stopped for that reason.

    The end-of-life threshold is not used, so that changing it cannot move a forecast curve.
    """
    loss = peak_soh - last_soh
    finished: Booleans = (loss >= FINISHED_LOSS) | ((last_soh <= FINISHED_SOH) & (loss >= MIN_FINISHED_LOSS))
    return finished
