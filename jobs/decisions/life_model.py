"""A Bayesian regression of log life on a lab's factors: the ageing law, plus a Gaussian process for what it misses.

A test may not trigger every mechanism: a hot test shows no lithium plating, for example. Such a mechanism can only
shorten life at other conditions, so the law's posterior is skewed. It is sampled by fitting the law many times, each
time to a perturbed prior and perturbed lives (randomised maximum likelihood).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fadecast.jobs.decisions import ageing_law
from fadecast.jobs.decisions.ageing_law import Mechanism, SummedRateLaw, log_units_per_equivalent_cycle
from fadecast.jobs.decisions.conditions import stresses_of
from fadecast.jobs.decisions.experiment import Experiment
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.jobs.decisions.gaussian_process import ResidualProcess, fit_variances
from fadecast.jobs.decisions.simulation import FLEET_VARIANCE_SHARE
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES

# The number of posterior draws. Each is a fit of the law, so the cost is in proportion to it.
POSTERIOR_DRAWS = 96
# The prior variance of the overall level of log life, so wide that the data alone set the level.
LEVEL_VARIANCE = 100.0
# The prior standard deviation of the exponent by which depth turns throughput into cycles, or rates turn it into days.
# Many labs count equivalent cycles under the heading `cycle`, and a day of cycling holds rests.
CONVERSION_DEVIATION = 1.0
GAUSS_NEWTON_STEPS = 12
# Each step goes only this share of the way, since a full one overshoots where one mechanism takes over from another.
STEP_DAMPING = 0.6
# Rows are predicted this many at a time, so that the cost grows only in proportion to their number.
BATCH_ROWS = 200
# Equally likely values of a standard normal distribution. With 25, its P10, P50 and P90 are among them.
NORMAL_GRID_POINTS = 25
NORMAL_GRID = np.array([NormalDist().inv_cdf((n + 0.5) / NORMAL_GRID_POINTS) for n in range(NORMAL_GRID_POINTS)])


@dataclass(frozen=True)
class Priors:
    """The priors of the life model. `benchmarks/decisions_conditions.py` compares them with other values."""

    cycle_ageing: Mechanism = ageing_law.CYCLE_AGEING
    plating: Mechanism = ageing_law.PLATING
    readings_weight: float = 0.5
    """How far a forecast life is moved towards the one that the cell's own readings extrapolate to."""
    widening: float = 1.25
    """The factor on the posterior's spread. The fit takes the kernels' variances as known, and so understates it."""

    def law(self, is_stored: bool) -> SummedRateLaw:
        """Return the ageing law, with the priors of its mechanisms, for stored cells or else for cycled ones."""
        if is_stored:
            return SummedRateLaw([ageing_law.STORAGE_AGEING])
        return SummedRateLaw(
            [ageing_law.CALENDAR_AGEING, self.cycle_ageing, ageing_law.PARTICLE_CRACKING, self.plating]
        )


@dataclass(frozen=True)
class LogLifePosterior:
    """The posterior of the log median life under some rows of factors.

    It is an equal mixture of normal distributions. Each is centred on one of `draws`, and has `error_covariance`.
    """

    draws: Reals
    """[draws, rows]"""
    error_covariance: Reals
    """[rows, rows]"""

    @property
    def median(self) -> Reals:
        """[rows] of the posterior median of log life."""
        median: Reals = self.percentiles()[PERCENTILES.index(50)]
        return median

    @property
    def covariance(self) -> Reals:
        """[rows, rows] of the total covariance: that of the draws plus that of the error."""
        deviations = self.draws - self.draws.mean(axis=0)
        covariance: Reals = deviations.T @ deviations / len(deviations) + self.error_covariance
        return covariance

    def percentiles(self, scatter: float = 0.0) -> Reals:
        """Return [3, rows] of P10, P50 and P90 of the log of the median life.

        Given the `scatter`, which is the variance among replicates, they are of the log life of a single cell instead.
        """
        deviations = np.sqrt(np.maximum(np.diag(self.error_covariance), 0) + scatter)
        outcomes = self.draws.T[:, :, None] + deviations[:, None, None] * NORMAL_GRID  # [rows, draws, grid]
        percentiles: Reals = np.percentile(outcomes.reshape(len(deviations), -1), PERCENTILES, axis=1)
        return percentiles


