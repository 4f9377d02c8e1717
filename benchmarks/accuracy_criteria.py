"""Accuracy of lives that end on energy or on resistance, on CALCE's four CS2 cells.

python -m benchmarks.accuracy_criteria

Each cell is forecast from each eighth of its life: beside the other three at the same age, and beside them once they
have finished. The peer is a straight line through the latter half of the cell's readings.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fadecast
from benchmarks.accuracy_fleets import fleet_folder, read_cells
from fadecast.schemas.ages import EARLY_READINGS

FLEET = "calce_cs2"
SHARES_OF_LIFE = np.arange(1, 8) / 8
# The true life is read off a centred median of this many cycles, at the last time that it passes the limit.
SMOOTHING_CYCLES = 21
# So low that capacity ends no life first.
CAPACITY_THRESHOLD = 0.05
# A line that never meets the limit is scored as this many times the life.
MAX_LINE_LIVES = 3


class Limit(NamedTuple):
    """A limit on energy or resistance: its setting, its column of `cycles`, and its multiple of the early value."""

    setting: str
    column: str
    multiple: float


LIMITS = (
    Limit("eol_energy", "discharge_energy_wh", 0.8),
    Limit("eol_energy", "discharge_energy_wh", 0.7),
    Limit("eol_resistance", "resistance_ohm", 1.1),
    Limit("eol_resistance", "resistance_ohm", 1.2),
)


def main() -> None:
    """Print the mean error and coverage for each limit, beside running siblings and beside finished ones."""
    cycles = pd.read_csv(fleet_folder(FLEET) / "cycles.csv.gz")
    cycles["resistance_ohm"] = cycles["internal_resistance_ohm"].where(lambda ohm: ohm > 0)
    measured = ["discharge_capacity_ah", "charge_capacity_ah", "discharge_energy_wh", "resistance_ohm"]
    cycles = cycles[["cell_id", "cycle", *measured]]
    scores = pd.DataFrame(score for limit in LIMITS for score in _scores(cycles, limit))
    print(scores.groupby(["limit", "siblings"], sort=False).mean().round(2).to_string())


def _scores(cycles: pd.DataFrame, limit: Limit) -> Iterator[dict[str, object]]:
    """Yield the scores of each forecast, for each cell that reaches this limit, from each eighth of its life."""
    cells = read_cells(FLEET)[["nominal_capacity_ah"]].reset_index()
    settings: dict[str, Any] = {limit.setting: limit.multiple, "eol_threshold": CAPACITY_THRESHOLD}
    for cell_id, rows in cycles.groupby("cell_id"):
        headroom = _headroom(rows, limit)
        life = headroom.index[headroom > 0][-1]
        if life == headroom.index[-1]:
            continue
        for age in life * SHARES_OF_LIFE:
            is_young = cycles["cycle"] <= age
            labs = {"running": cycles[is_young], "finished": cycles[is_young | (cycles["cell_id"] != cell_id)]}
            line_life = _line_life(_headroom(rows[rows["cycle"] <= age], limit), MAX_LINE_LIVES * life)
            for siblings, lab in labs.items():
                status = fadecast.forecast(lab, cells, **settings).cell_status.set_index("cell_id").loc[cell_id]
                yield {
                    "limit": f"{limit.setting} = {limit.multiple}",
                    "siblings": siblings,
                    "error_pct": 100 * abs(status["life_p50"] / life - 1),
                    # `not >` in place of `<=`, so that a missing P90 counts as no upper limit.
                    "coverage": status["life_p10"] <= life and not life > status["life_p90"],
                    "line_error_pct": 100 * abs(line_life / life - 1),
                }


def _headroom(rows: pd.DataFrame, limit: Limit) -> pd.Series:
    """Return by cycle how far the smoothed measure is from its limit. It is negative past the limit."""
    values = rows.set_index("cycle")[limit.column].dropna()
    smoothed = values.rolling(SMOOTHING_CYCLES, center=True, min_periods=1).median()
    multiples = smoothed / values[:EARLY_READINGS].median()
    return (multiples - limit.multiple) * np.sign(1 - limit.multiple)


def _line_life(headroom: pd.Series, longest: float) -> float:
    """Return the cycle at which a line through the latter half of the headroom reaches zero, or at most `longest`."""
    recent = headroom.iloc[len(headroom) // 2 :]
    slope, intercept = np.polyfit(recent.index, recent, 1)
    return float(np.clip(-intercept / slope, recent.index[-1], longest)) if slope < 0 else longest


if __name__ == "__main__":
    main()
