"""The public fleets as cell histories, and the ways in which the accuracy benchmark splits them."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import fadecast
from fadecast.lstm.fade.cell_arrays import CONDITIONS
from fadecast.lstm.fade.history import CellHistory, VoltageCurves

THRESHOLD = 0.8
# A cell with fewer readings is measured by check-ups, which are not smoothed.
MAX_CHECKUPS = 60
# The readings of any other cell are smoothed by a median of this many.
SMOOTHING_WINDOW = 5
# A test that stopped this close to the threshold is taken to have ended on its next cycle.
STOPPED_ABOVE_SOH = 0.005
# A cell that stands for a running one is cut off between these shares of its life.
RUNNING_PROGRESS = (0.2, 0.9)
CURVES_FILE = "qv_cycles_2_to_100_100pt.csv.gz"
PYBAMM_FLEETS = ("pybamm_nmc_plating", "pybamm_nmc_cathode_loss", "pybamm_lco_anode_loss", "pybamm_lfp_sei")
NOT_MEASUREMENTS = (
    "cycle", "elapsed_days", "discharge_capacity_ah",
    "cycler_cycle", "source_cycle_index", "cycles_completed", "test_id",
)  # fmt: skip


def fleet_folder(fleet: str) -> Path:
    """Return the folder of a public fleet under `FADECAST_TEST_DATA`, or exit with advice if there is none."""
    root = os.environ.get("FADECAST_TEST_DATA")
    if not root or not (Path(root) / "cycles" / fleet).is_dir():
        raise SystemExit(f"Set FADECAST_TEST_DATA to a folder that holds cycles/{fleet}/{{cells.csv,cycles.csv.gz}}.")
    return Path(root) / "cycles" / fleet


def read_cells(fleet: str) -> pd.DataFrame:
    """Return a public fleet's `cells.csv`, indexed by `cell_id`."""
    return pd.read_csv(fleet_folder(fleet) / "cells.csv", index_col="cell_id")


def read_fleet(fleet: str) -> list[CellHistory]:
    """Return each cell's capacity and metadata, with any extra columns and discharge curves that the fleet has."""
    cells, cycles, curves = _simulated_tables(fleet) if fleet in PYBAMM_FLEETS else _public_tables(fleet)
    cycles = cycles.query("discharge_capacity_ah > 0")
    in_storage = "cycle" not in cycles
    if in_storage:
        cycles = cycles.assign(cycle=cycles["elapsed_days"].round())
    cycles = cycles[cycles["cell_id"].isin(cells.index)].drop_duplicates(["cell_id", "cycle"])
    measured = cycles.select_dtypes("number").dropna(axis="columns", how="all").columns.difference(NOT_MEASUREMENTS)
    conditions = cells.filter([*CONDITIONS, "nominal_capacity_ah"]).apply(pd.to_numeric, errors="coerce")
    histories = []
    for cell_id, rows in cycles.groupby("cell_id"):
        cell = cells.loc[str(cell_id)].dropna().to_dict()
        histories.append(
            CellHistory(
                str(cell_id),
                rows["cycle"].to_numpy(),
                rows["discharge_capacity_ah"].to_numpy() / cell["nominal_capacity_ah"],
                cell.get("eol_threshold", THRESHOLD),
                labels={name: cell[name] for name in ("chemistry", "protocol") if name in cell},
                conditions=conditions.loc[[cell_id]].iloc[0].dropna().to_dict(),
                channels={name: rows[name].to_numpy(float) for name in measured},
                curves=None if curves is None else _curves_of(curves.loc[[cell_id]], cell["nominal_capacity_ah"]),
                in_storage=in_storage,
            )
        )
    return histories


