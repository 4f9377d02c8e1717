"""A Bayesian regression of log life on test conditions: the ageing law, plus a Gaussian process for what it misses."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fadecast.jobs.decisions.ageing_law import AgeingLaw
from fadecast.jobs.decisions.conditions import CONDITIONS, Reals, stresses_of, values_of
from fadecast.jobs.decisions.lives import LABELS, NORMAL_P90, CellLife, Row, scatter_variance
from fadecast.jobs.decisions.simulation import FLEET_SHARE
from fadecast.schemas.tables.decisions import PERCENTILES

# What else moves log life, each with the standard deviation that is usual. The lab's own cells then revise them.
# `smooth` is a smooth departure from the law, and `point` a departure at one test point alone.
USUAL_DEVIATIONS = {"smooth": 0.3, "point": 0.06, "protocol": 0.06, "lot": 0.08, "chemistry": 0.6, "threshold": 0.5}
# How far the log of each of those may stray.
DEVIATION_DOUBT = 0.5
# The smooth departure is alike over this many standard deviations of the tested stresses.
SMOOTH_REACH = 2.0
# The overall level of log life is left to the data.
LEVEL_VARIANCE = 100.0
# The fit takes its own weights and variances as known, which would make its doubt too small by this factor.
WIDENING = 1.25
NEWTON_STEPS, NEWTON_DAMPING = 20, 0.6
# The cost grows with the cube of the test points, so a lab with more has this many picked evenly.
MOST_POINTS = 400


class LifeModel:
    """Fitted to cells that count in one unit and have a life, measured or forecast.

    A test point is a set of cells that agree in every condition and label.
    """

    def __init__(self, cells: Sequence[CellLife]) -> None:
        self.cells, self.unit = cells, cells[0].unit
        points = _test_points(cells)
        self.points = [point[0].declared for point in points]
        self.values = np.array([values_of([cell.declared for cell in point]).mean(axis=0) for point in points])
        """[points, conditions], NaN where a point does not declare a condition."""
        known = [column[~np.isnan(column)] for column in self.values.T]
        self.usual = np.array([np.quantile(each, 0.5, method="lower") if len(each) else np.nan for each in known])
        self.lowest, self.highest = np.fmin.reduce(self.values), np.fmax.reduce(self.values)
        self.stresses = self._stresses(self.values)
        self.is_varied = np.ptp(self.stresses, axis=0) > [condition.resolution for condition in CONDITIONS]
        self.varied_labels = [name for name in LABELS if len({point.get(name) for point in self.points}) > 1]
        self.chemistry, self.threshold = (_commonest(cells, name) for name in ("chemistry", "threshold"))
        """The lab's commonest."""

        log_lives = [np.log([cell.life for cell in point if cell.life]) for point in points]
        doubts = np.array([np.mean(each[:, 2] - each[:, 0]) / (2 * NORMAL_P90) for each in log_lives])
        self.scatter = scatter_variance([each[:, 1] for each in log_lives])
        """The variance of log life among replicates."""
        self._shared_doubt = FLEET_SHARE * doubts.mean() ** 2
        noise = self.scatter / np.array([len(point) for point in points]) + doubts**2
        self._fit(np.array([each[:, 1].mean() for each in log_lives]), np.diag(noise) + LEVEL_VARIANCE)

    def predict(self, rows: Sequence[Row]) -> tuple[Reals, Reals]:
        """Returns the mean and covariance of the log of the median life under each row's conditions.

        A condition that a row leaves out is the lab's usual one. A label that it leaves out is one not yet seen.
        """
        rows = [{"threshold": self.threshold, **row} for row in rows]
        stresses = self._stresses(values_of(rows))
        offset, basis = self._law.linearised(self._weights, stresses)
        among = self._departures(self._kernels(rows, stresses, rows, stresses)) + basis @ basis.T + LEVEL_VARIANCE
        across = self._departures(self._kernels(rows, stresses, self.points, self.stresses))
        across += basis @ self._basis.T + LEVEL_VARIANCE
        covariance = among - across @ self._precision @ across.T + self._shared_doubt
        return offset + across @ self._precision @ self._residuals, WIDENING**2 * covariance

    def _stresses(self, values: Reals) -> Reals:
        """A condition that no cell declares has no stress, since there is nothing to set it against."""
        return stresses_of(np.where(np.isnan(values) | np.isnan(self.usual), self.usual, values))

    def _kernels(self, rows: Sequence[Row], stresses: Reals, others: Sequence[Row], theirs: Reals) -> Reals:
        """Returns [kinds of departure, rows, others] of correlations."""
        spreads = np.maximum(self.stresses.std(axis=0), [condition.usual_spread for condition in CONDITIONS])
        gaps = np.abs(stresses[:, None] - theirs) / spreads / SMOOTH_REACH
        # Half of the smooth departure is a sum over single conditions, which carries over to mixes that are untested.
        together, singly = np.exp(-np.linalg.norm(gaps, axis=2)), np.exp(-gaps[:, :, self.is_varied])
        smooth = (together + singly.mean(axis=2)) / 2 if self.is_varied.any() else together
        kernels = [smooth, np.eye(len(rows)) if rows is others else np.zeros_like(smooth)]
        for name in self.varied_labels:
            mine, other = (np.array([str(row.get(name, "?")) for row in side]) for side in (rows, others))
            kernels.append(mine[:, None] == other)
        return np.array(kernels, dtype=np.float64)

    def _departures(self, kernels: Reals) -> Reals:
        return np.tensordot(self._variances, kernels, axes=1)

    def _fit(self, log_lives: Reals, noise: Reals) -> None:
        """Finds the likeliest weights of the law by Gauss-Newton steps, and then the likeliest variances."""
        is_cycled = self.unit == "cycles" or any(point.get("charge_c_rate") for point in self.points)
        self._law = law = AgeingLaw.of(is_cycled, self.unit)
        kernels = self._kernels(self.points, self.stresses, self.points, self.stresses)
        usual = np.array([USUAL_DEVIATIONS[name] for name in ("smooth", "point", *self.varied_labels)])
        self._weights, self._variances = law.mean, usual**2
        precision = np.linalg.inv(noise + self._departures(kernels))
        for _ in range(NEWTON_STEPS):
            offset, basis = law.linearised(self._weights, self.stresses)
            curvature = basis.T @ precision @ basis + np.eye(len(law.mean))
            best = law.mean + law.deviation * np.linalg.solve(curvature, basis.T @ precision @ (log_lives - offset))
            self._weights = self._weights + NEWTON_DAMPING * (best - self._weights)
        offset, self._basis = law.linearised(self._weights, self.stresses)
        self._residuals, fixed = log_lives - offset, noise + self._basis @ self._basis.T
        self._variances = _likeliest_variances(self._residuals, fixed, kernels, usual)
        self._precision = np.linalg.inv(fixed + self._departures(kernels))


