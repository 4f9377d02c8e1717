"""The thermal model, which forecasts a cell's change of temperature as a weighted sum of terms.

The weights are `Circuit.thermal_table`, interpolated at the temperature of the origin. Heat enters through
low-pass filters with several time constants, so the fit can choose how fast the cell warms and cools.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fadecast.lstm.state.circuit import Circuit, knot_weights, locate_depth, voltage_terms
from fadecast.lstm.state.log import Log, low_pass
from fadecast.lstm.state.observer import count_charge
from fadecast.schemas.arrays import Floats, Integers, Reals

# The time constants in this file were chosen by trial.
JOULE_TIME_CONSTANTS_S = (60, 300, 1200)
# Entropic heat is proportional to the current. It is read from this many of the circuit's slowest RC pairs.
ENTROPIC_TERMS = 2
# Resistance and entropy change with depth of discharge, so both heats are also shared out between these depths.
HEAT_DEPTHS = (0, 0.2, 0.4, 0.6, 0.8, 1)
HEAT_BY_DEPTH_TIME_CONSTANTS_S = (60, 200)
# For the power that the circuit dissipates. Without the shortest, the cross-validated error on two drive-cycle sets
# was 6 to 7 % larger.
DISSIPATION_TIME_CONSTANTS_S = (20, 60, 300, 1200)
# Dissipated power is measured in units of this overpotential at 1C, which makes it about as large as the other terms.
DISSIPATION_UNIT_V = 0.2
# The time constant with which a cell at rest approaches its chamber's temperature.
COOLING_TIME_CONSTANT_S = 300
# For the recent mean temperatures, which stand in for a chamber whose temperature is not declared.
TEMPERATURE_TIME_CONSTANTS_S = (60, 300, 1200)

# How many terms each group of `thermal_terms` has. A new group goes at the end, where stored models do not read it.
_HEAT_BY_DEPTH_TERMS = 2 * len(HEAT_DEPTHS) * len(HEAT_BY_DEPTH_TIME_CONSTANTS_S)
_HEAT_CHANGE_TERMS = len(JOULE_TIME_CONSTANTS_S) + ENTROPIC_TERMS + _HEAT_BY_DEPTH_TERMS
_COOLING_TERMS = 2 + len(TEMPERATURE_TIME_CONSTANTS_S)
_STORED_HEAT_TERMS = len(JOULE_TIME_CONSTANTS_S)
_DISSIPATION_TERMS = 2 * len(DISSIPATION_TIME_CONSTANTS_S)
THERMAL_TERMS = _HEAT_CHANGE_TERMS + _COOLING_TERMS + _STORED_HEAT_TERMS + _DISSIPATION_TERMS
COOLING_COLUMNS = slice(_HEAT_CHANGE_TERMS, _HEAT_CHANGE_TERMS + _COOLING_TERMS)


class FilteredHistory(NamedTuple):
    """The low-pass filtered heat and temperature of a whole log, from which the terms of any origin are read."""

    circuit: Circuit
    """The circuit for which the heat was computed."""
    heat: Reals
    """[samples, heat terms]: Joule heat first, then entropic heat, then both by depth."""
    dissipation: dict[int, Reals]
    """For each temperature knot that the log comes near, [samples, time constants] of the circuit's lost power."""
    temperature_c: Reals
    """[samples, time constants]"""


# One log is forecast from many batches of origins. Its entry goes when the log does.
_HISTORY_BY_LOG: WeakKeyDictionary[Log, FilteredHistory] = WeakKeyDictionary()


def forecast_warming(circuit: Circuit, log: Log, origins: Integers, seconds_ahead: Reals) -> Reals:
    """Return the rise of temperature, in kelvins, from each origin until `seconds_ahead` of it.

    `origins` index the log. `seconds_ahead` and the result are [origins, times].
    """
    history = _HISTORY_BY_LOG.get(log)
    if history is None or history.circuit is not circuit:
        history = _HISTORY_BY_LOG[log] = filter_history(circuit, log)
    weights = knot_weights(circuit.temperatures_c, log.known_temperature_c[origins])  # [origins, knots]
    gains = weights @ circuit.thermal_table  # [origins, terms]
    stored_terms = gains.shape[1]  # A model of format 1 or 2 has no terms of dissipation.
    values = thermal_terms(log, history, origins, seconds_ahead)[..., :stored_terms]
    warming_k: Reals = np.einsum("otk,ok->ot", values, gains)
    return warming_k


def filter_history(circuit: Circuit, log: Log) -> FilteredHistory:
    """Return the log's heat and temperature, low-pass filtered with each of the thermal model's time constants."""
    c_rate = log.mean_current_a / circuit.capacity_ah
    joule = log.filtered(c_rate**2, JOULE_TIME_CONSTANTS_S)
    entropic = log.filtered_current_a[:, -ENTROPIC_TERMS:] / circuit.capacity_ah
    heat = np.column_stack([joule, entropic, *_heat_by_depth(log, circuit.capacity_ah)])
    first_c = log.known_temperature_c[0]
    temperature_c = first_c + log.filtered(log.known_temperature_c - first_c, TEMPERATURE_TIME_CONSTANTS_S)
    return FilteredHistory(circuit, heat, _dissipation_by_knot(circuit, log), temperature_c)


