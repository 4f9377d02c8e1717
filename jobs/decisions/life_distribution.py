"""One account of a group's life, from every one of its cells. B10, qualification and advice are all read off it."""

import math
from collections.abc import Sequence

import numpy as np

from fadecast.jobs.decisions.confidence import (
    B10_SHARE,
    EVEN_CHANCE,
    FEWEST_FOR_COUNT,
    WeibullCurve,
    binomial_tails,
    confidence,
)
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.simulation import Simulation
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES
from fadecast.schemas.sentences import join_with_and

# A percentile of life is sought up to this factor beyond the longest life, by halving the range this many times.
FURTHEST_EXTRAPOLATION, BISECTIONS = 10, 18
# Further apart than any two log lives, so that the sorted lives of all draws can be searched as one array.
DRAW_SPACING = 1000.0


class Account:
    """What a group's cells tell of the life of all cells of their kind.

    A cell that has ended, failed or arrived dead gives its life. A forecast cell gives a life in each draw of the
    simulation. A censored cell counts as a survivor up to its age.
    """

    def __init__(self, cells: Sequence[CellLife], simulation: Simulation, in_targets: bool = False) -> None:
        """With `in_targets`, each cell's life is counted in multiples of its own target."""
        self.cells = [cell for cell in cells if cell.has_life]
        """Those with a life, ended or forecast."""
        self.censored = [cell for cell in cells if cell.is_censored]

        def unit(cell: CellLife) -> float:
            return (in_targets and cell.target) or 1

        self.log_lives: Reals = np.log(simulation.lives_of(self.cells) / [unit(cell) for cell in self.cells])
        """[draws, cells]"""
        self.curve = WeibullCurve.through(self.log_lives)
        self._log_bounds = np.sort(np.log([cell.age / unit(cell) for cell in self.censored]))
        # All draws lie end to end in one sorted array, so that one search counts the short lives of each.
        ordered = np.sort(self.log_lives, axis=1)
        self._offsets = DRAW_SPACING * np.arange(len(ordered))
        self._searchable = (ordered + self._offsets[:, None]).ravel()
        self._first_places = len(self.cells) * np.arange(len(ordered))
        # As in a Kaplan-Meier estimate, a cell that was censored before any life ended says nothing of later ages.
        first_end = np.median(ordered[:, 0]) if self.cells and self.censored else -np.inf
        self._cells_at_most = len(self.cells) + int(np.sum(self._log_bounds >= first_end))

    def cells_known_at(self, log_age: float) -> int:
        """Return how many cells have a life, or are known to have outlived this age."""
        return len(self.cells) + len(self._log_bounds) - int(self._log_bounds.searchsorted(log_age))

    def confidences(self, log_age: float, share: float = B10_SHARE, with_curve: bool = True) -> Reals:
        """Return each draw's confidence that at most `share` of all such cells end before this age."""
        short = self._searchable.searchsorted(self._offsets + log_age) - self._first_places
        by_curve = self.curve.confidence(log_age, share) if self.curve and with_curve else EVEN_CHANCE
        cells = self.cells_known_at(log_age)
        result = confidence(cells, short, by_curve, share)
        if self.censored:
            # To judge by the cells that ended alone would condemn a lot whose censored cells may all last.
            if_they_last = binomial_tails(max(self._cells_at_most, cells), share)[short + 1]
            result = np.maximum(result, np.minimum(if_they_last, EVEN_CHANCE))
        return result

    def life_percentiles(self, share: float = B10_SHARE) -> list[float | None]:
        """Return P10, P50 and P90 of the age by which `share` of all such cells have ended.

        Each is None if the cells are too few, or if they set no limit to it.
        """
        if self.curve is None:
            return [None] * len(PERCENTILES)
        longest = max([self.log_lives.max(), *self._log_bounds[-1:]]) + math.log(FURTHEST_EXTRAPOLATION)
        return [self._age_with_confidence(1 - percentile / 100, share, longest) for percentile in PERCENTILES]

    def _age_with_confidence(self, level: float, share: float, longest: float) -> float | None:
        """Return the age at which `confidences` falls to `level`, or None if that is past the log age `longest`."""
        low, high = math.log(min(cell.age_step for cell in self.cells)), longest
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            confidences = self.confidences(middle, share)
            if confidences.sum() > level * len(confidences):
                low = middle
            else:
                high = middle
        return None if high == longest else float(f"{math.exp((low + high) / 2):.4g}")

    def basis(self) -> str:
        """Return the words for what B10 is read from."""
        if self.curve is None:
            return "too few cells"
        if len(self.cells) >= FEWEST_FOR_COUNT:
            return f"a count of {self.kinds_of_life()}"
        return f"a Weibull curve and a count of {self.kinds_of_life()}"

    def kinds_of_life(self) -> str:
        """Return words such as "5 measured and 15 forecast lives"."""
        measured = sum(cell.ended_at is not None for cell in self.cells)
        counts = {"measured": measured, "forecast": len(self.cells) - measured, "censored": len(self.censored)}
        kinds = join_with_and([f"{count:,} {kind}" for kind, count in counts.items() if count])
        return f"{kinds} {'life' if sum(counts.values()) == 1 else 'lives'}"