def band_columns(name: str, mean: float, deviation: float, is_log: bool = True) -> Row:
    """Returns `name_p10`, `name_p50` and `name_p90` of a normal distribution, by default one of the log."""
    values = mean + NORMAL_P90 * deviation * np.array([-1, 0, 1])
    return {
        f"{name}_p{percentile}": float(f"{value:.4g}")
        for percentile, value in zip(PERCENTILES, np.exp(values) if is_log else values, strict=True)
    }


def _commonest(cells: Sequence[CellLife], label: str) -> Any:
    counts = Counter(cell.declared.get(label) for cell in cells)
    return max(sorted(counts, key=str), key=counts.__getitem__)


def _test_points(cells: Sequence[CellLife]) -> list[list[CellLife]]:
    points = defaultdict(list)
    for cell in cells:
        points[cell.conditions].append(cell)
    ordered = [points[key] for key in sorted(points)]
    places = np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_POINTS)).round().astype(int)
    return [ordered[place] for place in places]


def _likeliest_variances(residuals: Reals, fixed: Reals, kernels: Reals, usual: Reals) -> Reals:
    """Returns each kernel's variance at the peak of the marginal likelihood times a log-normal prior."""
    from scipy.optimize import minimize  # Slow to import, and a lab that varies nothing never needs it.

    def cost_and_gradient(strays: Reals) -> tuple[float, Reals]:
        variances = (usual * np.exp(DEVIATION_DOUBT * strays)) ** 2
        covariance = fixed + np.tensordot(variances, kernels, axes=1)
        precision = np.linalg.inv(covariance)
        weights = precision @ residuals
        cost = (residuals @ weights + np.linalg.slogdet(covariance)[1] + strays @ strays) / 2
        by_variance = np.tensordot(kernels, precision - np.outer(weights, weights), axes=2)
        return cost, DEVIATION_DOUBT * variances * by_variance + strays

    bounds = [(-4, 4)] * len(usual)
    strays = minimize(cost_and_gradient, np.zeros(len(usual)), jac=True, bounds=bounds).x
    variances: Reals = (usual * np.exp(DEVIATION_DOUBT * strays)) ** 2
    return variances
