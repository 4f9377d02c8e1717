"""What is known of each cell's life: a measured value if it has ended, and a distribution if it is forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from fadecast.jobs.decisions.bands import Band
from fadecast.jobs.decisions.factors import Factors, FactorValues
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.use import CYCLING_CONDITIONS

# Real forecasts have large errors far more often than a normal distribution allows. The errors follow Student's t with
# about four degrees of freedom.
ERROR_DEGREES_OF_FREEDOM = 4
# The 90th percentile of that distribution.
ERROR_P90 = 1.5332
# The prior standard deviation of log life among replicates, and the degrees of freedom that this prior is worth.
PRIOR_SCATTER = 0.12
PRIOR_SCATTER_WEIGHT = 2
# A cell with one of these statuses has life ahead, even if its forecast does not say how much.
LIVING_STATUSES = ("no_crossing", "paused", "retired", "stale")

ReplicateKey = tuple[str, ...]
"""A key that two cells share only if they are replicates: tested alike in every factor."""


@dataclass(frozen=True)
class FadeSummary:
    """How far a cell has faded. A value is None if the cell has too few readings to give it."""

    initial_soh: float | None = None
    soh: float | None = None
    """The SOH at its latest reading."""
    eol_soh: float | None = None
    """The SOH at which its life ends."""
    exponent: float | None = None
    """Its loss of SOH grows as age to this power."""
    cycles_or_days: float | None = None
    """Its age in cycles, or in days if its log counts days, whatever unit its life is in."""

    @property
    def is_above_threshold(self) -> bool:
        """Whether the latest SOH is known, and above the SOH at end of life."""
        return self.soh is not None and self.eol_soh is not None and self.soh > self.eol_soh


@dataclass(frozen=True, kw_only=True)
class CellLife:
    """One cell's age, its measured or forecast life, and its target. Ages and lives are in `unit`."""

    cell_id: str
    status: str
    unit: str
    run_date: date
    age: float
    measured_life: float | None = None
    remaining: Band | None = None
    """The life left after `age`, if that is forecast."""
    days_left: Band | None = None
    """The days from `run_date` to its end of life, if it is running at a known pace."""
    target: float | None = None
    is_dead_on_arrival: bool = False
    """Whether it failed before its first reading, or was never above its threshold. It then has no `life`, since it
    says nothing about wear, but it counts as a failure of its group."""
    age_step: float = 1
    """The age that one cycle or day of its test adds. No life is shorter, since lives are compared by their logs."""
    fade: FadeSummary = field(default_factory=FadeSummary)
    factors: Factors = field(default_factory=Factors)
    """The factors of its lab. `declared` has its value of each."""
    declared: FactorValues = field(default_factory=dict)
    """Its row of `cells`, plus the lab's own factors and `threshold`. The keys therefore differ between labs."""
    status_row: Row = field(default_factory=dict)
    """Its row of `cell_status` with the ages filled in, for writing back to that table."""

    @cached_property
    def life(self) -> Band | None:
        """P10, P50 and P90 of its whole life, all equal if it is measured. None if neither measured nor forecast."""
        if self.measured_life is not None:
            return Band.exactly(self.measured_life)
        if self.remaining is None:
            return None
        return Band(*(self.age + left for left in self.remaining))

    @property
    def chemistry(self) -> str | None:
        """Its declared chemistry."""
        return self.declared.get("chemistry")

    @property
    def lot(self) -> str | None:
        """Its declared lot."""
        return self.declared.get("lot")

    @property
    def threshold(self) -> str:
        """Where its life ends, in words such as "80 % of nominal capacity"."""
        threshold: str = self.declared["threshold"]
        return threshold

    @property
    def is_retired(self) -> bool:
        """Whether `cells.csv` says that its test was stopped for good."""
        return self.declared.get("state") == "retired"

    @property
    def has_readings(self) -> bool:
        """Whether any capacity has been measured, so that it has an age."""
        return self.status_row["age"] is not None

    @property
    def is_stored(self) -> bool:
        """Whether it is in a storage test.

        With no declared `test_kind`, that is so if its life is in days and it declares no condition of cycling.
        """
        if test_kind := self.declared.get("test_kind"):
            return bool(test_kind == "stored")
        return self.unit == "days" and not any(self.declared.get(name) for name in CYCLING_CONDITIONS)

    @property
    def test_kind(self) -> str:
        """The kind of its test: `cycled` or `stored`."""
        return "stored" if self.is_stored else "cycled"

    @property
    def is_known_alive(self) -> bool:
        """Whether its forecast or its status shows it to be alive at its age."""
        return self.remaining is not None or (self.status in LIVING_STATUSES and self.age > 0)

    @property
    def is_censored(self) -> bool:
        """Whether it is a right-censored observation: all that is known is that its life exceeds its age."""
        if self.status == "too_little_history":
            return bool(self.age) and self.fade.is_above_threshold
        return self.is_known_alive and self.remaining is None

    @property
    def ended_at(self) -> float | None:
        """The age at which it wore out or failed, or one `age_step` if it arrived dead. None if it has not ended."""
        return self.age_step if self.is_dead_on_arrival else self.measured_life

    @property
    def has_life(self) -> bool:
        """Whether its life is measured or forecast. A cell that was dead on arrival counts as measured."""
        return self.ended_at is not None or self.remaining is not None

    @property
    def life_estimate(self) -> float:
        """The age at which it ended, or else its median forecast life. For a censored cell it is the age so far."""
        if self.life:
            return self.life.p50
        return self.ended_at or self.age

    @property
    def has_reached_target(self) -> bool:
        """Whether it has been measured alive at its target life."""
        if self.target is None:
            return False
        is_alive = self.remaining is not None or self.is_censored
        age_survived = self.ended_at or (self.age if is_alive else 0)
        return age_survived >= self.target

    @property
    def is_running(self) -> bool:
        """Whether it is alive and not retired."""
        return (self.remaining is not None or self.is_censored) and not self.is_retired

    @cached_property
    def factor_levels(self) -> dict[str, str | int | None]:
        """Its labels, and its conditions rounded to levels, by the name of the factor."""
        return self.factors.levels(self.declared)

    @cached_property
    def replicate_key(self) -> ReplicateKey:
        """Its unit, factor levels and kind of test, as a key that only its replicates share."""
        return self.unit, *map(str, self.factor_levels.values()), str(self.is_stored)

    @cached_property
    def target_probability(self) -> float | None:
        """The probability that its life is at least its target. None without a target, or if nothing is known."""
        return self.survival_probability(self.target) if self.target else None

    def survival_probability(self, age: float) -> float | None:
        """Return the probability that its life is at least `age`, or None if nothing is known of that.

        The forecast's error follows Student's t through the three quantiles, on whichever scale gives the heavier tail.
        Below the median that is the log of the whole life, so the cell may end at any time. Above the median it is the
        log of the remaining life.
        """
        if self.ended_at is not None:
            return float(self.ended_at >= age)
        if self.age >= age and (self.remaining or self.is_censored):
            return 1.0
        if self.remaining is None:
            return None
        median = self.remaining.p50
        if age < self.age + median:
            log_margin = math.log((self.age + median) / age)
            half_band = log_half_band_below(self.remaining, self.age, self.age_step)
        else:
            log_margin = math.log((median + self.age_step) / (age - self.age + self.age_step))
            half_band = log_half_band_above(self.remaining, self.age_step)
        nonzero_half_band = max(half_band, math.ulp(1))
        return _student_t_cdf(ERROR_P90 * log_margin / nonzero_half_band)


