"""The public fleets with each cell's true life, and the small labs that the decisions benchmark draws from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.accuracy_fleets import MAX_CHECKUPS, SMOOTHING_WINDOW, THRESHOLD, fleet_folder
from fadecast.jobs.decisions.conditions import CONDITIONS
from fadecast.lstm.fade.history import CellHistory

FLEETS = (
    *("severson2019", "hust2022", "tju2022", "sunwoda2025", "harris2017", "isu_ilcc2024"),
    *("mich_formation2021", "stanford_dynamic2024", "stroebl2024", "kit2024_storage"),
)
CONDITION_COLUMNS = tuple(condition.name for condition in CONDITIONS)
CELL_COLUMNS = ("cell_id", "nominal_capacity_ah", "chemistry", "protocol", "eol_threshold", *CONDITION_COLUMNS)
# Many tests stop just short of the threshold. One that came this close ended at its last reading.
END_TOLERANCE_SOH = 0.005
# The cells of a drawn lab, and of each of its two protocols. A protocol with fewer than the minimum is not drawn.
LAB_CELLS = 8
GROUP_CELLS = 4
MIN_GROUP_CELLS = 3


@dataclass(frozen=True)
class PublicFleet:
    """A public fleet. `cells`, `histories` and `lives` hold only the cells whose life is known.

    `age` is the name of the column of `cycles` that holds the ages.
    """

    cells: pd.DataFrame
    cycles: pd.DataFrame
    age: str
    histories: dict[str, CellHistory]
    lives: dict[str, float]
    all_cells: pd.DataFrame
    """Like `cells`, but with those that never ended too."""

    def draw_lab(self, random: np.random.Generator) -> list[str]:
        """Return the cell ids of a random small lab: up to four cells from each of two protocols.

        If fewer than two protocols have `MIN_GROUP_CELLS` cells, it is any eight cells.
        """
        protocols = self.cells.get("protocol", pd.Series("", self.cells.index))
        groups = [list(rows["cell_id"]) for _, rows in self.cells.groupby(protocols) if len(rows) >= MIN_GROUP_CELLS]
        if len(groups) < 2:
            return [str(name) for name in random.permutation(list(self.lives))[:LAB_CELLS]]
        pair = random.choice(len(groups), 2, replace=False)
        return [str(name) for index in pair for name in random.permutation(groups[index])[:GROUP_CELLS]]

    def cycles_until(self, last_ages: dict[str, float]) -> pd.DataFrame:
        """Return the rows of `cycles` of the given cells, each up to its last age."""
        return self.cycles[self.cycles[self.age] <= self.cycles["cell_id"].map(last_ages)]


def read_fleet(name: str) -> PublicFleet:
    """Read a fleet from the test data, and find each cell's true life."""
    folder = fleet_folder(name)
    cells = pd.read_csv(folder / "cells.csv").filter(CELL_COLUMNS)
    cycles = pd.read_csv(folder / "cycles.csv.gz")
    age = "cycle" if "cycle" in cycles else "elapsed_days"
    cycles = cycles[["cell_id", age, "discharge_capacity_ah"]].dropna()
    declared = {row["cell_id"]: row for row in cells.to_dict("records")}
    histories = {}
    lives = {}
    for cell_id, rows in cycles[cycles["cell_id"].isin(declared)].groupby("cell_id"):
        cell = declared[cell_id]
        rows = rows.round({age: 0}).drop_duplicates(age)
        soh = rows["discharge_capacity_ah"].to_numpy() / cell["nominal_capacity_ah"]
        history = CellHistory(cell["cell_id"], rows[age].to_numpy(), soh, cell.get("eol_threshold", THRESHOLD))
        if life := _true_life(history):
            histories[history.cell_id] = history
            lives[history.cell_id] = life
    return PublicFleet(cells[cells["cell_id"].isin(lives)], cycles, age, histories, lives, cells)


def _true_life(history: CellHistory) -> float | None:
    """Return the age at which SOH crosses the threshold, or None if it starts below or never comes close."""
    window = SMOOTHING_WINDOW if len(history.soh) > MAX_CHECKUPS else 1
    soh = pd.Series(history.soh).rolling(window, center=True, min_periods=1).median().to_numpy()
    below = np.flatnonzero(soh <= history.threshold)
    if not len(below):
        return float(history.cycle[-1]) if soh[-1] <= history.threshold + END_TOLERANCE_SOH else None
    if below[0] == 0:
        return None
    crossing = [below[0], below[0] - 1]
    return float(np.interp(history.threshold, soh[crossing], history.cycle[crossing]))
