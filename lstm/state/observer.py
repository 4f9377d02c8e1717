"""The observer, which estimates a cell's charge, capacity and resistance by fitting its kind's circuit to its samples.

The fit has three parameters, always in this order: an offset of depth, a scale of depth, and a scale of resistance.
The tuning constants were chosen by trial on the logs of `benchmarks.state`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Circuit, DepthCurves, OperatingPoint
from fadecast.lstm.state.log import Log
from fadecast.schemas.arrays import Integers, Reals
from fadecast.schemas.units import HOUR_S

# The fit reads this many samples before an origin. The exponent puts them closer together near the origin.
FITTED_POINTS = 64
POINT_SPACING_EXPONENT = 1.5
# It looks back over this much charge moved, in capacities: a cycle and a half.
LOOK_BACK_CAPACITIES = 3.0
# Time counts towards that too, even at rest: this many hours count as one capacity moved.
HOURS_PER_CAPACITY = 10
# The circuit errs by about this much. Nearby samples err alike, so the points count as a few independent errors, and
# so many more for each capacity of charge moved.
TYPICAL_ERROR_V = 0.015
MIN_INDEPENDENT_ERRORS = 3
INDEPENDENT_ERRORS_PER_CAPACITY = 20
# Most cells are as full and as large as counting says. The priors are Cauchy, so that any may be far off.
PRIOR_CENTRE = np.array([0.0, 1.0, 1.0])
OFFSET_SPREAD = 0.004
RESISTANCE_SPREAD = 0.1
# The bounds of the three parameters.
MIN_PARAMETERS = np.array([-0.3, 0.6, 0.3])
MAX_PARAMETERS = np.array([1.1, 3.0, 6.0])
# The fit starts from the best of these: any charge in a new cell, or any age or resistance in a full one.
STARTING_GUESSES = np.array(
    [[offset, 1, 1] for offset in np.arange(0, 1.05, 0.05)]
    + [[0, 1 / capacity, max(1, 1 / capacity**2)] for capacity in np.arange(0.5, 1.45, 0.05)]
    + [[0, 1, resistance] for resistance in (0.6, 1.5, 2.3, 3.5)]
)
# The guesses are compared on one point in this many, for speed.
GUESS_THINNING = 4
ITERATIONS = 4
# After a step that makes the fit worse, the next one is this many times shorter.
BACKTRACKING_FACTOR = 3


class CellCondition(NamedTuple):
    """A cell's depth of discharge, capacity and resistance at some origins. Every array is [origins]."""

    depth: Reals
    depth_per_ah: Reals
    """The inverse of its capacity."""
    resistance: Reals
    """As a multiple of its kind's."""
    misfit: Reals
    """The fit's mean Cauchy loss: 0 if the circuit is exact, and about 0.7 if it errs by `TYPICAL_ERROR_V`."""

    def depth_at(self, log: Log, origins: Integers, charge_ah: Reals) -> Reals:
        """Return the depth, [origins, any], at which the log's count of charge reads `charge_ah` [origins, any]."""
        return self.depth[:, None] + (log.charge_ah[origins, None] - charge_ah) * self.depth_per_ah[:, None]


def count_charge(circuit: Circuit, log: Log, origins: Integers) -> CellCondition:
    """Estimate the depth of discharge at each origin by coulomb counting alone, with the last measured capacity.

    The resistance is taken to be that of the circuit.
    """
    cycle = np.searchsorted(log.cycle_starts, origins, "right") - 1
    capacity_ah = np.nan_to_num(log.recent_capacity_ah(circuit.cutoff_v)[cycle], nan=circuit.capacity_ah)
    return count_charge_with_capacity(log, origins, capacity_ah)


def count_charge_with_capacity(log: Log, origins: Integers, capacity_ah: Reals) -> CellCondition:
    """Estimate the depth of discharge at each origin by coulomb counting, for a cell of `capacity_ah` [origins].

    The resistance is taken to be that of the circuit.
    """
    depth_per_ah = 1 / capacity_ah
    ones = np.ones(len(origins))
    return CellCondition(log.charge_removed_ah[origins] * depth_per_ah, depth_per_ah, resistance=ones, misfit=ones)


def estimate_condition(
    circuit: Circuit, log: Log, origins: Integers, outlier_v: float = TYPICAL_ERROR_V
) -> CellCondition:
    """Estimate the depth of discharge, capacity and resistance that best explain the voltage up to each origin.

    No later sample is used. A residual counts by its square up to about `outlier_v`, and ever less beyond.
    """
    counted = count_charge(circuit, log, origins)
    capacity_ah = 1 / counted.depth_per_ah
    fit = _ConditionFit.from_log(circuit, log, origins, capacity_ah[:, None], outlier_v)
    starting_costs = fit.thinned(GUESS_THINNING).cost(STARTING_GUESSES[:, None])  # [guesses, origins]
    parameters = STARTING_GUESSES[np.argmin(starting_costs, axis=0)]  # [origins, 3]
    cost = fit.cost(parameters)
    step_size = np.ones(len(origins))
    for _ in range(ITERATIONS):
        step = step_size[:, None] * fit.gauss_newton_step(parameters)
        trial = np.clip(parameters + step, MIN_PARAMETERS, MAX_PARAMETERS)
        trial_cost = fit.cost(trial)
        is_better = trial_cost < cost
        parameters = np.where(is_better[:, None], trial, parameters)
        cost = np.minimum(trial_cost, cost)
        step_size = np.where(is_better, 1, step_size / BACKTRACKING_FACTOR)
    depth_offset, depth_scale, resistance = parameters.T
    return CellCondition(
        depth=depth_offset + depth_scale * counted.depth,
        depth_per_ah=depth_scale / capacity_ah,
        resistance=resistance,
        misfit=cost / fit.weight.sum(axis=1),
    )


