"""A Bayesian regression of log life on a lab's factors: the ageing law, plus a Gaussian process for what it misses.

A test may leave a mechanism unseen, as a hot one does plating, and that can only shorten life elsewhere. So the law's
posterior is skewed. It is drawn by fitting the law many times, each time to a perturbed prior and perturbed lives
(randomised maximum likelihood).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fadecast.jobs.decisions import ageing_law
from fadecast.jobs.decisions.ageing_law import AgeingLaw, Mechanism, log_units_per_equivalent_cycle
from fadecast.jobs.decisions.conditions import stresses_of
from fadecast.jobs.decisions.experiment import Experiment
from fadecast.jobs.decisions.gaussian_process import Departures, likeliest_variances
from fadecast.jobs.decisions.lives import NORMAL_P90
from fadecast.jobs.decisions.simulation import FLEET_SHARE
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES, Row

DRAWS = 96
# The overall level of log life is left to the data.
LEVEL_VARIANCE = 100.0
# The doubt of the exponent by which depth turns throughput into cycles, or rates turn it into days. Many labs count
# equivalent cycles under the heading `cycle`, and a day of cycling holds rests.
CONVERSION_DEVIATION = 1.0
GAUSS_NEWTON_STEPS = 12
# Each goes only this share of the way, since a full step overshoots where one mechanism takes over from another.
STEP_SHARE = 0.6
# Rows are predicted this many at a time, so that the cost grows only in proportion to their number.
BATCH_ROWS = 200
# Equally likely values of a standard normal distribution, among which are its P10, P50 and P90.
NORMAL_GRID = np.array([NormalDist().inv_cdf((index + 0.5) / 25) for index in range(25)])


@dataclass(frozen=True)
class Priors:
    """What is assumed before any cell is seen. `benchmarks/decisions_conditions.py` chooses among other values."""

    cycle_ageing: Mechanism = ageing_law.CYCLE_AGEING
    plating: Mechanism = ageing_law.PLATING
    readings_weight: float = 0.5
    """How far a forecast life is moved towards the one that the cell's own readings extrapolate to."""
    widening: float = 1.25
    """The fit takes the sizes of the departures as known, which would make its doubt too small by this factor."""

    def law(self, is_stored: bool) -> AgeingLaw:
        """Return the mechanisms that age a stored cell, or a cycled one."""
        if is_stored:
            return AgeingLaw([ageing_law.STORAGE_AGEING])
        return AgeingLaw([ageing_law.CALENDAR_AGEING, self.cycle_ageing, ageing_law.PARTICLE_CRACKING, self.plating])


@dataclass(frozen=True)
class Prediction:
    """The log of the median life under some rows of factors: any one of the draws, plus a normal error."""

    draws: Reals
    """[draws, rows]"""
    error_covariance: Reals
    """[rows, rows]"""

    @property
    def median(self) -> Reals:
        """The log life that is as likely to be too short as too long, for each row."""
        median: Reals = self.percentiles()[PERCENTILES.index(50)]
        return median

    @property
    def covariance(self) -> Reals:
        """[rows, rows] of the whole doubt."""
        deviations = self.draws - self.draws.mean(axis=0)
        covariance: Reals = deviations.T @ deviations / len(deviations) + self.error_covariance
        return covariance

    def percentiles(self, scatter: float = 0.0) -> Reals:
        """Return [3, rows] of P10, P50 and P90 of log life. With the variance among cells, they are for one cell."""
        deviations = np.sqrt(np.maximum(np.diag(self.error_covariance), 0) + scatter)
        outcomes = self.draws.T[:, :, None] + deviations[:, None, None] * NORMAL_GRID  # [rows, draws, grid]
        percentiles: Reals = np.percentile(outcomes.reshape(len(deviations), -1), PERCENTILES, axis=1)
        return percentiles


