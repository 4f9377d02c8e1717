"""The Bayesian regression of log life on the signals, averaged over hypotheses by their evidence.

Each hypothesis is a Gaussian process with unknown noise. It starts either from the network's forecast or from the mean
of all forecasts, and lets one signal lead while the others add a little. Three more hypotheses say that no signal tells
anything. While those explain the reference cells best, the network's forecast stays as it is.

The *log shift* is the signal `signals.CURVE_SHIFT`: the log of how far the discharge curve has moved since early life.

The constants were chosen on Severson's training cells, HUST, TJU and cells aged in PyBaMM. Variances are given as
multiples of the noise variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.schemas.arrays import Reals

# Prior weights of the hypotheses: the network is right; it is off, but not as any signal says; a signal leads.
WEIGHT_OF_NETWORK, WEIGHT_OF_NO_SIGNAL, WEIGHT_OF_SIGNALS = 0.5, 0.3, 0.5
# Of the last two, this share starts from the network's forecast.
SHARE_FROM_NETWORK = 0.3
# Where there are curves, this share says that log life falls along a straight line as the log of their shift rises.
SHARE_OF_SHIFT_LINE = 0.75
# If damage grew in step with age, that line would have a slope of -1. The shift is only a sign of it, so less.
SHIFT_SLOPE, SHIFT_SLOPE_VARIANCE = -0.6, 4.0
# The line goes on for this much log shift beyond the reference cells. More is likelier a change of test than wear.
SHIFT_REACH = 1.0
# The variance of a leading signal's effect, and of all the signals' small effects together.
LEAD_VARIANCE, SMALL_EFFECTS_VARIANCE = 3.0, 1.5
# In standard deviations of a signal. Its effect is nearly straight over this distance, and dies away beyond it.
LENGTH_SCALE = 3.0
# The prior guess of the noise counts as this many cells.
NOISE_PRIOR_CELLS = 2
# From P10 to P90 of a normal distribution, in standard deviations.
BAND_WIDTH_STDS = 2.563


class LogLives(NamedTuple):
    """Normal distributions of the log of some cells' lives."""

    median: Reals
    variance: Reals


class SignalEstimate(NamedTuple):
    """What the signals and the network together say of some cells."""

    log_lives: LogLives
    effects: Reals
    """[cells, signals]: how far each signal moved the mean from the network's. They add up to the whole move."""


class PriorBelief(NamedTuple):
    """What a hypothesis believes before it sees any signal."""

    trust: float
    """1 to start from the network's forecast, and 0 to start from the mean of its forecasts."""
    offset_variance: float
    """The prior variance of an error in log life that all cells share."""
    noise_share: float
    """The prior guess of the noise, as a share of the network's typical standard deviation."""


NETWORK_AS_IT_IS = PriorBelief(trust=1, offset_variance=0, noise_share=1)
FROM_NETWORK = PriorBelief(trust=1, offset_variance=0.3, noise_share=1)
FROM_MEAN = PriorBelief(trust=0, offset_variance=2, noise_share=0.4)


class Hypothesis(NamedTuple):
    """One account of how log life depends on the signals, with its prior weight."""

    weight: float
    belief: PriorBelief
    lead: int | None = None
    """The index of the signal that leads. With none, no signal has any effect."""
    is_shift_line: bool = False
    """Whether the lead is the log shift of the discharge curve, and acts along a straight line."""


@dataclass(frozen=True)
class SignalRegression:
    """The regression at one age. Arrays have a row for each reference cell."""

    signals: Reals
    """[references, signals], NaN where a cell lacks one. Each signal must vary among the cells."""
    shift_index: int | None
    """Which signal is the log shift of the discharge curve, if any is. Every cell must then have it."""
    forecasts: LogLives
    """The network's forecast of each reference cell from that age, made without seeing its future."""
    outcomes: LogLives
    """What has since become known. The variance is zero for a measured life."""

    def estimate(self, signals: Reals, forecasts: LogLives) -> SignalEstimate:
        """Return the estimate for other cells of that age, from their [cells, signals] and the network's forecasts."""
        hypotheses = list(_hypotheses(self.signals.shape[1], self.shift_index))
        processes = _GaussianProcesses(self, hypotheses, signals, forecasts)
        weights = processes.posterior_weights()  # [hypotheses]
        means, variances = processes.predictions()  # [hypotheses, cells]

        has_lead = np.array([hypothesis.lead is not None for hypothesis in hypotheses])[:, None]
        moves = np.where(has_lead, means - forecasts.median, 0)
        variances = np.where(has_lead, variances, forecasts.variance)
        move = weights @ moves
        variance = weights @ (variances + (moves - move) ** 2)

        # The lead is credited with all of its hypothesis's move that the other signals do not explain.
        effects = processes.effects()  # [hypotheses, cells, signals]
        for index, hypothesis in enumerate(hypotheses):
            if hypothesis.lead is not None:
                effects[index, :, hypothesis.lead] += moves[index] - effects[index].sum(axis=1)
        return SignalEstimate(LogLives(forecasts.median + move, variance), np.tensordot(weights, effects, 1))


