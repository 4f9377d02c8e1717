"""SOH by year under a mix of cycling and storage.

The parts add up by Miner's rule: each year, each uses up its share of the life that it would give alone. SOH then falls
along the cells' own curve. To add up losses instead would count twice the calendar ageing in every cycling test.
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


def projection_rows(kinds: Sequence[Wear], years: Sequence[float] = ()) -> Iterator[Row]:
    """Yield a row for each of `years`, or else for each whole year until nine cells in ten have ended.

    The first kind gives the initial SOH and the threshold.
    """
    random = np.random.default_rng(0)
    initial_soh, eol_soh, _ = np.median(kinds[0].shapes(), axis=0)
    paces, exponents = [], []
    for kind in kinds:
        shapes = kind.shapes()
        start, threshold, usual_exponent = np.median(shapes, axis=0)
        # Storage tests often end at a higher SOH, so their lives are carried on along their curve to the same loss.
        to_same_loss = ((start - threshold) / (initial_soh - eol_soh)) ** (1 / usual_exponent)
        paces.append(kind.draw_lives_per_year(random) * to_same_loss)
        exponents.append(random.choice(shapes[:, 2], DRAWS))
    life_years, exponent = 1 / np.sum(paces, axis=0), np.average(exponents, axis=0, weights=paces)
    life = percentile_columns("life_years", life_years)
    for year in years or range(min(int(life["life_years_p90"]) + 1, MOST_YEARS) + 1):
        soh = initial_soh - (initial_soh - eol_soh) * (year / life_years) ** exponent
        yield {
            "year": year,
            **percentile_columns("soh", np.maximum(soh, 0)),
            "eol_soh": eol_soh,
            "ended_probability": float(np.mean(life_years <= year)),
            **life,
        }
