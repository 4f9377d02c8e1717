"""What would settle an undecided qualification: running its cells on to some age, or else more cells.

Each draw of the simulation is one way in which the test may end, so the verdict is worked out ahead in each of them.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from fadecast.jobs.decisions.cell_groups import days_after
from fadecast.jobs.decisions.confidence import CONFIDENCE, EVEN_CHANCE, FEWEST_FOR_CURVE, WeibullCurve, confidence
from fadecast.jobs.decisions.life_distribution import Account
from fadecast.jobs.decisions.lives import USUAL_SCATTER, CellLife
from fadecast.jobs.decisions.simulation import as_days
from fadecast.schemas.arrays import Reals

# An age or a number of cells settles a verdict if it does so in this share of the endings.
SETTLED_SHARE = 0.8
# The endings that are worked through. More would change the answer little.
ENDINGS = 200
# The ages that are tried, in multiples of the target life. The end of the last cell is tried too.
AGES_TRIED = (0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0)
# A lot that needs more cells than this is as good as on the limit.
MOST_MORE_CELLS = 1024


@dataclass(frozen=True)
class Outlook:
    """Either an age, with its date where the pace is known, or numbers of cells. Empty for a verdict that is in."""

    known_at_age: float | None = None
    known_on: date | None = None
    more_like_these: int | None = None
    """The cells that it takes if they fare as these did. None for a lot so near the limit that no number would do."""
    more_if_none_short: int | None = None
    """The cells that it takes if all of them reach the target."""

    @property
    def more_cells(self) -> int | None:
        """The cells to start."""
        return self.more_like_these or self.more_if_none_short


def outlook(account: Account) -> Outlook:
    """Return what would settle the verdict of an account whose lives are in multiples of their targets.

    That is the first age at which the running cells very likely settle it, or else their end, if they are more likely
    than not to settle it at all.
    """
    future = _Future(account)
    running = [cell for cell in (*account.cells, *account.censored) if cell.is_running]
    if running and (settled_in_the_end := future.at(math.inf).settled_share()) >= EVEN_CHANCE:
        nearest, last = min(cell.age / (cell.target or 1) for cell in running), future.last_age()
        ages = [age for age in AGES_TRIED if nearest < age < last]
        enough = min(SETTLED_SHARE, settled_in_the_end)
        place = bisect_left(ages, True, key=lambda age: future.at(age).settled_share() >= enough)
        if last > nearest:
            return _when(running, [*ages, last][place])
    # Cells that cannot settle it are not kept on past their target, so the count of cells does not rely on that.
    at_target = future.at(1)
    return Outlook(
        more_like_these=_fewest(lambda more: at_target.settled_share(more) >= SETTLED_SHARE, MOST_MORE_CELLS),
        more_if_none_short=_fewest(lambda more: at_target.passing_share_with_clean(more) >= SETTLED_SHARE, math.inf),
    )


def together(outlooks: Sequence[Outlook]) -> Outlook:
    """Return what would settle all of several verdicts."""
    if more_cells := sum(each.more_cells or 0 for each in outlooks):
        if all(each.more_like_these for each in outlooks if each.more_cells):
            return Outlook(more_like_these=more_cells)
        return Outlook(more_if_none_short=sum(each.more_if_none_short or each.more_cells or 0 for each in outlooks))
    days = [each.known_on for each in outlooks if each.known_on]
    last_day = max(days) if len(days) == len(outlooks) else None
    return Outlook(max(each.known_at_age or 0 for each in outlooks), last_day)


class _Sample:
    """The lives that a verdict would be read from, in each ending."""

    def __init__(self, lives: Reals, survivors: int) -> None:
        self.cells = lives.shape[1] + survivors
        self.short = np.sum(lives < 1, axis=1)
        self._log_lives = np.log(lives)
        self._curve = WeibullCurve.through(self._log_lives)

    def confidences(self, more_cells: int) -> Reals:
        """Return each ending's confidence, if more cells fall short as often and scatter as widely as these."""
        cells = self.cells + more_cells
        short = np.rint(self.short * cells / max(self.cells, 1)).astype(np.intp)
        curve = self._curve_with(more_cells)
        return confidence(cells, short, curve.confidence(0) if curve else EVEN_CHANCE)

    def _curve_with(self, more_cells: int) -> WeibullCurve | None:
        """Return the Weibull curve as if it rested on this many more lives, or None if they are still too few."""
        lives = self._log_lives.shape[1] + more_cells
        if self._curve:
            return replace(self._curve, cells=lives)
        if lives < FEWEST_FOR_CURVE or not self._log_lives.size:
            return None
        # One or two lives cannot show their scatter, so it is taken to be at least the usual one.
        return WeibullCurve(lives, self._log_lives.mean(axis=1), np.maximum(self._log_lives.std(axis=1), USUAL_SCATTER))


