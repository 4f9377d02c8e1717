"""What is known of each cell's life: measured if it has ended, and a distribution if it is forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fadecast.jobs.decisions.factors import Factors
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.use import CYCLING_CONDITIONS

Quantiles = tuple[float, ...]
"""P10, P50 and P90."""

NORMAL_P90 = NormalDist().inv_cdf(0.9)
# Real forecasts miss by far more often than a normal distribution allows. Their errors follow
# Student's t with about four degrees of freedom, whose 90th percentile is this.
ERROR_DEGREES_OF_FREEDOM, ERROR_P90 = 4, 1.5332
# The standard deviation of log life that is usual among replicates, and how many cells' worth of evidence that is.
USUAL_SCATTER, USUAL_SCATTER_WEIGHT = 0.12, 2
# A cell with one of these statuses has life ahead, even if its forecast does not say how much.
LIVING_STATUSES = ("no_crossing", "paused", "retired", "stale")


@dataclass(frozen=True)
class CellLife:
    """One cell's age, its measured or forecast life, and its target. Ages and lives are in `unit`."""

    cell_id: str
    status: str
    unit: str
    declared: Row
    """Its row of `cells`, and under `threshold` the words for where its life ends."""
    age: float
    measured_life: float | None
    remaining: Quantiles | None
    """Life left after `age`, if that is forecast."""
    days_left: Quantiles | None
    """From the run's date to its end of life, if it is running at a known pace."""
    row: Row
    """Its row of `cell_status`."""
    target: float | None
    is_dead_on_arrival: bool
    """Whether it failed before its first reading, or was never above its threshold. It then has no `life`, since it
    says nothing of wear, but it counts against its group."""
    age_step: float = 1
    """The age that one cycle or day of its test adds. No life is shorter, since lives are compared by their logs."""
    known_factors: Factors = field(default_factory=Factors)
    """The factors of its lab. `declared` has its value of each."""

    @cached_property
    def life(self) -> Quantiles | None:
        """P10, P50 and P90 of its whole life, which are equal if it is measured. None if it has neither kind."""
        if self.measured_life is not None:
            return (self.measured_life,) * len(PERCENTILES)
        return tuple(self.age + left for left in self.remaining) if self.remaining else None

    @property
    def is_stored(self) -> bool:
        """Whether it rests on a shelf. Without a `test_kind`, one counted in days does, unless it declares cycling."""
        if test_kind := self.declared.get("test_kind"):
            return bool(test_kind == "stored")
        return self.unit == "days" and not any(self.declared.get(name) for name in CYCLING_CONDITIONS)

    @property
    def has_survived(self) -> bool:
        """Whether it is known to be alive at its age. A cell with no forecast may never have been healthy."""
        return self.remaining is not None or (self.status in LIVING_STATUSES and self.age > 0)

    @property
    def is_censored(self) -> bool:
        """Whether all that is known of its life is that it is longer than its age."""
        if self.status == "too_little_history":
            return bool(self.age and self.row["soh"] and self.row["soh"] > self.row["eol_soh"])
        return self.has_survived and self.remaining is None

    @property
    def ended_at(self) -> float | None:
        """The age at which it wore out, failed or arrived dead, if it has."""
        return self.age_step if self.is_dead_on_arrival else self.measured_life

    @property
    def has_life(self) -> bool:
        """Whether it gives its group a life: it has ended, arrived dead or is forecast."""
        return self.ended_at is not None or self.remaining is not None

    @property
    def likeliest_life(self) -> float:
        """The age at which it ended, or else its median forecast. For a censored cell it is the age so far."""
        return self.life[1] if self.life else self.ended_at or self.age

    @property
    def has_reached_target(self) -> bool:
        """Whether it has been measured alive at its target."""
        is_alive = self.remaining is not None or self.is_censored
        return self.target is not None and (self.ended_at or (self.age if is_alive else 0)) >= self.target

    @property
    def is_running(self) -> bool:
        """Whether it is alive and its test has not been given up."""
        return (self.remaining is not None or self.is_censored) and self.declared.get("state") != "retired"

    @cached_property
    def factors(self) -> Row:
        """Its labels and the levels of its conditions."""
        return self.known_factors.levels(self.declared)

    @cached_property
    def conditions(self) -> tuple[str, ...]:
        """A key of its unit, factors and kind of test. Two cells have the same key only if they are replicates."""
        return self.unit, *map(str, self.factors.values()), str(self.is_stored)

    @cached_property
    def target_probability(self) -> float | None:
        """The probability that its life is at least its target, if it has one."""
        return self.probability_of_reaching(self.target) if self.target else None

    def probability_of_reaching(self, age: float) -> float | None:
        """Return the probability that its life is at least `age`, or None if nothing tells.

        Its error follows Student's t through the three quantiles, on the scale that makes a surprise the likelier: the
        log of its whole life below the median, so that it may end at any time, and of its remaining life above.
        """
        if self.ended_at is not None:
            return float(self.ended_at >= age)
        if self.age >= age and (self.remaining or self.is_censored):
            return 1.0
        if self.remaining is None:
            return None
        low, median, high = self.remaining
        if age < self.age + median:
            margin = math.log((self.age + median) / age)
            half_band = math.log((self.age + median) / max(self.age + low, self.age_step))
        else:
            margin = math.log((median + self.age_step) / (age - self.age + self.age_step))
            half_band = math.log((high + self.age_step) / (median + self.age_step))
        return _error_cdf(ERROR_P90 * margin / max(half_band, math.ulp(1)))

    @property
    def test_kind(self) -> str:
        """`cycled` or `stored`."""
        return "stored" if self.is_stored else "cycled"


def scatter_variance(log_lives: Sequence[Reals]) -> float:
    """Returns the variance of log life within these sets of replicates, leaning on the usual one where they are few."""
    squares = sum(np.sum((each - each.mean()) ** 2) for each in log_lives) + USUAL_SCATTER_WEIGHT * USUAL_SCATTER**2
    return float(squares / (sum(len(each) - 1 for each in log_lives) + USUAL_SCATTER_WEIGHT))


def _error_cdf(error: float) -> float:
    """Return Student's distribution function, in its closed form for four degrees of freedom."""
    sine = error / math.hypot(error, math.sqrt(ERROR_DEGREES_OF_FREEDOM))
    return 0.5 + sine * (3 - sine**2) / 4
