"""Simulates lots whose true B10 life is known, and counts how often each verdict is given.

Run `python -m benchmarks.decisions_verdicts`. docs/decisions.md explains the scores.
"""

import argparse
from collections.abc import Callable
from datetime import date
from statistics import NormalDist

import numpy as np
import pandas as pd

from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.qualification import Qualification
from fadecast.jobs.decisions.simulation import simulate
from fadecast.schemas.arrays import Reals

TARGET = 1000
SIZES = (3, 5, 8, 12, 16, 21, 22, 30, 38, 45, 60)

Population = Callable[[np.random.Generator, int], Reals]
"""Draws the lives of this many cells."""


def weibull(shape: float, b10: float = TARGET) -> Population:
    """Return a Weibull population with this B10 life."""
    return lambda random, cells: b10 / (-np.log(0.9)) ** (1 / shape) * random.weibull(shape, cells)


def lognormal(deviation: float) -> Population:
    """Return a lognormal population whose B10 life is the target."""
    return lambda random, cells: TARGET * random.lognormal(NormalDist().inv_cdf(0.9) * deviation, deviation, cells)


def with_early_failures(share: float) -> Population:
    """Return a population in which `share` of the cells fail at a uniformly random age before the target life.

    The others wear out far past the target.
    """

    def draw(random: np.random.Generator, cells: int) -> Reals:
        """Draw the lives of this many cells."""
        is_early = random.random(cells) < share
        return np.where(is_early, random.uniform(1, TARGET, cells), weibull(12, 2 * TARGET)(random, cells))

    return draw


# Populations whose B10 life is exactly the target.
AT_THE_LIMIT = {
    "Weibull, shape 1.5": weibull(1.5),
    "Weibull, shape 5": weibull(5),
    "Weibull, shape 15": weibull(15),
    "lognormal, deviation 0.1": lognormal(0.1),
    "lognormal, deviation 0.5": lognormal(0.5),
}
OTHERS = {
    "10 % early failures": with_early_failures(0.1),
    "20 % early failures": with_early_failures(0.2),
    "Weibull, shape 8, B10 at 1.3 targets": weibull(8, 1.3 * TARGET),
    "Weibull, shape 8, B10 at 2 targets": weibull(8, 2 * TARGET),
}


def verdict_on(lives: Reals) -> str:
    """Return the verdict on a lot whose cells have all been run to these lives."""
    run_date = date(2026, 1, 1)
    cells = [
        CellLife(
            cell_id=str(number),
            status="past_end_of_life",
            unit="cycles",
            run_date=run_date,
            age=life,
            measured_life=life,
            target=TARGET,
        )
        for number, life in enumerate(np.maximum(lives, 1).tolist())
    ]
    return Qualification(cells, simulate(cells), Maturity(cells)).verdict


def verdict_shares(population: Population, cells: int, lots: int) -> dict[str, float]:
    """Return the shares of lots of this many cells that pass and that fail."""
    random = np.random.default_rng(cells)
    verdicts = [verdict_on(population(random, cells)) for _ in range(lots)]
    return {verdict: verdicts.count(verdict) / lots for verdict in ("pass", "fail")}


def main() -> None:
    """Print how often lots of each population and size pass and fail."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lots", type=int, default=4000, help="lots of each size and population")
    lots = parser.parse_args().lots
    populations = AT_THE_LIMIT | OTHERS
    shares = {(name, cells): verdict_shares(each, cells, lots) for name, each in populations.items() for cells in SIZES}
    for verdict, column in pd.DataFrame(shares).T.items():
        table = 100 * column.unstack().loc[list(populations)]
        print(f"Per cent of lots that {verdict}, by their number of cells", table.round(1).to_string(), "", sep="\n")


if __name__ == "__main__":
    main()