def _hypotheses(signal_count: int, shift_index: int | None) -> Iterator[Hypothesis]:
    """Yield each candidate model of log life for Bayesian model averaging. Their prior weights need not sum to one."""
    yield Hypothesis(WEIGHT_OF_NETWORK, NETWORK_AS_IT_IS)
    for belief, share in ((FROM_NETWORK, SHARE_FROM_NETWORK), (FROM_MEAN, 1 - SHARE_FROM_NETWORK)):
        yield Hypothesis(WEIGHT_OF_NO_SIGNAL * share, belief)
        weight = WEIGHT_OF_SIGNALS * share
        if shift_index is not None:
            yield Hypothesis(weight * SHARE_OF_SHIFT_LINE, belief, shift_index, is_shift_line=True)
            weight *= 1 - SHARE_OF_SHIFT_LINE
        for lead in range(signal_count):
            yield Hypothesis(weight / signal_count, belief, lead)


class _GaussianProcesses:
    """The Gaussian process of every hypothesis, fitted to the reference cells.

    An axis of "all cells" has the reference cells first, and then the query cells, whose lives are to be estimated.
    """

    def __init__(
        self, regression: SignalRegression, hypotheses: Sequence[Hypothesis], signals: Reals, forecasts: LogLives
    ) -> None:
        """Fit each hypothesis to the reference cells, for query cells with these signals and network forecasts."""
        count, signal_count = regression.signals.shape
        self._reference_count = count
        self._prior_weights = np.array([hypothesis.weight for hypothesis in hypotheses])
        # Each of these four is [hypotheses, 1].
        trust, offset_variance, noise_share = np.array([hypothesis.belief for hypothesis in hypotheses]).T[..., None]
        is_line = np.array([hypothesis.is_shift_line for hypothesis in hypotheses])[:, None]

        all_signals = np.vstack([regression.signals, signals])
        network_mean, network_variance = np.hstack([regression.forecasts, forecasts])
        typical_mean, typical_variance = np.mean(regression.forecasts, axis=1)
        shift = _centred_shift(all_signals, regression.shift_index, count)

        # [hypotheses, all cells]. The network's forecast already follows the shift in part, so it gets no slope.
        self._prior_means = typical_mean + trust * (network_mean - typical_mean)
        self._prior_means += is_line * (1 - trust) * SHIFT_SLOPE * shift
        self._noise = np.sqrt(network_variance / typical_variance) ** trust
        self._noise_guess = noise_share[:, 0] ** 2 * typical_variance

        self._signal_variances = np.array([_signal_variances(hypothesis, signal_count) for hypothesis in hypotheses])
        self._signal_kernels, signal_diagonals = _signal_kernels(all_signals, count)
        slope_variance = SHIFT_SLOPE_VARIANCE * is_line
        # [hypotheses, all cells, references], and the variance of each cell with itself.
        self._kernels = np.tensordot(self._signal_variances, self._signal_kernels, 1) + offset_variance[..., None]
        self._kernels += slope_variance[..., None] * np.outer(shift, shift[:count])
        self._kernel_diagonals = self._signal_variances @ signal_diagonals + offset_variance + slope_variance * shift**2

        noise = self._noise[:, :count] + regression.outcomes.variance / self._noise_guess[:, None]
        self._covariances = self._kernels[:, :count] + noise[..., None] * np.eye(count)
        self._precisions = np.linalg.inv(self._covariances)
        residuals = regression.outcomes.median - self._prior_means[:, :count]
        self._coefficients = np.einsum("hij,hj->hi", self._precisions, residuals)
        self._squared_errors = NOISE_PRIOR_CELLS * self._noise_guess + (self._coefficients * residuals).sum(axis=1)

    def posterior_weights(self) -> Reals:
        """Return how likely each hypothesis is, given the reference cells' lives."""
        log_weights = np.log(self._prior_weights) - np.linalg.slogdet(self._covariances).logabsdet / 2
        log_weights += NOISE_PRIOR_CELLS / 2 * np.log(self._noise_guess)
        log_weights -= (NOISE_PRIOR_CELLS + self._reference_count) / 2 * np.log(self._squared_errors)
        weights: Reals = np.exp(log_weights - log_weights.max())
        return weights / float(weights.sum())

    def predictions(self) -> tuple[Reals, Reals]:
        """Return the mean and variance of each query cell's log life, as [hypotheses, query cells]."""
        queries = slice(self._reference_count, None)
        kernels = self._kernels[:, queries]
        means = self._prior_means[:, queries] + np.einsum("hcj,hj->hc", kernels, self._coefficients)
        explained = (kernels @ self._precisions * kernels).sum(axis=2)
        noise_variance = self._squared_errors / (NOISE_PRIOR_CELLS + self._reference_count - 2)
        relative_variances = self._kernel_diagonals[:, queries] - explained + self._noise[:, queries]
        return means, noise_variance[:, None] * relative_variances

    def effects(self) -> Reals:
        """Return what each signal's kernel adds to the mean, as [hypotheses, query cells, signals]."""
        unscaled = np.tensordot(self._coefficients, self._signal_kernels[:, self._reference_count :], (1, 2))
        effects: Reals = (self._signal_variances[..., None] * unscaled).transpose(0, 2, 1)
        return effects


