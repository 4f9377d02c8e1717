"""The public fleets with each cell's true life, and the small labs that the decisions benchmark draws from them."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fadecast.jobs.decisions.conditions import CONDITIONS
from fadecast.lstm.fade.history import CellHistory

FLEETS = (
    *("severson2019", "hust2022", "tju2022", "sunwoda2025", "harris2017", "isu_ilcc2024"),
    *("mich_formation2021", "stanford_dynamic2024", "stroebl2024", "kit2024_storage"),
)
CONDITION_COLUMNS = tuple(condition.name for condition in CONDITIONS)
CELL_COLUMNS = ("cell_id", "nominal_capacity_ah", "chemistry", "protocol", "eol_threshold", *CONDITION_COLUMNS)
# Many tests stop just short of the threshold. One that came this close ended at its last reading.
NEAR_ENOUGH = 0.005
# A record with more readings than this has one for each cycle, and dips that must be smoothed away.
MOST_CHECKUPS = 60
LAB_CELLS, GROUP_CELLS, FEWEST_GROUP_CELLS = 8, 4, 3


@dataclass(frozen=True)
class Fleet:
    """Only the cells whose life is known. Ages are in the column `age` of `cycles`."""

    cells: pd.DataFrame
    cycles: pd.DataFrame
    age: str
    histories: dict[str, CellHistory]
    lives: dict[str, float]
    all_cells: pd.DataFrame
    """With those that never ended."""

    def draw_lab(self, random: np.random.Generator) -> list[str]:
        """Up to four cells of each of two protocols, or any eight where the fleet has no such replicates."""
        protocols = self.cells.get("protocol", pd.Series("", self.cells.index))
        groups = [list(rows["cell_id"]) for _, rows in self.cells.groupby(protocols) if len(rows) >= FEWEST_GROUP_CELLS]
        if len(groups) < 2:
            return [str(name) for name in random.permutation(list(self.lives))[:LAB_CELLS]]
        pair = random.choice(len(groups), 2, replace=False)
        return [str(name) for place in pair for name in random.permutation(groups[place])[:GROUP_CELLS]]

    def cycles_until(self, last_ages: dict[str, float]) -> pd.DataFrame:
        return self.cycles[self.cycles[self.age] <= self.cycles["cell_id"].map(last_ages)]


def read_fleet(name: str) -> Fleet:
    folder = Path(os.environ.get("FADECAST_TEST_DATA", ""), "cycles", name)
    if not folder.is_dir():
        raise SystemExit(f"Set FADECAST_TEST_DATA to a folder that holds cycles/{name}/{{cells.csv,cycles.csv.gz}}.")
    cells, cycles = pd.read_csv(folder / "cells.csv").filter(CELL_COLUMNS), pd.read_csv(folder / "cycles.csv.gz")
    age = "cycle" if "cycle" in cycles else "elapsed_days"
    cycles = cycles[["cell_id", age, "discharge_capacity_ah"]].dropna()
    declared = {row["cell_id"]: row for row in cells.to_dict("records")}
    histories, lives = {}, {}
    for cell_id, rows in cycles[cycles["cell_id"].isin(declared)].groupby("cell_id"):
        cell = declared[cell_id]
        rows = rows.round({age: 0}).drop_duplicates(age)
        soh = rows["discharge_capacity_ah"].to_numpy() / cell["nominal_capacity_ah"]
        history = CellHistory(cell["cell_id"], rows[age].to_numpy(), soh, cell.get("eol_threshold", 0.8))
        if life := _true_life(history):
            histories[history.cell_id], lives[history.cell_id] = history, life
    return Fleet(cells[cells["cell_id"].isin(lives)], cycles, age, histories, lives, cells)


def _true_life(history: CellHistory) -> float | None:
    """The age at which SOH crosses the threshold, between two readings."""
    window = 5 if len(history.soh) > MOST_CHECKUPS else 1
    soh = pd.Series(history.soh).rolling(window, center=True, min_periods=1).median().to_numpy()
    down = np.flatnonzero(soh <= history.threshold)
    if not len(down):
        return float(history.cycle[-1]) if soh[-1] <= history.threshold + NEAR_ENOUGH else None
    around = [down[0], down[0] - 1]
    return float(np.interp(history.threshold, soh[around], history.cycle[around])) if down[0] else None
