"""What would settle an undecided qualification: running its cells on to some age, or else testing more cells.

Each draw of the simulation is one way in which the test may end, so the verdict is worked out ahead in each of them.
Ages and lives here are *relative*: in multiples of each cell's target life.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from fadecast.jobs.decisions.bands import Band
from fadecast.jobs.decisions.cell_groups import days_after
from fadecast.jobs.decisions.confidence import (
    CONFIDENCE,
    EVEN_CHANCE,
    MIN_LIVES_FOR_CURVE,
    WeibullCurve,
    combined_confidence,
)
from fadecast.jobs.decisions.life_distribution import LifeDistribution
from fadecast.jobs.decisions.lives import PRIOR_SCATTER, CellLife
from fadecast.jobs.decisions.simulation import convert_to_days
from fadecast.schemas.arrays import Reals

# The target life as a relative age, and the log of that.
TARGET = 1
LOG_TARGET = 0
# An age or a number of cells settles a verdict if it brings a pass or a fail in this share of the draws.
DECIDED_SHARE = 0.8
# About this many of the draws are worked through. More would change the answer little.
DRAWS_USED = 200
# The relative ages that are tried. The end of the last cell is tried too.
AGES_TRIED = (0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0)
# A lot that needs more extra cells than this has a B10 life as good as equal to its target.
MAX_EXTRA_CELLS = 1024


@dataclass(frozen=True)
class Outlook:
    """The further testing that would turn a qualification verdict of "not yet" into a pass or a fail.

    It is either an age to run the cells to, with its date, or numbers of extra cells. Every field is None if the group
    has already passed or failed.
    """

    known_at_age: float | None = None
    """The age by which the running cells should settle it, in the unit of their lives."""
    known_on: date | None = None
    """The day on which they get there, if their pace is known."""
    more_like_these: int | None = None
    """The extra cells that it takes if they fare as these did. None if no number would do."""
    more_if_none_short: int | None = None
    """The extra cells that it takes if all of them reach the target."""

    @property
    def more_cells(self) -> int | None:
        """The number of extra cells to start: `more_like_these`, or else `more_if_none_short`.

        It is None if no extra cells are advised, as when the verdict is settled or running on is enough.
        """
        return self.more_like_these or self.more_if_none_short


def forecast_outlook(distribution: LifeDistribution) -> Outlook:
    """Return the further testing that a group needs to pass or fail, given its lives in multiples of the target.

    If running the cells to their end is at least as likely as not to decide it, that is the age from
    `_first_deciding_age`. Otherwise, or if there is no such age, it is a number of extra cells.
    """
    future = _FutureOfTest(distribution)
    running = [cell for cell in (*distribution.cells, *distribution.censored) if cell.is_running]
    if running and (age := _first_deciding_age(future, running)) is not None:
        return _outlook_at_age(running, age)
    # Cells that cannot settle it are not kept on past their target, so the count of cells does not rely on that.
    at_target = future.evidence_at(TARGET)
    return Outlook(
        more_like_these=_min_count(lambda extra: at_target.decided_share(extra) >= DECIDED_SHARE, MAX_EXTRA_CELLS),
        more_if_none_short=_min_count(lambda extra: at_target.passing_share(extra) >= DECIDED_SHARE, math.inf),
    )


def combine_outlooks(outlooks: Sequence[Outlook]) -> Outlook:
    """Return the testing that several undecided lots need in all: their summed extra cells, or else the latest age."""
    if more_cells := sum(outlook.more_cells or 0 for outlook in outlooks):
        if all(outlook.more_like_these for outlook in outlooks if outlook.more_cells):
            return Outlook(more_like_these=more_cells)
        if_none_short = sum(outlook.more_if_none_short or outlook.more_cells or 0 for outlook in outlooks)
        return Outlook(more_if_none_short=if_none_short)
    days = [outlook.known_on for outlook in outlooks if outlook.known_on]
    last_day = max(days) if len(days) == len(outlooks) else None
    return Outlook(max(outlook.known_at_age or 0 for outlook in outlooks), last_day)


class _FutureSample:
    """A group's lives as they would be known later in its test, in each Monte Carlo draw."""

    def __init__(self, lives: Reals, survivors: int) -> None:
        """Count the failures and fit a Weibull distribution in each Monte Carlo draw.

        `lives` is [draws, cells], in multiples of each cell's target life. `survivors` is the number of further,
        censored cells that will have outlived their target.
        """
        self.cells = lives.shape[1] + survivors
        self.failures = np.sum(lives < TARGET, axis=1)
        self._log_lives = np.log(lives)
        self._curve = WeibullCurve.fit(self._log_lives)

    def confidences(self, extra_cells: int) -> Reals:
        """Return for each draw the confidence that B10 life meets the target, if `extra_cells` more were tested.

        The extra cells are assumed to have the same share of failures and the same spread of life as the present ones.
        """
        cells = self.cells + extra_cells
        failures = np.rint(self.failures * cells / max(self.cells, 1)).astype(np.intp)
        curve = self._curve_with(extra_cells)
        return combined_confidence(cells, failures, curve.confidence(LOG_TARGET) if curve else EVEN_CHANCE)

    def _curve_with(self, extra_cells: int) -> WeibullCurve | None:
        """Return the Weibull curve as if it rested on this many more lives, or None if they are still too few."""
        lives = self._log_lives.shape[1] + extra_cells
        if self._curve:
            return replace(self._curve, cells=lives)
        if lives < MIN_LIVES_FOR_CURVE or not self._log_lives.size:
            return None
        # One or two lives cannot show their scatter, so it is taken to be at least the prior one.
        deviation = np.maximum(self._log_lives.std(axis=1), PRIOR_SCATTER)
        return WeibullCurve(lives, self._log_lives.mean(axis=1), deviation)