def log_half_band_below(remaining: Band, age: float, age_step: float) -> float:
    """Return log(P50 / P10) of a cell's whole life, given its age and the forecast of its `remaining` life."""
    return math.log((age + remaining.p50) / max(age + remaining.p10, age_step))


def log_half_band_above(remaining: Band, age_step: float) -> float:
    """Return log(P90 / P50) of a forecast of `remaining` life. One `age_step` is added to each, to keep it finite."""
    return math.log((remaining.p90 + age_step) / (remaining.p50 + age_step))


def scatter_variance(log_lives: Sequence[Reals]) -> float:
    """Return the pooled variance of log life within sets of replicates, shrunk towards the prior scatter.

    `log_lives` has one array for each set.
    """
    sum_of_squares = sum(np.sum((replicates - replicates.mean()) ** 2) for replicates in log_lives)
    degrees_of_freedom = sum(len(replicates) - 1 for replicates in log_lives)
    prior_sum_of_squares = PRIOR_SCATTER_WEIGHT * PRIOR_SCATTER**2
    return float((sum_of_squares + prior_sum_of_squares) / (degrees_of_freedom + PRIOR_SCATTER_WEIGHT))


def _student_t_cdf(value: float) -> float:
    """Return the cumulative distribution function of Student's t, in its closed form for four degrees of freedom."""
    sine = value / math.hypot(value, math.sqrt(ERROR_DEGREES_OF_FREEDOM))
    return 0.5 + sine * (3 - sine**2) / 4
