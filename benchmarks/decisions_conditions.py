"""Scores `life_at` on real designed experiments, by hiding whole protocols and asking for their cells' lives.

Run `python -m benchmarks.decisions_conditions [FLEET ...]`. docs/conditions.md explains the scores.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

import fadecast
from benchmarks.decisions_fleets import CONDITION_COLUMNS, Fleet, read_fleet

FLEETS = ("isu_ilcc2024", "stroebl2024", "kit2024_storage", "kit2024_cycling", "uconn_lfp2024")
FOLDS = 4
# The other cells are shown up to these shares of the fleet's median life.
SHARES_OF_LIFE = (0.5, 1.5)


def hidden_protocols(fleet: Fleet) -> Iterator[tuple[str, list[str]]]:
    """Yields every fourth protocol in turn, and then the longest-lived quarter with all that never ended."""
    lives = fleet.all_cells["cell_id"].map(fleet.lives).fillna(np.inf).groupby(fleet.all_cells["protocol"]).median()
    for fold in range(FOLDS):
        yield "between", list(lives.index[fold::FOLDS])
    yield "milder", list(lives.index[lives >= lives[np.isfinite(lives)].quantile(0.75)])


def scores(fleet: Fleet) -> Iterator[pd.DataFrame]:
    for kind, protocols in hidden_protocols(fleet):
        shown = fleet.all_cells[~fleet.all_cells["protocol"].isin(protocols)]
        asked = fleet.cells[fleet.cells["protocol"].isin(protocols)]
        for share in SHARES_OF_LIFE:
            now = share * float(np.median(list(fleet.lives.values())))
            answer = fadecast.forecast(fleet.cycles_until(dict.fromkeys(shown["cell_id"], now)), shown)
            told, lives = answer.life_at(asked.filter(CONDITION_COLUMNS)), asked["cell_id"].map(fleet.lives)
            miss, is_held = 100 * np.log(told["life_p50"] / lives), lives.between(told["life_p10"], told["life_p90"])
            yield pd.DataFrame({"kind": kind, "error": abs(miss), "bias": miss, "held": is_held})


def main() -> None:
    by_fleet = {name: pd.concat(scores(read_fleet(name))).groupby("kind").mean() for name in sys.argv[1:] or FLEETS}
    table = pd.concat(by_fleet).unstack()
    table.loc["mean of the fleets"] = table.mean()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
