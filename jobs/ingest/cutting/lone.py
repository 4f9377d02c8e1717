"""Judges a discharge that has no other to be compared with, by what lithium-ion cells have in common."""

import numpy as np

from fadecast.schemas.frames import Array, Frame

# The voltage of a full cell at rest or under a light load, for layered oxides. A module has a multiple of it.
FULL_V, MOST_V, FULL_MODULE_V = 4.1, 4.5, 4.2
# An iron phosphate cell rests above its plateau only when full, and gives its charge at these mean voltages. An
# oxide cell that rests as low is nearly empty, and gives its last charge much faster than a whole discharge takes.
FULL_LFP_V, LFP_MEAN_V, SHORTEST_LFP_H = (3.36, 3.7), (3.05, 3.3), 0.7
# A discharge that gives this share of the nominal capacity was a full one, whatever its voltages.
NEARLY_NOMINAL = 0.85
# A heavy pulse reaches the cut-off long before the cell is empty, but not before this share of the nominal capacity.
LEAST_OF_NOMINAL = 0.4
# The share of its first voltage to which an empty cell has fallen. A module is stopped earlier, by its weakest cell.
EMPTY, EMPTY_MODULE = 0.76, 0.82


def starts_full(cycles: Frame, nominal_ah: float | None) -> Array:
    """Whether each discharge began from a full cell."""
    capacity, first_v = cycles["discharge_capacity_ah"], _first_voltage(cycles)
    in_series = np.maximum(np.round(first_v / FULL_MODULE_V), 1)
    cell_v = first_v / in_series
    is_full_oxide = (cell_v >= FULL_V) & (cell_v <= MOST_V)
    mean_v, hours = cycles["discharge_energy_wh"] / capacity, capacity / cycles["discharge_current_a"]
    is_full_lfp = _within(first_v, FULL_LFP_V) & _within(mean_v, LFP_MEAN_V) & (hours >= SHORTEST_LFP_H)
    if nominal_ah:
        is_full_lfp = _within(first_v, FULL_LFP_V) & (capacity > 0.6 * nominal_ah)
    return np.asarray(is_full_oxide | is_full_lfp | (capacity > NEARLY_NOMINAL * (nominal_ah or np.inf)))


def reaches_empty(cycles: Frame, nominal_ah: float | None) -> Array:
    """Whether each discharge went on until the cell was empty."""
    first_v = _first_voltage(cycles)
    has_fallen = cycles["cutoff_v"] <= first_v * np.where(first_v > MOST_V, EMPTY_MODULE, EMPTY)
    return np.asarray(has_fallen & (cycles["discharge_capacity_ah"] >= LEAST_OF_NOMINAL * (nominal_ah or 0)))


def _first_voltage(cycles: Frame) -> Array:
    return np.asarray(np.fmax(cycles["start_v"], cycles.get("rest_v", np.nan)))


def _within(values: Array, limits: tuple[float, float]) -> Array:
    return np.asarray((values >= limits[0]) & (values <= limits[1]))
