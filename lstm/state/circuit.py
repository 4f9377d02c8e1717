"""The equivalent circuit of one kind of cell, as tables over depth of discharge and temperature.

Depth is the charge taken out since full, as a share of the cell's capacity. A knot is a depth or a temperature at which
the tables hold values. Between knots they are interpolated linearly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.log import RC_TIME_CONSTANTS_S, Log
from fadecast.schemas.arrays import Floats, Integers, Reals

# The knots of depth run from a little over full to 1.2. The knee near empty needs them this close together.
FIRST_DEPTH = -0.04
DEPTH_STEP = 0.01
DEPTH_KNOTS = 125
# The open-circuit voltage, three terms of the present current, and the RC pairs.
VOLTAGE_TERMS = 4 + len(RC_TIME_CONSTANTS_S)
# Charge transfer follows Butler and Volmer: its voltage grows ever more slowly above about this C-rate.
EXCHANGE_C_RATE = 0.5
# Cells of one chemistry are of one kind if their capacities are within this ratio.
SAME_SIZE_RATIO = 1.15
# The least value of `Circuit.capacity_spread`.
MIN_CAPACITY_SPREAD = 0.01
# The knee at the end of a discharge is where the voltage falls this steeply, in volts per unit of depth.
KNEE_SLOPE_V = 3


class Range(NamedTuple):
    """The lowest and the highest value of a quantity."""

    low: float
    high: float


class Kind(NamedTuple):
    """A kind of cell, whose members share one circuit. What `cells.csv` does not declare is None."""

    chemistry: str | None
    nominal_capacity_ah: float | None

    def is_like(self, other: "Kind") -> bool:
        """Return whether the two kinds have the same chemistry and about the same nominal capacity."""
        smaller_ah, larger_ah = sorted(kind.nominal_capacity_ah or 0 for kind in (self, other))
        return self.chemistry == other.chemistry and larger_ah <= SAME_SIZE_RATIO * smaller_ah


@dataclass(frozen=True)
class Circuit:
    """The fitted circuit and thermal model of one kind of cell. The field names are keys of a stored model."""

    kind: Kind
    capacity_ah: float
    """The unit of depth and of C-rate."""
    temperatures_c: tuple[float, ...]
    """The knots of temperature."""
    table: Floats
    """[temperature knots, VOLTAGE_TERMS, DEPTH_KNOTS]: the weights of `voltage_terms`, in volts."""
    thermal_table: Floats
    """[temperature knots, thermal terms]: the weights of `thermal.thermal_terms`, in kelvins."""
    seen_voltage_v: Range
    """The range of the training logs, as are the next two."""
    seen_current_a: Range
    seen_temperature_c: Range
    cutoff_v: float
    """The voltage at which the logged discharges end."""
    empty_depth: float
    """The depth that the deepest of them reached."""
    capacity_spread: float = MIN_CAPACITY_SPREAD
    """The share by which a cell's capacity typically differs from what counting charge would expect."""
    knee_trust: float = 1.0
    """The share of the network's correction that applies near empty. It is below 1 if few discharges were logged."""

    def resized(self, capacity_ah: float) -> "Circuit":
        """Return this circuit scaled to a cell of the same make with another capacity."""
        low_a, high_a = (current_a * capacity_ah / self.capacity_ah for current_a in self.seen_current_a)
        return replace(self, capacity_ah=capacity_ah, seen_current_a=Range(low_a, high_a))

    def voltage_curves(self, log: Log, samples: Integers, temperature_c: Reals) -> "DepthCurves":
        """Return the voltage that each of the log's `samples` would have at every knot of depth.

        `samples` are indices into the log, and `temperature_c` is the cell's temperature at each.
        """
        weights = knot_weights(self.temperatures_c, temperature_c)  # [samples, knots]
        load_terms = voltage_terms(log, samples, self.capacity_ah)[:, 1:]  # [samples, VOLTAGE_TERMS - 1]
        weighted_terms = (weights[:, :, None] * load_terms[:, None]).reshape(len(samples), -1)
        overpotential_v = weighted_terms @ self.table[:, 1:].reshape(-1, DEPTH_KNOTS)
        return DepthCurves(weights @ self.table[:, 0], overpotential_v)


class OperatingPoint(NamedTuple):
    """What the circuit gives at some depths. The three arrays have one shape."""

    voltage_v: Reals
    overpotential_v: Reals
    """At the kind's own resistance, before it is scaled for the cell."""
    slope_v: Reals
    """The derivative of the voltage with respect to depth."""


class DepthCurves(NamedTuple):
    """The two parts of some samples' voltage, as functions of depth. Both are [samples, DEPTH_KNOTS]."""

    open_circuit_v: Floats
    overpotential_v: Floats

    def at(self, rows: Integers, depth: Reals, resistance: Reals | float) -> OperatingPoint:
        """Interpolate the curves in `rows` at `depth`, for a cell with `resistance` times its kind's resistance.

        The three arguments broadcast against each other.
        """
        knot, share = locate_depth(depth)
        before = rows * DEPTH_KNOTS + knot  # An index into the flattened curves, which is the fastest to gather by.
        after = before + 1
        open_circuit_v = self.open_circuit_v.take(before)
        open_circuit_rise_v = self.open_circuit_v.take(after) - open_circuit_v
        overpotential_v = self.overpotential_v.take(before)
        overpotential_rise_v = self.overpotential_v.take(after) - overpotential_v
        rise_v = open_circuit_rise_v + resistance * overpotential_rise_v
        return OperatingPoint(
            voltage_v=open_circuit_v + resistance * overpotential_v + share * rise_v,
            overpotential_v=share * overpotential_rise_v + overpotential_v,
            slope_v=rise_v / DEPTH_STEP,
        )


def locate_depth(depth: Reals) -> tuple[Integers, Reals]:
    """Return the index of the knot before each depth, and the share of the way from it to the next knot."""
    just_before_last = DEPTH_KNOTS - 1.001  # So that there always is a next knot.
    position = np.clip((depth - FIRST_DEPTH) / DEPTH_STEP, 0, just_before_last)
    knot = position.astype(np.int64)
    return knot, position - knot


def knot_weights(knots: tuple[float, ...], values: Reals) -> Floats:
    """Return the weights, [values, knots], that interpolate linearly between knots and stay level past the ends."""
    knot_numbers = np.arange(len(knots), dtype=np.float32)
    positions = np.interp(values, knots, knot_numbers).astype(np.float32)
    weights: Floats = np.maximum(1 - np.abs(positions[:, None] - knot_numbers), 0)
    return weights


def voltage_terms(log: Log, samples: Integers, capacity_ah: float) -> Floats:
    """Return the terms that `Circuit.table` multiplies, [*samples.shape, VOLTAGE_TERMS], with currents as C-rates.

    In order, they are:

    - the constant 1, whose weight is the open-circuit voltage;
    - the current, for the ohmic resistance;
    - the current if it charges and else 0, so that the resistance may differ on charge;
    - the Butler-Volmer (arcsinh) function of the current, and then that of the fastest RC pair's current;
    - the current of each slower RC pair.
    """
    c_rate = log.current_a[samples] / capacity_ah
    fastest_pair, *slower_pairs = np.moveaxis(log.filtered_current_a[samples] / capacity_ah, -1, 0)
    charge_transfer = [EXCHANGE_C_RATE * np.arcsinh(rate / EXCHANGE_C_RATE) for rate in (c_rate, fastest_pair)]
    terms = [np.ones_like(c_rate), c_rate, np.maximum(c_rate, 0), *charge_transfer, *slower_pairs]
    return np.stack(terms, axis=-1, dtype=np.float32)