class LifeModel:
    """A Bayesian regression of log life on the factors, fitted to one experiment when it is built."""

    def __init__(self, experiment: Experiment, priors: Priors) -> None:
        """Fit the kernels' variances, and then draw the posterior of the ageing law."""
        self.experiment = experiment
        self.priors = priors
        self._law = priors.law(experiment.is_stored)
        self._residual_process = ResidualProcess(experiment)
        self._points = [experiment.with_defaults(point) for point in experiment.points]
        self._stresses = stresses_of(self._points)

        log_lives = experiment.log_lives - self._log_unit_conversion(self._points)
        self._level = log_lives.mean()
        log_lives -= self._level
        noise = np.diag(experiment.scatter / experiment.cell_counts + experiment.log_life_deviations**2)
        self._variances = self._fit_variances(log_lives, noise)
        covariance = self._prior_covariance(self._points, self._points) + noise
        self._precision = np.linalg.inv(covariance)
        self._parameters, drawn_lives = self._draw_posterior(log_lives, covariance)
        self._residual_weights = (drawn_lives - self._law.log_lives(self._parameters, self._stresses)) @ self._precision

    def predict(self, rows: Sequence[FactorValues]) -> LogLifePosterior:
        """Return the posterior of the log median life under each row. The cost grows with the square of the rows.

        A missing condition is taken at the lab's median. A missing label, such as the lot, is taken as a new and
        untested one. Without a chemistry, the posterior is a mixture over the lab's chemistries.
        """
        rows = [self.experiment.with_defaults(row) for row in rows]
        if all("chemistry" in row for row in rows):
            return self._predict_complete(rows)
        chemistries = dict.fromkeys(point["chemistry"] for point in self._points)
        predictions = [
            self._predict_complete([{"chemistry": chemistry} | row for row in rows]) for chemistry in chemistries
        ]
        error_covariance = np.mean([each.error_covariance for each in predictions], axis=0)
        return LogLifePosterior(np.vstack([each.draws for each in predictions]), error_covariance)

    def predict_in_batches(self, rows: Sequence[FactorValues]) -> Iterator[LogLifePosterior]:
        """Yield the predictions for any number of rows, a few at a time."""
        for start in range(0, len(rows), BATCH_ROWS):
            yield self.predict(rows[start : start + BATCH_ROWS])

    def _predict_complete(self, rows: Sequence[FactorValues]) -> LogLifePosterior:
        """Return the posterior for rows that give every condition and the chemistry.

        Its spread is multiplied by `Priors.widening`.
        """
        cross_covariance = self._prior_covariance(rows, self._points)
        law = self._level + self._law.log_lives(self._parameters, stresses_of(rows)) + self._log_unit_conversion(rows)
        draws = law + self._residual_weights @ cross_covariance.T
        error_covariance = self._prior_covariance(rows, rows) - cross_covariance @ self._precision @ cross_covariance.T
        centre = np.median(draws, axis=0)
        widening = self.priors.widening
        return LogLifePosterior(centre + widening * (draws - centre), widening**2 * error_covariance)

    def _log_unit_conversion(self, rows: Sequence[FactorValues]) -> Reals:
        """Return what must be added to the law's log life to give that in the experiment's unit."""
        if self.experiment.is_stored:
            return np.zeros(len(rows))
        return log_units_per_equivalent_cycle(rows, self.experiment.unit)

    def _fixed_covariance(self, rows: Sequence[FactorValues], others: Sequence[FactorValues]) -> Reals:
        """Return [rows, others] of the part of the prior covariance whose variances are constants, and not fitted.

        It has two terms: an intercept common to all log lives, and the error of `_log_unit_conversion`.
        """
        conversions = np.outer(self._log_unit_conversion(rows), self._log_unit_conversion(others))
        covariance: Reals = LEVEL_VARIANCE + CONVERSION_DEVIATION**2 * conversions
        return covariance

    def _prior_covariance(self, rows: Sequence[FactorValues], others: Sequence[FactorValues]) -> Reals:
        """Return [rows, others] of the covariance of log life around the law."""
        return self._fixed_covariance(rows, others) + self._residual_process.covariance(self._variances, rows, others)

    def _fit_variances(self, log_lives: Reals, noise: Reals) -> Reals:
        """Return the variance of each kernel of the residual process, with the law linearised about its best fit."""
        kernels = list(self._residual_process.kernels(self._points, self._points))
        fixed = self._fixed_covariance(self._points, self._points) + noise
        prior_covariance = sum(kernel.prior_deviation**2 * kernel.correlations for kernel in kernels)
        precision = np.linalg.inv(fixed + prior_covariance).astype(np.float64)
        best = self._fit_law(np.zeros((1, self._law.parameter_count)), log_lives[None], precision)
        (fitted,), (derivatives,) = self._law.linearised(best, self._stresses)
        # The linearised law is integrated out: its value at the prior mean is subtracted, and its covariance added.
        residuals = log_lives - (fitted - best[0] @ derivatives)
        return fit_variances(residuals, fixed + derivatives.T @ derivatives, kernels)

    def _draw_posterior(self, log_lives: Reals, covariance: Reals) -> tuple[Reals, Reals]:
        """Return [draws, parameters] of posterior samples of the law, and [draws, points] of log lives.

        Each sample has its own version of `log_lives`, in which the forecast lives are shifted by one draw of the error
        that all forecasts share. Those versions are the second result.
        """
        count = self._law.parameter_count
        scores = _whitened_normal_draws(count + 1)
        prior_means = scores[:, :count]
        shared_errors = scores[:, count:]
        drawn_lives = log_lives + FLEET_VARIANCE_SHARE**0.5 * self.experiment.log_life_deviations * shared_errors
        half = np.random.default_rng(1).standard_normal((POSTERIOR_DRAWS // 2, len(log_lives)))
        perturbations = np.vstack([half, -half]) @ np.linalg.cholesky(covariance).T
        return self._fit_law(prior_means, drawn_lives + perturbations, self._precision), drawn_lives

    def _fit_law(self, prior_means: Reals, log_lives: Reals, precision: Reals) -> Reals:
        """Return [draws, parameters] of maximum a posteriori fits of the law, by damped Gauss-Newton steps.

        Each draw has its own prior mean and its own [points] of log lives, whose inverse covariance is `precision`.
        """
        parameters = prior_means
        for _ in range(GAUSS_NEWTON_STEPS):
            fitted, derivatives = self._law.linearised(parameters, self._stresses)
            weighted = np.tensordot(derivatives, precision, axes=1)  # [draws, parameters, points]
            curvature = weighted @ derivatives.swapaxes(1, 2) + np.eye(self._law.parameter_count)
            gradient = weighted @ (log_lives - fitted)[:, :, None] - (parameters - prior_means)[:, :, None]
            parameters = parameters + STEP_DAMPING * np.linalg.solve(curvature, gradient)[:, :, 0]
        return parameters


def _whitened_normal_draws(columns: int) -> Reals:
    """Return [draws, columns] of normal scores with exactly zero mean and unit covariance, the same at every call."""
    half = np.random.default_rng(0).standard_normal((POSTERIOR_DRAWS // 2, columns))
    whitened = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([whitened, -whitened])