def _public_tables(fleet: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """Return a public fleet's cells, cycles and any discharge curves. The first and last are indexed by `cell_id`."""
    folder = fleet_folder(fleet)
    curves = None
    if (folder / CURVES_FILE).exists():
        wide = pd.read_csv(folder / CURVES_FILE, index_col="cell_id")
        points = wide.filter(like="q_ah_at_")
        high_v, low_v = (float(name.removeprefix("q_ah_at_").removesuffix("v")) for name in points.columns[[0, -1]])
        curves = wide[["cycle"]].assign(voltage_high_v=high_v, voltage_low_v=low_v, capacity_ah=list(points.to_numpy()))
    return read_cells(fleet), pd.read_csv(folder / "cycles.csv.gz"), curves


def _simulated_tables(fleet: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """Return a PyBaMM fleet's cells, cycles and discharge curves, from the logs of `accuracy_pybamm_cells.py`."""
    folder = Path(os.environ.get("FADECAST_TEST_DATA", "")) / "logs" / fleet
    if not folder.is_dir():
        raise SystemExit(f"There is no {folder}. Write it with benchmarks/accuracy_pybamm_cells.py.")
    logs = fadecast.read(folder)
    return logs.cells.set_index("cell_id"), logs.cycles, logs.discharge_curves.set_index("cell_id")


def _curves_of(rows: pd.DataFrame, nominal_ah: float) -> VoltageCurves:
    """Return one cell's rows of `discharge_curves` as `VoltageCurves`."""
    capacity_ah = np.stack(rows["capacity_ah"].tolist())
    voltage_v = np.linspace(rows["voltage_high_v"].iloc[0], rows["voltage_low_v"].iloc[0], capacity_ah.shape[1])
    return VoltageCurves(rows["cycle"].to_numpy(), voltage_v, capacity_ah / nominal_ah)


def as_tables(histories: Sequence[CellHistory]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """Return these cells as a user would hand them over: as `cycles`, `cells` and `curves`."""
    cycles = []
    cells = []
    curves = []
    for history in histories:
        nominal_ah = history.conditions["nominal_capacity_ah"]
        age_column = "elapsed_days" if history.in_storage else "cycle"
        ages = {"cell_id": history.cell_id, age_column: history.cycle}
        cycles.append(pd.DataFrame({**ages, "discharge_capacity_ah": history.soh * nominal_ah, **history.channels}))
        cells.append(
            {"cell_id": history.cell_id, "eol_threshold": history.threshold, **history.labels, **history.conditions}
        )
        if history.curves:
            grid = {"voltage_high_v": history.curves.voltage_v[0], "voltage_low_v": history.curves.voltage_v[-1]}
            points = {"cycle": history.curves.cycle, "capacity_ah": list(history.curves.soh * nominal_ah)}
            curves.append(pd.DataFrame({"cell_id": history.cell_id, **grid, **points}))
    return pd.concat(cycles), pd.DataFrame(cells), pd.concat(curves) if curves else None


def capacity_only(history: CellHistory) -> CellHistory:
    """Return the history without its discharge curves and other per-cycle measurements."""
    return replace(history, channels={}, curves=None)


def true_life(history: CellHistory) -> float | None:
    """Return the cycle at which the cell's SOH first fell to the threshold, or None if it has not.

    A long record is first smoothed by a centred median of five readings. The crossing is interpolated between readings.
    A record that stops just above the threshold counts as ending at its next cycle.
    """
    width = SMOOTHING_WINDOW if len(history.soh) > MAX_CHECKUPS else 1
    level = pd.Series(history.soh).rolling(width, center=True, min_periods=1).median().to_numpy()
    below = np.flatnonzero(level <= history.threshold)
    if not len(below):
        stopped_near_threshold = history.soh[-1] <= history.threshold + STOPPED_ABOVE_SOH
        return float(history.cycle[-1] + 1) if stopped_near_threshold else None
    # The later reading comes first, because `interp` needs rising SOH.
    crossing = [below[0], max(below[0] - 1, 0)]
    return float(np.ceil(np.interp(history.threshold, level[crossing], history.cycle[crossing])))


def train_test_split(fleet: str, histories: list[CellHistory]) -> tuple[list[CellHistory], list[CellHistory]]:
    """Return training and test cells: the published split if there is one, else two thirds by a hash of the name."""
    cells = read_cells(fleet)
    if "published_split" in cells and (cells["published_split"] == "train").any():
        training = set(cells.index[cells["published_split"] == "train"])
    else:
        training = {cell_id for cell_id in cells.index if zlib.crc32(cell_id.encode()) % 3}
    training_cells = [history for history in histories if history.cell_id in training]
    test_cells = [history for history in histories if history.cell_id not in training]
    return training_cells, test_cells


def truncate_some(histories: list[CellHistory], share: float, seed: int) -> list[CellHistory]:
    """Return the fleet with a random `share` of its cells cut off at 20 to 90 % of their lives, as if still running."""
    random = np.random.default_rng(seed)
    running = random.permutation(len(histories)) < round(share * len(histories))
    shares_of_life = random.uniform(*RUNNING_PROGRESS, len(histories))
    truncated = list(histories)
    for index in np.flatnonzero(running):
        history = histories[index]
        life = true_life(history) or history.cycle[-1]
        truncated[index] = history.until(shares_of_life[index] * life)
    return truncated
