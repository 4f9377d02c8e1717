"""The public fleets as cell histories, and the ways in which the accuracy benchmark splits them."""

import os
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fadecast.lstm.fade.history import CellHistory, VoltageCurves
from fadecast.lstm.fade.lab import CONDITIONS

THRESHOLD = 0.8
# A cell with fewer readings is measured by check-ups, which are not smoothed.
MOST_CHECKUPS = 60
# A test that stopped this close to the threshold is taken to have ended on its next cycle.
NEAR_ENOUGH = 0.005
CURVES_FILE = "qv_cycles_2_to_100_100pt.csv.gz"


def fleet_folder(fleet: str) -> Path:
    root = os.environ.get("FADECAST_TEST_DATA")
    if not root or not (Path(root) / "cycles" / fleet).is_dir():
        raise SystemExit(f"Set FADECAST_TEST_DATA to a folder that holds cycles/{fleet}/{{cells.csv,cycles.csv.gz}}.")
    return Path(root) / "cycles" / fleet


def read_cells(fleet: str) -> pd.DataFrame:
    return pd.read_csv(fleet_folder(fleet) / "cells.csv", index_col="cell_id")


def read_fleet(fleet: str) -> list[CellHistory]:
    """Capacity and metadata."""
    cells = read_cells(fleet)
    cycles = pd.read_csv(fleet_folder(fleet) / "cycles.csv.gz").query("discharge_capacity_ah > 0")
    in_storage = "cycle" not in cycles
    if in_storage:
        cycles = cycles.assign(cycle=cycles["elapsed_days"].round())
    cycles = cycles[cycles["cell_id"].isin(cells.index)].drop_duplicates(["cell_id", "cycle"])
    conditions = cells.filter([*CONDITIONS, "nominal_capacity_ah"]).apply(pd.to_numeric, errors="coerce")
    histories = []
    for cell_id, rows in cycles.groupby("cell_id"):
        cell = cells.loc[str(cell_id)].to_dict()
        histories.append(
            CellHistory(
                str(cell_id),
                rows["cycle"].to_numpy(),
                rows["discharge_capacity_ah"].to_numpy() / cell["nominal_capacity_ah"],
                cell.get("eol_threshold", THRESHOLD),
                labels={name: cell[name] for name in ("chemistry", "protocol") if isinstance(cell.get(name), str)},
                conditions=conditions.loc[[cell_id]].iloc[0].dropna().to_dict(),
                in_storage=in_storage,
            )
        )
    return histories


def with_curves(fleet: str, histories: list[CellHistory]) -> list[CellHistory]:
    table = pd.read_csv(fleet_folder(fleet) / CURVES_FILE, index_col="cell_id")
    columns = [name for name in table.columns if name.startswith("q_ah_at_")]
    voltage_v = np.array([float(name.removeprefix("q_ah_at_").removesuffix("v")) for name in columns])

    def curves(history: CellHistory) -> VoltageCurves:
        rows = table.loc[[history.cell_id]]
        soh = rows[columns].to_numpy() / history.conditions["nominal_capacity_ah"]
        return VoltageCurves(rows["cycle"].to_numpy(), voltage_v, soh)

    return [replace(history, curves=curves(history)) for history in histories]


def true_life(history: CellHistory) -> float | None:
    """Where a centred median of five, or the line between two check-ups, first falls to the threshold."""
    width = 5 if len(history.soh) > MOST_CHECKUPS else 1
    level = pd.Series(history.soh).rolling(width, center=True, min_periods=1).median().to_numpy()
    down = np.flatnonzero(level <= history.threshold)
    if not len(down):
        return float(history.cycle[-1] + 1) if history.soh[-1] <= history.threshold + NEAR_ENOUGH else None
    pair = [down[0], max(down[0] - 1, 0)]
    return float(np.ceil(np.interp(history.threshold, level[pair], history.cycle[pair])))


def split(fleet: str, histories: list[CellHistory]) -> tuple[list[CellHistory], list[CellHistory]]:
    """Training and test cells: the published split where there is one, else two thirds by a hash of the name."""
    cells = read_cells(fleet)
    if "published_split" in cells and (cells["published_split"] == "train").any():
        training = set(cells.index[cells["published_split"] == "train"])
    else:
        training = {cell_id for cell_id in cells.index if zlib.crc32(cell_id.encode()) % 3}
    return [h for h in histories if h.cell_id in training], [h for h in histories if h.cell_id not in training]


def still_running(histories: list[CellHistory], share: float, seed: int) -> list[CellHistory]:
    """The fleet with `share` of its cells, drawn at random, cut off at 20 to 90 % of their lives."""
    random = np.random.default_rng(seed)
    running = random.permutation(len(histories)) < round(share * len(histories))
    ages = random.uniform(0.2, 0.9, len(histories))
    return [
        history.until(age * (true_life(history) or history.cycle[-1])) if cut else history
        for history, cut, age in zip(histories, running, ages, strict=True)
    ]
