"""A Gaussian process for whatever moves log life besides the ageing law.

It is a sum of kernels, one for each kind of departure from the law. The lab's own cells set the size of each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.jobs.decisions.conditions import stresses_of
from fadecast.jobs.decisions.experiment import Experiment
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row

# The usual standard deviation of log life around the law, for all smooth departures together.
SMOOTH_DEVIATION = 0.3
# The same between one test point and its neighbours, as from its chamber or its channels.
POINT_DEVIATION = 0.06
# The same between the values of a label, and between those of a label of the lab's own.
LABEL_DEVIATIONS = {"protocol": 0.06, "lot": 0.08, "chemistry": 0.6, "threshold": 0.5}
LAB_LABEL_DEVIATION = 0.25
# The same for the trend over the tested range of a condition of the lab's own, of which the law knows nothing.
LAB_SLOPE_DEVIATION = 0.7
# The log of each deviation has this standard deviation around its usual value, and stays within this many of those.
DEVIATION_DOUBT = 0.5
MAX_STANDARD_SCORE = 4
# A smooth departure is alike over this many standard deviations of the tested stresses.
LENGTH_SCALE = 2.0
# Stands for the value of a label that a question leaves out.
UNSEEN = "\0unseen"


class Kernel(NamedTuple):
    """One kind of departure."""

    usual_deviation: float
    correlations: Reals
    """[rows, other rows]"""


@dataclass(frozen=True)
class Departures:
    """The kernels of one experiment. Rows are as `Experiment.completed` returns them."""

    experiment: Experiment

    def kernels(self, rows: Sequence[Row], others: Sequence[Row]) -> Iterator[Kernel]:
        """Yield each kind of departure, always in the same order."""
        yield from self._smooth_kernels(rows, others)
        is_same_point = np.eye(len(rows)) if rows is others else np.zeros((len(rows), len(others)))
        yield Kernel(POINT_DEVIATION, is_same_point)
        for label in self.experiment.varied_labels:
            usual_deviation = LABEL_DEVIATIONS.get(label, LAB_LABEL_DEVIATION)
            yield Kernel(usual_deviation, _same_label(label, rows, others))
        for condition in self.experiment.factors.lab_conditions:
            yield Kernel(LAB_SLOPE_DEVIATION, stresses_of(rows, [condition]) @ stresses_of(others, [condition]).T)

    def covariance(self, variances: Reals, rows: Sequence[Row], others: Sequence[Row]) -> Reals:
        """Return [rows, others] of covariances, given each kernel's variance."""
        total = np.zeros((len(rows), len(others)))
        for variance, kernel in zip(variances, self.kernels(rows, others), strict=True):
            total += variance * kernel.correlations
        return total

    def _smooth_kernels(self, rows: Sequence[Row], others: Sequence[Row]) -> Iterator[Kernel]:
        """Yield a kernel for each varied condition alone, and one for all conditions together.

        Those of single conditions have half of the variance. They carry over to mixes of conditions that are untested.
        """
        experiment = self.experiment
        varied_count = len(experiment.varied_ranges)
        squared_distances = np.zeros((len(rows), len(others)))
        for tested in experiment.ranges.values():
            condition = tested.condition
            spread = max(condition.stress(np.array(tested.values)).std(), condition.usual_spread)
            gaps = stresses_of(rows, [condition]) - stresses_of(others, [condition]).T
            distances = np.abs(gaps) / (LENGTH_SCALE * spread)
            squared_distances += distances**2
            if tested.is_varied:
                yield Kernel(SMOOTH_DEVIATION / (2 * varied_count) ** 0.5, np.exp(-distances))
        joint_share = 0.5 if varied_count else 1.0
        yield Kernel(SMOOTH_DEVIATION * joint_share**0.5, np.exp(-np.sqrt(squared_distances)))


def likeliest_variances(residuals: Reals, fixed_covariance: Reals, kernels: Sequence[Kernel]) -> Reals:
    """Return each kernel's variance at the peak of the marginal likelihood times a log-normal prior."""
    from scipy.optimize import minimize  # Slow to import, and a lab that asks nothing of conditions never needs it.

    usual_deviations = np.array([kernel.usual_deviation for kernel in kernels])
    correlations = np.array([kernel.correlations for kernel in kernels])

    def variances_at(scores: Reals) -> Reals:
        variances: Reals = (usual_deviations * np.exp(DEVIATION_DOUBT * scores)) ** 2
        return variances

    def cost_and_gradient(scores: Reals) -> tuple[float, Reals]:
        variances = variances_at(scores)
        covariance = fixed_covariance + np.tensordot(variances, correlations, axes=1)
        precision = np.linalg.inv(covariance)
        weights = precision @ residuals
        cost = (residuals @ weights + np.linalg.slogdet(covariance)[1] + scores @ scores) / 2
        by_variance = np.tensordot(correlations, precision - np.outer(weights, weights), axes=2)
        return cost, DEVIATION_DOUBT * variances * by_variance + scores

    bounds = [(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)] * len(kernels)
    return variances_at(minimize(cost_and_gradient, np.zeros(len(kernels)), jac=True, bounds=bounds).x)


def _same_label(label: str, rows: Sequence[Row], others: Sequence[Row]) -> Reals:
    """Return [rows, others] with 1 where two rows have the same value of a label."""
    codes: dict[str | None, int] = {}
    first, second = ([codes.setdefault(row.get(label, UNSEEN), len(codes)) for row in side] for side in (rows, others))
    return np.equal.outer(first, second).astype(np.float64)