@dataclass(frozen=True)
class _Prospect:
    """The low and high ends of the forecasts that will be made at some later age."""

    low: _Sample
    high: _Sample

    def settled_share(self, more_cells: int = 0) -> float:
        """Return the share of endings that pass at the low end of their forecasts, or fail at the high end."""
        passes = self.low.confidences(more_cells) >= CONFIDENCE
        fails = self.high.confidences(more_cells) <= 1 - CONFIDENCE
        return float(np.mean(passes | fails))

    def passing_share_with_clean(self, more_cells: int) -> float:
        """Return the share of endings that pass by count, with this many more cells of which none falls short."""
        return float(np.mean(confidence(self.low.cells + more_cells, self.low.short) >= CONFIDENCE))


class _Future:
    """A group's possible endings. Ages and lives are in multiples of each cell's target."""

    def __init__(self, account: Account) -> None:
        cells = account.cells
        targets = np.array([cell.target for cell in cells], dtype=np.float64)
        self._lives = np.exp(account.log_lives[:: max(len(account.log_lives) // ENDINGS, 1)])
        self._ages = np.array([cell.age for cell in cells]) / targets
        self._is_running = np.array([cell.is_running for cell in cells], dtype=bool)
        # P10, P50 and P90 of each cell's life, as [3, cells].
        self._bands = np.array([cell.life or (cell.ended_at,) * 3 for cell in cells]).reshape(-1, 3).T / targets
        self._censored = account.censored

    def last_age(self) -> float:
        """Return the age by which the running cells have ended in nine endings of ten, and at least the target."""
        last_ends = self._lives[:, self._is_running].max(axis=1, initial=1)
        return float(np.quantile(last_ends, CONFIDENCE))

    def at(self, age: float) -> _Prospect:
        """Return what will be known once the running cells have got to this age, or have ended.

        A later forecast is taken to be as doubtful, as a share of the life that is left, as today's.
        """
        reached = np.minimum(np.maximum(self._ages, age), self._lives)
        left_today = np.maximum(self._bands - self._ages, np.finfo(float).eps)
        survivors = sum(cell.age >= (cell.target or 0) or (cell.is_running and age >= 1) for cell in self._censored)

        def sample(end: int) -> _Sample:
            forecasts = reached + (self._lives - reached) * left_today[end] / left_today[1]
            return _Sample(np.where(self._is_running, forecasts, self._bands[end]), survivors)

        return _Prospect(low=sample(0), high=sample(2))


def _fewest(is_enough: Callable[[int], bool], most: float) -> int | None:
    """Return a number of cells that is enough where one fewer is not, or None if even `most` are not."""
    too_few, enough = 0, 1
    while not is_enough(enough):
        if enough >= most:
            return None
        too_few, enough = enough, 2 * enough
    return bisect_left(range(enough), True, lo=too_few + 1, key=is_enough)


def _when(running: Sequence[CellLife], age_in_targets: float) -> Outlook:
    """Return this age in the cells' unit, and the day by which each has got there or has very likely ended."""
    days = []
    for cell in running:
        to_go = age_in_targets * (cell.target or 0) - cell.age
        if to_go <= 0:
            continue
        if cell.remaining and cell.days_left:
            days.append(as_days(np.array(min(to_go, cell.remaining[2])), cell.remaining, cell.days_left).item())
        else:
            days.append(math.inf)
    last_day = max(days, default=math.inf)
    day = days_after(running[0].row["run_date"], max(last_day, 1)) if last_day < math.inf else None
    age, age_step = age_in_targets * max(cell.target or 0 for cell in running), running[0].age_step
    return Outlook(age_step * math.ceil(age / age_step), day)
