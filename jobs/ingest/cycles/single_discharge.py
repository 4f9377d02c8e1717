"""Decides whether a cell's only discharge is a full one, from the typical voltages of lithium-ion cells."""

import numpy as np

from fadecast.jobs.ingest.quantities import CAPACITY
from fadecast.schemas.arrays import Array, Frame

# The voltage of a full layered-oxide cell, at rest or under a light load. A module has a multiple of the usual one.
FULL_OXIDE_V = (4.1, 4.5)
USUAL_FULL_V = 4.2
# An iron phosphate cell rests above its plateau only when full, and gives its charge at these mean voltages. An
# oxide cell that rests as low is nearly empty, and gives its last charge much faster than a whole discharge takes.
FULL_LFP_V = (3.36, 3.7)
LFP_MEAN_V = (3.05, 3.3)
MIN_LFP_DISCHARGE_H = 0.7
# A nearly empty oxide cell gives less than this share of its nominal capacity.
MORE_THAN_A_REMAINDER = 0.6
# A discharge that gives this share began from a full cell, whatever its voltages.
NEARLY_NOMINAL = 0.85
# A heavy pulse reaches the cut-off long before the cell is empty, but not before this share of the nominal capacity.
MIN_SHARE_OF_NOMINAL = 0.4
# The share of its first voltage to which an empty cell has fallen. A module is stopped earlier, by its weakest cell.
EMPTY_CELL = 0.76
EMPTY_MODULE = 0.82


def starts_full(cycles: Frame, nominal_ah: float | None) -> Array:
    """Return for each discharge whether it began from a full cell."""
    capacity = cycles[CAPACITY]
    first_v = _first_voltage(cycles)
    cells_in_series = np.maximum(np.round(first_v / USUAL_FULL_V), 1)
    is_full_oxide = _is_within(first_v / cells_in_series, FULL_OXIDE_V)
    if nominal_ah:
        is_full_lfp = _is_within(first_v, FULL_LFP_V) & (capacity > MORE_THAN_A_REMAINDER * nominal_ah)
        return np.asarray(is_full_oxide | is_full_lfp | (capacity > NEARLY_NOMINAL * nominal_ah))
    mean_v = cycles["discharge_energy_wh"] / capacity
    hours = capacity / cycles["discharge_current_a"]
    is_full_lfp = _is_within(first_v, FULL_LFP_V) & _is_within(mean_v, LFP_MEAN_V) & (hours >= MIN_LFP_DISCHARGE_H)
    return np.asarray(is_full_oxide | is_full_lfp)


def reaches_empty(cycles: Frame, nominal_ah: float | None) -> Array:
    """Return for each discharge whether it went on until the cell was empty."""
    first_v = _first_voltage(cycles)
    is_module = first_v > FULL_OXIDE_V[1]
    has_fallen = cycles["cutoff_v"] <= first_v * np.where(is_module, EMPTY_MODULE, EMPTY_CELL)
    return np.asarray(has_fallen & (cycles[CAPACITY] >= MIN_SHARE_OF_NOMINAL * (nominal_ah or 0)))


def _first_voltage(cycles: Frame) -> Array:
    """Return the voltage at which each discharge began: the higher of that at rest, if known, and that under load."""
    return np.asarray(np.fmax(cycles["start_v"], cycles.get("rest_v", np.nan)))


def _is_within(values: Array, bounds: tuple[float, float]) -> Array:
    """Return a mask of the values that lie between the two bounds."""
    return np.asarray((values >= bounds[0]) & (values <= bounds[1]))
