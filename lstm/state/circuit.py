"""An equivalent circuit and a thermal model for one kind of cell, as tables over depth of discharge and temperature."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.log import HEAT_DEPTHS, HEAT_SECONDS, RC_SECONDS, THERMAL_SECONDS, Log, Places
from fadecast.schemas.arrays import Floats, Reals

# Depth is the charge taken out since full, as a share of the cell's capacity.
FIRST_DEPTH, DEPTH_PITCH, DEPTHS = -0.04, 0.01, 125
# The open-circuit voltage, three terms of the present current, and the RC pairs.
TERMS = 4 + len(RC_SECONDS)
HEAT_TERMS, COOLING_TERMS = (
    len(THERMAL_SECONDS) + 2 + 2 * len(HEAT_DEPTHS) * len(HEAT_SECONDS),
    len(THERMAL_SECONDS) + 2,
)
THERMAL_TERMS = HEAT_TERMS + COOLING_TERMS + len(THERMAL_SECONDS)
# Charge transfer follows Butler and Volmer: its voltage grows ever more slowly above about this C-rate.
EXCHANGE_C_RATE = 0.5
# How soon a cell at rest takes its chamber's temperature.
COOLING_SECONDS = 300
# Cells of one chemistry are of one kind if their capacities are within this ratio.
SAME_SIZE = 1.15
LEAST_CAPACITY_SPREAD = 0.01
# The knee is where the voltage falls this steeply against depth.
KNEE_SLOPE_V = 3


class Range(NamedTuple):
    low: float
    high: float


class Kind(NamedTuple):
    """Cells that share a circuit. What `cells.csv` does not declare is None."""

    chemistry: str | None
    nominal_capacity_ah: float | None

    def is_like(self, other: "Kind") -> bool:
        small, large = sorted(kind.nominal_capacity_ah or 0 for kind in (self, other))
        return self.chemistry == other.chemistry and large <= SAME_SIZE * small


@dataclass(frozen=True)
class Circuit:
    kind: Kind
    capacity_ah: float
    """The unit of depth and of C-rate."""
    temperatures_c: tuple[float, ...]
    """Where the tables have their knots."""
    table: Floats
    """[temperatures, TERMS, DEPTHS], in volts."""
    thermal_table: Floats
    """[temperatures, THERMAL_TERMS], in kelvins."""
    seen_voltage_v: Range
    seen_current_a: Range
    seen_temperature_c: Range
    cutoff_v: float
    """Where the logged discharges end."""
    empty_depth: float
    """How deep the deepest of them went."""
    capacity_spread: float = LEAST_CAPACITY_SPREAD
    """By what share a cell's capacity typically differs from what counting charge would expect."""
    knee_trust: float = 1.0
    """The share of the network's correction that applies near empty. Each discharge shows that only once."""

    def resized(self, capacity_ah: float) -> "Circuit":
        """For a cell of the same make in another size."""
        low, high = (current * capacity_ah / self.capacity_ah for current in self.seen_current_a)
        return replace(self, capacity_ah=capacity_ah, seen_current_a=Range(low, high))

    def curves(self, log: Log, samples: Places, temperature_c: Reals) -> "Curves":
        """What the voltage at these samples would be at every depth."""
        weights = knot_weights(self.temperatures_c, temperature_c)
        loaded = weights[:, :, None] * terms(log, samples, self.capacity_ah)[:, None, 1:]
        overpotential = loaded.reshape(len(samples), -1) @ self.table[:, 1:].reshape(-1, DEPTHS)
        return Curves(weights @ self.table[:, 0], overpotential)

    def warming(self, log: Log, origins: Places, seconds_ahead: Reals) -> Reals:
        """[origins, times]: the change of temperature since each origin."""
        gains = knot_weights(self.temperatures_c, log.known_temperature_c[origins]) @ self.thermal_table
        change: Reals = (thermal_terms(log, origins, seconds_ahead, self.capacity_ah) * gains[:, None]).sum(axis=-1)
        return change


class Curves(NamedTuple):
    """[samples, DEPTHS]. The cell's voltage is their sum."""

    open_circuit_v: Floats
    overpotential_v: Floats

    def at(self, rows: Places, depth: Reals, resistance: Reals | float) -> tuple[Reals, Reals, Reals]:
        """The voltage, its overpotential and its slope against depth, with resistances `resistance` times as high."""
        knot, share = depth_knots(depth)
        places = rows * DEPTHS + knot
        rest, rest_next, over, over_next = (curve.take(places + step) for curve in self for step in (0, 1))
        overpotential: Reals = share * (over_next - over) + over
        rise = rest_next - rest + resistance * (over_next - over)
        return rest + resistance * over + share * rise, overpotential, rise / DEPTH_PITCH


def depth_knots(depth: Reals) -> tuple[Places, Reals]:
    """The knot before each depth, and how far it lies towards the next."""
    place = np.clip((depth - FIRST_DEPTH) / DEPTH_PITCH, 0, DEPTHS - 1.001)
    knot = place.astype(np.intp)
    return knot, place - knot


def knot_weights(knots: tuple[float, ...], values: Reals) -> Floats:
    """[values, knots]: the weights of linear interpolation, which holds level past the ends."""
    numbers = np.arange(len(knots), dtype=np.float32)
    places = np.interp(values, knots, numbers).astype(np.float32)
    weights: Floats = np.maximum(1 - np.abs(places[:, None] - numbers), 0)
    return weights


def terms(log: Log, samples: Places, capacity_ah: float) -> Floats:
    """[..., TERMS]: what the circuit's table multiplies."""
    rate = log.current_a[samples] / capacity_ah
    fastest, *slower = np.moveaxis(log.filtered_current_a[samples] / capacity_ah, -1, 0)
    transfer = [EXCHANGE_C_RATE * np.arcsinh(values / EXCHANGE_C_RATE) for values in (rate, fastest)]
    return np.stack([np.ones_like(rate), rate, np.maximum(rate, 0), *transfer, *slower], axis=-1, dtype=np.float32)


def thermal_terms(log: Log, origins: Places, seconds_ahead: Reals, capacity_ah: float) -> Reals:
    """[origins, times, THERMAL_TERMS]: what the thermal table multiplies.

    `HEAT_TERMS` are changes in Joule and entropic heat. The rest fade in with time: `COOLING_TERMS` for how far the
    cell is from its chamber and from its recent temperatures, and then the heat that it holds at the origin.
    """
    joule = log.filtered_square_a2.T / capacity_ah**2
    heats = [*joule, *(log.filtered_current_a.T[-2:] / capacity_ah), *log.heat_by_depth(capacity_ah)]
    times = log.time_s[origins, None] + seconds_ahead
    changes = [np.interp(times, log.time_s, heat) - heat[origins, None] for heat in heats]
    settled = 1 - np.exp(-np.abs(seconds_ahead) / COOLING_SECONDS)
    now_c = log.known_temperature_c[origins]
    chamber = [np.full_like(now_c, log.ambient_c is not None), now_c - (log.ambient_c or 0)]
    recent = [*(now_c - log.filtered_temperature_c[origins].T), *(heat[origins] for heat in joule)]
    fading = [settled * level[:, None] for level in (chamber[0], chamber[0] * chamber[1], *recent)]
    return np.stack([*changes, *fading], axis=-1)