class LifeModel:
    """The regression, fitted to one experiment."""

    def __init__(self, experiment: Experiment, priors: Priors) -> None:
        self.experiment = experiment
        self.priors = priors
        self._law = priors.law(experiment.is_stored)
        self._departures = Departures(experiment)
        self._points = [experiment.completed(point) for point in experiment.points]
        self._stresses = stresses_of(self._points)

        log_lives = experiment.log_lives - self._conversion(self._points)
        self._level = log_lives.mean()
        log_lives -= self._level
        noise = np.diag(experiment.scatter / experiment.cell_counts + experiment.doubts**2)
        self._variances = self._fit_variances(log_lives, noise)
        covariance = self._prior_covariance(self._points, self._points) + noise
        self._precision = np.linalg.inv(covariance)
        self._parameters, drawn_lives = self._draw_posterior(log_lives, covariance)
        self._residual_weights = (drawn_lives - self._law.log_lives(self._parameters, self._stresses)) @ self._precision

    def predict(self, rows: Sequence[Row]) -> Prediction:
        """Return the log of the median life under each row. Its cost grows with the square of the rows.

        A condition that a row leaves out is the lab's usual one. A label that it leaves out is one not yet seen,
        except that the chemistry is then any of the lab's.
        """
        rows = [self.experiment.completed(row) for row in rows]
        if all("chemistry" in row for row in rows):
            return self._predict(rows)
        chemistries = dict.fromkeys(point["chemistry"] for point in self._points)
        predictions = [self._predict([{"chemistry": chemistry} | row for row in rows]) for chemistry in chemistries]
        error_covariance = np.mean([each.error_covariance for each in predictions], axis=0)
        return Prediction(np.vstack([each.draws for each in predictions]), error_covariance)

    def predict_in_batches(self, rows: Sequence[Row]) -> Iterator[Prediction]:
        """Yield the predictions for any number of rows, a few at a time."""
        for start in range(0, len(rows), BATCH_ROWS):
            yield self.predict(rows[start : start + BATCH_ROWS])

    def _predict(self, rows: Sequence[Row]) -> Prediction:
        with_points = self._prior_covariance(rows, self._points)
        law = self._level + self._law.log_lives(self._parameters, stresses_of(rows)) + self._conversion(rows)
        draws = law + self._residual_weights @ with_points.T
        error_covariance = self._prior_covariance(rows, rows) - with_points @ self._precision @ with_points.T
        centre, widening = np.median(draws, axis=0), self.priors.widening
        return Prediction(centre + widening * (draws - centre), widening**2 * error_covariance)

    def _conversion(self, rows: Sequence[Row]) -> Reals:
        """Return what must be added to the law's log life to give that in the experiment's unit."""
        if self.experiment.is_stored:
            return np.zeros(len(rows))
        return log_units_per_equivalent_cycle(rows, self.experiment.unit)

    def _fixed_covariance(self, rows: Sequence[Row], others: Sequence[Row]) -> Reals:
        """Return the part of the prior covariance whose size is not fitted: the overall level, and the conversion."""
        conversions = np.outer(self._conversion(rows), self._conversion(others))
        covariance: Reals = LEVEL_VARIANCE + CONVERSION_DEVIATION**2 * conversions
        return covariance

    def _prior_covariance(self, rows: Sequence[Row], others: Sequence[Row]) -> Reals:
        """Return [rows, others] of the covariance of log life around the law."""
        return self._fixed_covariance(rows, others) + self._departures.covariance(self._variances, rows, others)

    def _fit_variances(self, log_lives: Reals, noise: Reals) -> Reals:
        """Return the variance of each kind of departure, with the law made linear about its best fit."""
        kernels = list(self._departures.kernels(self._points, self._points))
        fixed = self._fixed_covariance(self._points, self._points) + noise
        usual = sum(kernel.usual_deviation**2 * kernel.correlations for kernel in kernels)
        precision = np.linalg.inv(fixed + usual).astype(np.float64)
        best = self._fit_law(np.zeros((1, self._law.parameter_count)), log_lives[None], precision)
        (fitted,), (derivatives,) = self._law.linearised(best, self._stresses)
        residuals = log_lives - (fitted - best[0] @ derivatives)
        return likeliest_variances(residuals, fixed + derivatives.T @ derivatives, kernels)

    def _draw_posterior(self, log_lives: Reals, covariance: Reals) -> tuple[Reals, Reals]:
        """Return [draws, parameters] of the law, and [draws, points] of the lives that each was drawn for.

        The lives differ between draws by the error that all forecasts share.
        """
        count = self._law.parameter_count
        scores = _standard_scores(count + 1)
        prior_means, shared_errors = scores[:, :count], scores[:, count:]
        drawn_lives = log_lives + FLEET_SHARE**0.5 * self.experiment.doubts * shared_errors
        half = np.random.default_rng(1).standard_normal((DRAWS // 2, len(log_lives)))
        perturbations = np.vstack([half, -half]) @ np.linalg.cholesky(covariance).T
        return self._fit_law(prior_means, drawn_lives + perturbations, self._precision), drawn_lives

    def _fit_law(self, prior_means: Reals, log_lives: Reals, precision: Reals) -> Reals:
        """Return the likeliest parameters for each draw of the prior mean and of the lives, by Gauss-Newton steps."""
        parameters = prior_means
        for _ in range(GAUSS_NEWTON_STEPS):
            fitted, derivatives = self._law.linearised(parameters, self._stresses)
            weighted = np.tensordot(derivatives, precision, axes=1)  # [draws, parameters, points]
            curvature = weighted @ derivatives.swapaxes(1, 2) + np.eye(self._law.parameter_count)
            gradient = weighted @ (log_lives - fitted)[:, :, None] - (parameters - prior_means)[:, :, None]
            parameters = parameters + STEP_SHARE * np.linalg.solve(curvature, gradient)[:, :, 0]
        return parameters


def band_columns(name: str, percentiles: Reals) -> Row:
    """Return `name_p10`, `name_p50` and `name_p90`, without the digits that a fit cannot support."""
    return {f"{name}_p{p}": float(f"{value:.4g}") for p, value in zip(PERCENTILES, percentiles, strict=True)}


def normal_percentiles(mean: float, deviation: float) -> Reals:
    """Return P10, P50 and P90 of a normal distribution."""
    return np.array([mean - NORMAL_P90 * deviation, mean, mean + NORMAL_P90 * deviation])


def _standard_scores(columns: int) -> Reals:
    """Return [draws, columns] of normal scores with exactly zero mean and unit covariance, the same at every call."""
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, columns))
    whitened = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([whitened, -whitened])