@dataclass(frozen=True)
class _ConditionFit:
    """The robust least-squares problem of each origin. Arrays are [origins, points], and parameters [origins, 3]."""

    curves: DepthCurves
    rows: Integers
    """Each point's row in `curves`."""
    voltage_v: Reals
    counted_depth: Reals
    """Charge taken out since full, as a share of what the cell last delivered, or else of its kind's capacity."""
    in_origin_cycle: Reals
    """1 for the points since the last full charge, to which the offset of depth applies, and else 0."""
    weight: Reals
    prior_scale: Reals
    """[3]: the width of each parameter's prior."""
    outlier_v: float

    @classmethod
    def from_log(
        cls, circuit: Circuit, log: Log, origins: Integers, capacity_ah: Reals, outlier_v: float
    ) -> "_ConditionFit":
        """Set up the fit from samples of the cycle and a half before each origin. `capacity_ah` is [origins, 1]."""
        moved = np.abs(np.diff(log.charge_ah, prepend=log.charge_ah[0])) / circuit.capacity_ah
        waited = np.minimum(log.interval_s, HOUR_S) / HOUR_S / HOURS_PER_CAPACITY
        progress = np.cumsum(moved + waited)  # [samples], in capacities
        span = np.minimum(progress[origins], LOOK_BACK_CAPACITIES)[:, None]
        look_back = span * np.linspace(0, 1, FITTED_POINTS) ** POINT_SPACING_EXPONENT
        points = np.minimum(np.searchsorted(progress, progress[origins, None] - look_back), origins[:, None])

        in_origin_cycle = log.last_full_index[points] == log.last_full_index[origins, None]
        full_ah = np.where(in_origin_cycle, log.full_charge_ah[origins, None], log.full_charge_ah[points])
        has_known_depth = in_origin_cycle | (log.last_full_index[points] >= 0)
        independent_errors = MIN_INDEPENDENT_ERRORS + INDEPENDENT_ERRORS_PER_CAPACITY * span
        samples, rows = np.unique(points, return_inverse=True)
        return cls(
            curves=circuit.voltage_curves(log, samples, log.known_temperature_c[samples]),
            rows=rows.reshape(points.shape),
            voltage_v=log.voltage_v[points],
            counted_depth=(full_ah - log.charge_ah[points]) / capacity_ah,
            in_origin_cycle=in_origin_cycle.astype(float),
            weight=has_known_depth * independent_errors / FITTED_POINTS * (outlier_v / TYPICAL_ERROR_V) ** 2,
            prior_scale=np.array([OFFSET_SPREAD, circuit.capacity_spread, RESISTANCE_SPREAD]),
            outlier_v=outlier_v,
        )

    def thinned(self, every: int) -> "_ConditionFit":
        """Return a cheaper fit of one point in `every`, with the same total weight."""
        return replace(
            self,
            rows=self.rows[:, ::every],
            voltage_v=self.voltage_v[:, ::every],
            counted_depth=self.counted_depth[:, ::every],
            in_origin_cycle=self.in_origin_cycle[:, ::every],
            weight=every * self.weight[:, ::every],
        )

    def cost(self, parameters: Reals) -> Reals:
        """Return the Cauchy loss of the residuals and the priors, [..., origins], for parameters [..., origins, 3]."""
        residuals = (self.voltage_v - self._predict(parameters).voltage_v) / self.outlier_v
        prior_cost = np.log1p(((parameters - PRIOR_CENTRE) / self.prior_scale) ** 2).sum(axis=-1)
        cost: Reals = (self.weight * np.log1p(residuals**2)).sum(axis=-1) + prior_cost
        return cost

    def gauss_newton_step(self, parameters: Reals) -> Reals:
        """Return the change of the parameters, [origins, 3], by one step of iteratively reweighted least squares."""
        voltage_v, overpotential_v, slope_v = self._predict(parameters)
        residuals_v = self.voltage_v - voltage_v
        derivatives = [slope_v * self.in_origin_cycle, slope_v * self.counted_depth, overpotential_v]
        jacobian = np.stack(derivatives, axis=1)  # [origins, 3, points]
        weighted = jacobian * (self.weight / (self.outlier_v**2 + residuals_v**2))[:, None]
        from_prior = parameters - PRIOR_CENTRE
        prior_weight = 1 / (self.prior_scale**2 + from_prior**2)  # [origins, 3]
        hessian = weighted @ jacobian.transpose(0, 2, 1) + prior_weight[:, None] * np.eye(3)  # [origins, 3, 3]
        descent = weighted @ residuals_v[:, :, None] - (prior_weight * from_prior)[:, :, None]  # [origins, 3, 1]
        return np.asarray(np.linalg.solve(hessian, descent)[:, :, 0], float)

    def _predict(self, parameters: Reals) -> OperatingPoint:
        """Return what the circuit gives at every point, [..., origins, points], for parameters [..., origins, 3]."""
        depth_offset, depth_scale, resistance = np.moveaxis(parameters, -1, 0)[..., None]
        depth = depth_offset * self.in_origin_cycle + depth_scale * self.counted_depth
        return self.curves.at(self.rows, depth, resistance)
