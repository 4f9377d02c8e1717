"""SOH by year under a mix of cycling and storage.

Parts of one kind add up as shares of life, by Miner's rule. Each kind then loses capacity along its own cells' curve,
and the losses of cycling and of storage add up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.jobs.decisions.conditions import Reals
from fadecast.jobs.decisions.groups import percentile_columns
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.jobs.decisions.lives import Row
from fadecast.schemas.settings.life import Use

DRAWS, MOST_YEARS = 4000, 30
# The search for the year of the end halves this range of its log so many times.
YEARS_SEARCHED, HALVINGS = (1e-4, 1e5), 24


@dataclass(frozen=True)
class Wear:
    """The parts of a use that one model answers for: those of cycling, or those of storage."""

    model: LifeModel
    parts: Sequence[Use]

    def draw_lives_per_year(self, random: np.random.Generator) -> Reals:
        """A cell that is weak in one part is weak in all, so its scatter is common to them."""
        mean, covariance = self.model.predict([part.model_dump(exclude_none=True) for part in self.parts])
        log_lives = random.multivariate_normal(mean, covariance + self.model.scatter, DRAWS, check_valid="ignore")
        lives_per_year: Reals = np.exp(-log_lives) @ [part.per_year for part in self.parts]
        return lives_per_year

    def shapes(self) -> Reals:
        """Returns [cells, 3]: the initial SOH, threshold and fade exponent of the cells like the one projected."""
        threshold, chemistry = self.model.threshold, self.parts[0].chemistry
        cells = [cell for cell in self.model.cells if cell.declared.get("threshold") == threshold]
        alike = [cell.row for cell in [cell for cell in cells if cell.declared.get("chemistry") == chemistry] or cells]
        shaped = [[row["initial_soh"], row["eol_soh"], row["fade_exponent"]] for row in alike if row["fade_exponent"]]
        # Cells that all failed suddenly show no curve, so they get a straight line.
        return np.array(sorted(shaped) or [[1.0, alike[0]["eol_soh"], 1.0]])


def projection_rows(kinds: Sequence[Wear]) -> Iterator[Row]:
    """Yields the years from 0 until nine cells in ten have ended. The first kind gives the start and the threshold."""
    random = np.random.default_rng(0)
    curves = []
    for kind in kinds:
        shapes = kind.shapes()
        start, threshold, _ = np.median(shapes, axis=0)
        curves.append((start, threshold, random.choice(shapes[:, 2], DRAWS), kind.draw_lives_per_year(random)))
    initial_soh, eol_soh, *_ = curves[0]

    def soh_after(years: float | Reals) -> Reals:
        losses = [(start - end) * (years * pace) ** exponent for start, end, exponent, pace in curves]
        soh: Reals = np.maximum(initial_soh - np.sum(losses, axis=0), 0)
        return soh

    early, late = (np.full(DRAWS, years) for years in YEARS_SEARCHED)
    for _ in range(HALVINGS):
        middle = np.sqrt(early * late)
        is_alive = soh_after(middle) > eol_soh
        early, late = np.where(is_alive, middle, early), np.where(is_alive, late, middle)
    life = percentile_columns("life_years", late)
    for year in range(min(int(life["life_years_p90"]) + 1, MOST_YEARS) + 1):
        yield {
            "year": year,
            **percentile_columns("soh", soh_after(year)),
            "eol_soh": eol_soh,
            "ended_probability": float(np.mean(late <= year)),
            **life,
        }