def thermal_terms(log: Log, history: FilteredHistory, origins: Integers, seconds_ahead: Reals) -> Reals:
    """Return the terms that the thermal table multiplies, [origins, times, THERMAL_TERMS].

    `seconds_ahead` is [times] or [origins, times]. The groups of terms are, in order: the change of each filtered
    heat since the origin; the cell's distance from its chamber's and its recent temperatures; the Joule heat that it
    holds at the origin; and the circuit's dissipation, as a change and at the origin. What is known at the origin
    takes effect gradually, so every term is zero there.
    """
    times_s = log.time_s[origins, None] + seconds_ahead  # [origins, times]
    positions = np.interp(times_s, log.time_s, np.arange(len(log)))
    elapsed_s = np.abs(np.broadcast_to(seconds_ahead, times_s.shape))
    onset = 1 - np.exp(-elapsed_s[..., None] / COOLING_TIME_CONSTANT_S)  # [origins, times, 1]

    heat_at_origin = history.heat[origins, None]  # [origins, 1, heat terms]
    heat_change = _interpolate_rows(history.heat, positions) - heat_at_origin
    stored_heat = heat_at_origin[..., :_STORED_HEAT_TERMS]

    origin_c = log.known_temperature_c[origins]
    has_chamber = np.full_like(origin_c, log.ambient_c is not None)  # Its weight is the sensor's offset.
    above_chamber_k = has_chamber * (origin_c - (log.ambient_c or 0))
    above_recent_k = origin_c[:, None] - history.temperature_c[origins]
    cooling = np.column_stack([has_chamber, above_chamber_k, above_recent_k])[:, None]  # [origins, 1, cooling terms]

    weights = knot_weights(history.circuit.temperatures_c, origin_c)  # [origins, knots]
    dissipation_at_origin = np.zeros((len(origins), 1, len(DISSIPATION_TIME_CONSTANTS_S)))
    dissipation_ahead = np.zeros((*times_s.shape, len(DISSIPATION_TIME_CONSTANTS_S)))
    for knot, dissipation in history.dissipation.items():
        weight = weights[:, knot, None, None]
        dissipation_at_origin += weight * dissipation[origins, None]
        dissipation_ahead += weight * _interpolate_rows(dissipation, positions)
    dissipation_change = dissipation_ahead - dissipation_at_origin

    groups = [heat_change, onset * cooling, onset * stored_heat, dissipation_change, onset * dissipation_at_origin]
    return np.concatenate(groups, axis=-1)


def _heat_by_depth(log: Log, capacity_ah: float) -> list[Reals]:
    """Return the filtered entropic and Joule heat, split by the depth of discharge at which it arose.

    Each sample's heat goes to the two `HEAT_DEPTHS` around it, with the weights of a linear interpolation. The result
    has one array, [samples, 2 x depths], for each time constant.
    """
    depth = log.charge_removed_ah / capacity_ah
    c_rate = log.mean_current_a / capacity_ah
    shares = np.array([np.interp(depth, HEAT_DEPTHS, knot) for knot in np.eye(len(HEAT_DEPTHS))])  # [depths, samples]
    heats = np.concatenate([shares * c_rate, shares * c_rate**2])
    return [low_pass(heats, log.interval_s / seconds).T for seconds in HEAT_BY_DEPTH_TIME_CONSTANTS_S]


def _dissipation_by_knot(circuit: Circuit, log: Log) -> dict[int, Reals]:
    """Return the filtered power that the circuit loses as heat, [samples, time constants], at each temperature knot.

    The power is the current times the overpotential. Unlike the square of the current, it follows the circuit's
    resistance, which rises in the cold and near empty, and falls at high currents. Only the knots next to the log's
    temperatures are computed.
    """
    samples = np.arange(len(log))
    before, share = locate_depth(count_charge(circuit, log, samples).depth)
    terms = voltage_terms(log, samples, circuit.capacity_ah)  # [samples, VOLTAGE_TERMS]
    c_rate = log.mean_current_a / circuit.capacity_ah
    is_used = knot_weights(circuit.temperatures_c, log.known_temperature_c).any(axis=0)
    dissipation = {}
    for knot in np.flatnonzero(is_used).tolist():
        coefficients = _interpolate_rows(circuit.table[knot].T, before + share)  # [samples, VOLTAGE_TERMS]
        open_circuit_v = coefficients[:, 0]
        # A cycler keeps the voltage within its limits, whatever the circuit would give beyond them.
        voltage_v = np.clip((coefficients * terms).sum(axis=1), *circuit.seen_voltage_v)
        power = c_rate * (voltage_v - open_circuit_v) / DISSIPATION_UNIT_V
        dissipation[knot] = log.filtered(power, DISSIPATION_TIME_CONSTANTS_S)
    return dissipation


def _interpolate_rows(rows: Reals | Floats, positions: Reals) -> Reals:
    """Return `rows` [rows, columns] interpolated linearly at fractional row numbers, as [*positions.shape, columns]."""
    before = positions.astype(np.int64)
    after = np.minimum(before + 1, len(rows) - 1)
    share = (positions - before)[..., None]
    lower = rows[before]
    interpolated: Reals = lower + share * (rows[after] - lower)
    return interpolated
