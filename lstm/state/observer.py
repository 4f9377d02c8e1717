"""Estimates a cell's charge, capacity and resistance at an origin, by fitting its kind's circuit to its samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Circuit, Curves
from fadecast.lstm.state.log import Log, Places
from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import HOUR_S

POINTS = 64
# The fit looks back over this much charge moved, in capacities: a cycle and a half. Ten hours count as one more.
LOOK_BACK, HOURS_PER_CAPACITY = 3.0, 10
# The circuit errs by about this much, and errs independently about this often in one capacity of charge moved.
ERROR_V, ERRORS_PER_CAPACITY = 0.015, 20
# Most cells are as full and as large as counting says. The priors are Cauchy, so that any may be far off.
PRIOR = np.array([0.0, 1.0, 1.0])
OFFSET_SPREAD, RESISTANCE_SPREAD = 0.004, 0.1
LOWEST, HIGHEST = np.array([-0.3, 0.6, 0.3]), np.array([1.1, 3.0, 6.0])
# The fit starts from the best of these: any charge in a new cell, or any age or resistance in a full one.
STARTS = np.array(
    [[offset, 1, 1] for offset in np.arange(0, 1.05, 0.05)]
    + [[0, 1 / capacity, max(1, 1 / capacity**2)] for capacity in np.arange(0.5, 1.45, 0.05)]
    + [[0, 1, resistance] for resistance in (0.6, 1.5, 2.3, 3.5)]
)
ITERATIONS = 4


class Condition(NamedTuple):
    """A cell at each of some origins."""

    depth: Reals
    depth_per_ah: Reals
    resistance: Reals
    """As a multiple of its kind's."""
    misfit: Reals
    """How badly the circuit explains the samples: 0.7 if it errs by `ERROR_V`."""

    def depth_at(self, log: Log, origins: Places, charge_ah: Reals) -> Reals:
        """[origins, any], from the log's count of charge."""
        return self.depth[:, None] + (log.charge_ah[origins, None] - charge_ah) * self.depth_per_ah[:, None]


def count_charge(circuit: Circuit, log: Log, origins: Places) -> Condition:
    """Returns the condition by counting alone: the cell is as large as it last was, and as resistive as its kind."""
    delivered_ah = log.delivered_ah(circuit.cutoff_v)[np.searchsorted(log.cycle_starts, origins, "right") - 1]
    depth_per_ah, ones = 1 / np.nan_to_num(delivered_ah, nan=circuit.capacity_ah), np.ones(len(origins))
    return Condition((log.full_charge_ah - log.charge_ah)[origins] * depth_per_ah, depth_per_ah, ones, ones)


def observe(circuit: Circuit, log: Log, origins: Places, outlier_v: float = ERROR_V) -> Condition:
    """Returns the condition that best explains the voltage. It uses no sample later than each origin.

    A miss counts by its square up to about `outlier_v`, and ever less beyond.
    """
    counted = count_charge(circuit, log, origins)
    capacity_ah = 1 / counted.depth_per_ah
    fit = _Fit.of(circuit, log, origins, capacity_ah[:, None], outlier_v)
    guess = STARTS[np.argmin(fit.thinned(4).cost(STARTS[:, None]), axis=0)]
    cost, stride = fit.cost(guess), np.ones(len(origins))
    for _ in range(ITERATIONS):
        tried = np.clip(guess + stride[:, None] * fit.gauss_newton_step(guess), LOWEST, HIGHEST)
        tried_cost = fit.cost(tried)
        is_better = tried_cost < cost
        guess, cost = np.where(is_better[:, None], tried, guess), np.minimum(tried_cost, cost)
        stride = np.where(is_better, 1, stride / 3)
    offset, stretch, resistance = guess.T
    return Condition(offset + stretch * counted.depth, stretch / capacity_ah, resistance, cost / fit.weight.sum(1))


@dataclass(frozen=True)
class _Fit:
    """Arrays are [origins, points]. A guess is [origins, 3]: an offset of depth, a stretch of it, and a resistance."""

    curves: Curves
    rows: Places
    voltage_v: Reals
    removed: Reals
    """Charge taken out since full, as a share of what the cell last delivered, or else of its kind's capacity."""
    since_last_full: Reals
    """1 for the points that the offset applies to."""
    weight: Reals
    prior_scale: Reals
    outlier_v: float

    @classmethod
    def of(cls, circuit: Circuit, log: Log, origins: Places, capacity_ah: Reals, outlier_v: float) -> "_Fit":
        moved = np.abs(np.diff(log.charge_ah, prepend=log.charge_ah[0])) / circuit.capacity_ah
        waited = np.minimum(log.interval_s, HOUR_S) / HOUR_S / HOURS_PER_CAPACITY
        progress = np.cumsum(moved + waited)
        span = np.minimum(progress[origins], LOOK_BACK)[:, None]
        back = span * np.linspace(0, 1, POINTS) ** 1.5  # Denser near the origin.
        points = np.minimum(np.searchsorted(progress, progress[origins, None] - back), origins[:, None])
        is_recent = log.last_full[points] == log.last_full[origins, None]
        full_ah = np.where(is_recent, log.full_charge_ah[origins, None], log.full_charge_ah[points])
        is_placed = is_recent | (log.last_full[points] >= 0)
        samples, rows = np.unique(points, return_inverse=True)
        return cls(
            circuit.curves(log, samples, log.known_temperature_c[samples]),
            rows.reshape(points.shape),
            log.voltage_v[points],
            (full_ah - log.charge_ah[points]) / capacity_ah,
            is_recent.astype(float),
            is_placed * (3 + ERRORS_PER_CAPACITY * span) / POINTS * (outlier_v / ERROR_V) ** 2,
            np.array([OFFSET_SPREAD, circuit.capacity_spread, RESISTANCE_SPREAD]),
            outlier_v,
        )

    def thinned(self, every: int) -> "_Fit":
        kept = np.s_[:, ::every]
        points = (self.rows[kept], self.voltage_v[kept], self.removed[kept], self.since_last_full[kept])
        return _Fit(
            self.curves,
            *points,
            weight=every * self.weight[kept],
            prior_scale=self.prior_scale,
            outlier_v=self.outlier_v,
        )

    def cost(self, guess: Reals) -> Reals:
        """Several guesses may be stacked along a further first axis."""
        misses = (self.voltage_v - self._circuit(guess)[0]) / self.outlier_v
        surprise = np.log1p(((guess - PRIOR) / self.prior_scale) ** 2).sum(axis=-1)
        cost: Reals = (self.weight * np.log1p(misses**2)).sum(axis=-1) + surprise
        return cost

    def gauss_newton_step(self, guess: Reals) -> Reals:
        voltage, overpotential, slope = self._circuit(guess)
        misses = self.voltage_v - voltage
        jacobian = np.stack([slope * self.since_last_full, slope * self.removed, overpotential], axis=1)
        weighted = jacobian * (self.weight / (self.outlier_v**2 + misses**2))[:, None]
        pull = 1 / (self.prior_scale**2 + (guess - PRIOR) ** 2)
        curvature = weighted @ jacobian.transpose(0, 2, 1) + pull[:, None] * np.eye(3)
        descent = weighted @ misses[:, :, None] - (pull * (guess - PRIOR))[:, :, None]
        return np.asarray(np.linalg.solve(curvature, descent)[:, :, 0], float)

    def _circuit(self, guess: Reals) -> tuple[Reals, Reals, Reals]:
        offset, stretch, resistance = np.moveaxis(guess, -1, 0)[..., None]
        return self.curves.at(self.rows, offset * self.since_last_full + stretch * self.removed, resistance)