@dataclass(frozen=True)
class _FutureEvidence:
    """A group's lives as they would be known at a later age, with that time's forecasts at P10 and at P90."""

    pessimistic: _FutureSample
    optimistic: _FutureSample

    def decided_share(self, extra_cells: int = 0) -> float:
        """Return the share of draws with a verdict: a pass with forecasts at P10, or a fail with them at P90.

        Any `extra_cells` are taken to fail as often and scatter as widely as the present ones.
        """
        passes = self.pessimistic.confidences(extra_cells) >= CONFIDENCE
        fails = self.optimistic.confidences(extra_cells) <= 1 - CONFIDENCE
        return float(np.mean(passes | fails))

    def passing_share(self, extra_survivors: int) -> float:
        """Return the share of draws that pass by count alone, if this many extra cells all reach the target."""
        confidences = combined_confidence(self.pessimistic.cells + extra_survivors, self.pessimistic.failures)
        return float(np.mean(confidences >= CONFIDENCE))


class _FutureOfTest:
    """A simulation of the rest of a group's test, with one outcome for each Monte Carlo draw."""

    def __init__(self, distribution: LifeDistribution) -> None:
        """Take a subset of the draws from a distribution of lives in multiples of the target life."""
        cells = distribution.cells
        targets = np.array([cell.target for cell in cells], dtype=np.float64)
        stride = max(len(distribution.log_lives) // DRAWS_USED, 1)
        self._lives = np.exp(distribution.log_lives[::stride])  # [draws, cells]
        self._ages = np.array([cell.age for cell in cells]) / targets
        self._is_running = np.array([cell.is_running for cell in cells], dtype=bool)
        # A cell that arrived dead has no `life`, so its band is the age at which it counts as ended.
        bands = np.array([cell.life or Band.exactly(cell.life_estimate) for cell in cells]).reshape(-1, 3)
        self._life_p10, self._life_p50, self._life_p90 = bands.T / targets
        self._censored = distribution.censored

    def last_age(self) -> float:
        """Return the age by which all running cells have ended in nine draws of ten.

        It is in multiples of the target life, and is at least 1.
        """
        last_ends = self._lives[:, self._is_running].max(axis=1, initial=TARGET)
        return float(np.quantile(last_ends, CONFIDENCE))

    def evidence_at(self, age: float) -> _FutureEvidence:
        """Return the lives as known once each running cell has ended, or has reached `age` times its target."""
        reached = np.minimum(np.maximum(self._ages, age), self._lives)
        survivors = 0
        for cell in self._censored:
            is_past_target = cell.age >= (cell.target or 0)
            will_reach_target = cell.is_running and age >= TARGET
            if is_past_target or will_reach_target:
                survivors += 1
        return _FutureEvidence(
            pessimistic=_FutureSample(self._later_forecasts(reached, self._life_p10), survivors),
            optimistic=_FutureSample(self._later_forecasts(reached, self._life_p90), survivors),
        )

    def _later_forecasts(self, reached: Reals, quantile_today: Reals) -> Reals:
        """Return [draws, cells] of one quantile of life, as it will be forecast at the ages `reached`.

        A later forecast is taken to be as uncertain as today's, in proportion to the life that is left. A cell that
        is not running keeps `quantile_today`.
        """
        tiny = np.finfo(float).eps
        quantile_left = np.maximum(quantile_today - self._ages, tiny)
        median_left = np.maximum(self._life_p50 - self._ages, tiny)
        forecasts = reached + (self._lives - reached) * quantile_left / median_left
        return np.where(self._is_running, forecasts, quantile_today)


def _first_deciding_age(future: _FutureOfTest, running: Sequence[CellLife]) -> float | None:
    """Return the earliest age, in multiples of the target life, by which the group is expected to pass or fail.

    That is the first of `AGES_TRIED` that gives a verdict in `DECIDED_SHARE` of the draws, or in as many as running the
    cells to their end would. Failing that, it is their end. The result is None if running them to their end would
    probably not decide it, or if all are already past their target and their expected end.
    """
    decided_in_the_end = future.evidence_at(math.inf).decided_share()
    if decided_in_the_end < EVEN_CHANCE:
        return None
    youngest_age = min(cell.age / (cell.target or 1) for cell in running)
    last_age = future.last_age()
    if last_age <= youngest_age:
        return None
    ages = [age for age in AGES_TRIED if youngest_age < age < last_age]
    required_share = min(DECIDED_SHARE, decided_in_the_end)
    index = bisect_left(ages, True, key=lambda age: future.evidence_at(age).decided_share() >= required_share)
    return ages[index] if index < len(ages) else last_age


def _min_count(is_enough: Callable[[int], bool], limit: float) -> int | None:
    """Return the smallest positive count that is enough, or None if `limit` is not enough.

    It searches by doubling and bisection, which assumes that any larger count is enough too.
    """
    too_few = 0
    enough = 1
    while not is_enough(enough):
        if enough >= limit:
            return None
        too_few = enough
        enough *= 2
    return bisect_left(range(enough), True, lo=too_few + 1, key=is_enough)


def _outlook_at_age(running: Sequence[CellLife], relative_age: float) -> Outlook:
    """Convert the age at which a group should pass or fail from multiples of the target to its unit and a date.

    The date is the day by which each running cell has reached that age or its P90 life. It is None if no cell is still
    short of the age, or if one that is has no forecast end date.
    """
    days_by_cell = []
    for cell in running:
        age_to_go = relative_age * (cell.target or 0) - cell.age
        if age_to_go <= 0:
            continue
        if cell.remaining and cell.days_left:
            age_to_go = min(age_to_go, cell.remaining.p90)
            days_by_cell.append(convert_to_days(np.array(age_to_go), cell.remaining, cell.days_left).item())
        else:
            days_by_cell.append(math.inf)
    days = max(days_by_cell, default=math.inf)
    known_on = days_after(running[0].run_date, max(days, 1)) if days < math.inf else None
    age = relative_age * max(cell.target or 0 for cell in running)
    age_step = running[0].age_step
    return Outlook(age_step * math.ceil(age / age_step), known_on)
