"""One estimate of a group's life distribution, from which its B10 life, its verdict and its advice are all read."""

import math
from collections.abc import Sequence

import numpy as np

from fadecast.jobs.decisions.bands import FITTED_DIGITS, round_significant
from fadecast.jobs.decisions.confidence import (
    B10_SHARE,
    EVEN_CHANCE,
    MIN_LIVES_FOR_COUNT,
    Counts,
    WeibullCurve,
    binomial_tails,
    combined_confidence,
)
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.simulation import Simulation
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES
from fadecast.schemas.sentences import join_with_and

# A quantile of life is sought up to this factor beyond the longest life.
MAX_EXTRAPOLATION = 10
# This many halvings of the range of log life give the quantile to about four digits.
BISECTIONS = 18
# More than any two log lives differ, so that draws which are shifted by multiples of it do not overlap.
DRAW_SPACING = 1000.0


class LifeDistribution:
    """The distribution of life in the population that a group's cells are a sample of.

    A cell that has ended, failed or arrived dead contributes its life. A forecast cell contributes a life in each draw
    of the simulation. A censored cell counts as a survivor up to its age.

    Attributes:
        cells: The cells with a life, ended or forecast.
        censored: The cells that are known only to have outlived their age.
        log_lives: [draws, cells] of the log lives of `cells`.
        curve: The Weibull fit to those lives, or None if they are too few.
    """

    def __init__(self, cells: Sequence[CellLife], simulation: Simulation, relative_to_target: bool = False) -> None:
        """Estimate the distribution. With `relative_to_target`, ages are in multiples of each cell's target life."""
        self.cells = [cell for cell in cells if cell.has_life]
        self.censored = [cell for cell in cells if cell.is_censored]

        def divisor(cell: CellLife) -> float:
            """Return what this cell's ages are divided by: its target if ages are relative, and otherwise 1."""
            return cell.target if relative_to_target and cell.target else 1

        self.log_lives: Reals = np.log(simulation.lives_of(self.cells) / [divisor(cell) for cell in self.cells])
        self.curve = WeibullCurve.fit(self.log_lives)
        self._log_censored_ages = np.sort(np.log([cell.age / divisor(cell) for cell in self.censored]))
        ordered = np.sort(self.log_lives, axis=1)
        self._failure_counter = _FailureCounter(ordered)
        # As in a Kaplan-Meier estimate, a cell that was censored before any life ended says nothing of later ages.
        first_log_life = np.median(ordered[:, 0]) if self.cells and self.censored else -np.inf
        self._informative_cells = len(self.cells) + int(np.sum(self._log_censored_ages >= first_log_life))

    def cells_known_at(self, log_age: float) -> int:
        """Return how many cells have a measured or forecast life, or were censored at this age or later."""
        censored_earlier = int(self._log_censored_ages.searchsorted(log_age))
        return len(self.cells) + len(self.censored) - censored_earlier

    def confidences(self, log_age: float, share: float = B10_SHARE, with_curve: bool = True) -> Reals:
        """Return for each draw the confidence that at most `share` of the population ends before this age.

        Without `with_curve`, the Weibull fit is ignored, and the count of failures decides alone. If any cell is
        censored, the confidence is at least what the count would give if those cells survived, up to a half. A cell
        that was censored before the first failure is not counted for that.
        """
        failures = self._failure_counter.count_before(log_age)
        by_curve = self.curve.confidence(log_age, share) if self.curve and with_curve else EVEN_CHANCE
        cells = self.cells_known_at(log_age)
        confidences = combined_confidence(cells, failures, by_curve, share)
        if self.censored:
            # To judge by the cells that ended alone would condemn a lot whose censored cells may all last.
            if_censored_survive = binomial_tails(max(self._informative_cells, cells), share)[failures + 1]
            confidences = np.maximum(confidences, np.minimum(if_censored_survive, EVEN_CHANCE))
        return confidences

    def life_percentiles(self, share: float = B10_SHARE) -> list[float | None]:
        """Return P10, P50 and P90 of the age by which `share` of the population has ended.

        Each is None if the cells are too few, or if they set no upper limit to it.
        """
        if self.curve is None:
            return [None] * len(PERCENTILES)
        longest_observed = max([self.log_lives.max(), *self._log_censored_ages[-1:]])
        max_log_age = longest_observed + math.log(MAX_EXTRAPOLATION)
        return [self._age_with_confidence(1 - percentile / 100, share, max_log_age) for percentile in PERCENTILES]

    def _age_with_confidence(self, level: float, share: float, max_log_age: float) -> float | None:
        """Return the lower confidence bound, at this `level`, on the age by which `share` of the population has ended.

        It is found by bisection on the mean of `confidences`. The result is None if its log is past `max_log_age`.
        """
        low = math.log(min(cell.age_step for cell in self.cells))
        high = max_log_age
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            confidences = self.confidences(middle, share)
            if confidences.sum() > level * len(confidences):
                low = middle
            else:
                high = middle
        if high == max_log_age:
            return None
        return round_significant(math.exp((low + high) / 2), FITTED_DIGITS)

    def describe_basis(self) -> str:
        """Return the words for what B10 life is estimated from, such as "a count of 30 measured lives"."""
        if self.curve is None:
            return "too few cells"
        if len(self.cells) >= MIN_LIVES_FOR_COUNT:
            return f"a count of {self.describe_lives()}"
        return f"a Weibull curve and a count of {self.describe_lives()}"

    def describe_lives(self) -> str:
        """Return the number of lives of each kind, in words such as "5 measured and 15 forecast lives"."""
        measured = sum(cell.ended_at is not None for cell in self.cells)
        counts = {"measured": measured, "forecast": len(self.cells) - measured, "censored": len(self.censored)}
        kinds = join_with_and([f"{count:,} {kind}" for kind, count in counts.items() if count])
        return f"{kinds} {'life' if sum(counts.values()) == 1 else 'lives'}"


class _FailureCounter:
    """Counts the lives below an age in every draw at once.

    Each draw is shifted by its own offset, and all lie end to end in one sorted array. One call of `searchsorted` then
    serves them all, which matters because every step of every bisection needs the counts.
    """

    def __init__(self, sorted_log_lives: Reals) -> None:
        """Index [draws, cells] of log lives, sorted within each draw."""
        draws, cells = sorted_log_lives.shape
        self._offsets = DRAW_SPACING * np.arange(draws)
        self._shifted_log_lives = (sorted_log_lives + self._offsets[:, None]).ravel()
        self._draw_starts = cells * np.arange(draws)

    def count_before(self, log_age: float) -> Counts:
        """Return for each draw how many lives are shorter than this age."""
        counts: Counts = self._shifted_log_lives.searchsorted(self._offsets + log_age) - self._draw_starts
        return counts