def _signal_variances(hypothesis: Hypothesis, signal_count: int) -> Reals:
    """Return the prior variance of each signal's effect under this hypothesis, as [signals]."""
    if hypothesis.lead is None:
        return np.zeros(signal_count)
    variances = np.full(signal_count, SMALL_EFFECTS_VARIANCE / max(signal_count, 2))
    if not hypothesis.is_shift_line:
        variances[hypothesis.lead] += LEAD_VARIANCE
    return variances


def _centred_shift(signals: Reals, shift_index: int | None, reference_count: int) -> Reals:
    """Return the column `shift_index` of `signals` [cells, signals], less its mean over the reference cells.

    Those are the first rows. Values far outside their range are clipped. With no such column, the result is zeros.
    """
    if shift_index is None:
        return np.zeros(len(signals))
    known = signals[:reference_count, shift_index]
    within_reach = np.clip(signals[:, shift_index], known.min() - SHIFT_REACH, known.max() + SHIFT_REACH)
    return within_reach - float(known.mean())


def _signal_kernels(signals: Reals, reference_count: int) -> tuple[Reals, Reals]:
    """Return each signal's squared-exponential kernel, centred on the reference cells, which are the first rows.

    The first array is [signals, cells, references]. The second is [signals, cells]: each cell with itself.
    """
    ranked = np.sort(signals[:reference_count], axis=0)  # NaN sorts last.
    last = np.isfinite(ranked).sum(axis=0) - 1
    columns = np.arange(signals.shape[1])
    rows = np.rint(np.outer([0, 0.1, 0.5, 0.9, 1], last)).astype(int)  # [quantiles, signals]
    lowest, low, median, high, highest = ranked[rows, columns]
    # Quantiles keep one wild cell from squeezing the others together.
    spread = np.where(high > low, high - low, highest - lowest) / BAND_WIDTH_STDS
    standard = np.nan_to_num((signals - median) / spread).T
    distances = standard[:, :, None] - standard[:, None, :reference_count]  # [signals, cells, references]
    kernels = LENGTH_SCALE**2 * np.exp(-((distances / LENGTH_SCALE) ** 2) / 2)
    cell_means = kernels.mean(axis=2)
    grand_mean = cell_means[:, :reference_count].mean(axis=1, keepdims=True)
    centred = kernels - cell_means[:, :, None] - cell_means[:, None, :reference_count] + grand_mean[..., None]
    return centred, LENGTH_SCALE**2 - 2 * cell_means + grand_mean
