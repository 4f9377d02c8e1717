"""Runs BLAST-Lite's fitted cells through a year's accelerated test and through years of use, and writes their fade.

BLAST-Lite needs NumPy 1, so this runs in an environment of its own, and imports nothing of fadecast:
`uv run --no-project --with blast-lite benchmarks/decisions_blast_cells.py fade.csv`.
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from blast import models  # type: ignore[import-not-found]

CELLS = (
    *("Lfp_Gr_250AhPrismatic", "Lfp_Gr_SonyMurata3Ah_Battery", "NMC_Gr_50Ah_B1", "NMC_Gr_50Ah_B2", "NMC_Gr_75Ah_A"),
    *("Nca_Gr_Panasonic3Ah_Battery", "Nmc111_Gr_Kokam75Ah_Battery", "Nmc111_Gr_Sanyo2Ah_Battery"),
    *("Nmc811_GrSi_LGMJ1_4Ah_Battery", "Nmc622_Gr_DENSO50Ah_Battery"),
)
WEEK_H = 168
TEST_WEEKS = 52
USE_WEEKS = 52 * 40
# A run stops here, a little past end of life at 80 %.
LAST_SOH = 0.77


def simulate_fade(cell: str, celsius: float, c_rate: float, cycles: int, rest_soc: float, weeks: int) -> pd.DataFrame:
    """Return a cell model's SOH after each week, which holds this many full cycles from `rest_soc` and then rest."""
    # SOC moves in straight lines between these turning points.
    corners = np.array([rest_soc, *[1, 0, rest_soc] * cycles])
    corner_h = np.append(0, np.cumsum(np.abs(np.diff(corners)))) / c_rate
    hours = np.arange(0, WEEK_H + 0.01, 0.1)
    battery = getattr(models, cell)()
    battery.update_battery_state(3600 * hours, np.interp(hours, corner_h, corners), np.full(len(hours), celsius))
    while len(battery.outputs["q"]) <= weeks and battery.outputs["q"][-1] > LAST_SOH:
        battery.update_battery_state_repeating(is_conserve_energy_throughput=False)
    settings = {"temperature_c": celsius, "c_rate": c_rate, "cycles_per_week": cycles, "rest_soc": rest_soc}
    return pd.DataFrame({"cell": cell, **settings, "soh": battery.outputs["q"]}).rename_axis("week").reset_index()


def simulate_runs(cell: str) -> Iterator[pd.DataFrame]:
    """Yield a cell model's fade in each cycling test, each storage test and each use."""
    for celsius, c_rate in product((25, 35, 45), (0.5, 1)):
        yield simulate_fade(cell, celsius, c_rate, int(WEEK_H * c_rate / 2), 0.5, TEST_WEEKS).assign(kind="cycling")
    for celsius, soc in product((35, 45, 55), (0.5, 0.9)):
        yield simulate_fade(cell, celsius, 1, 0, soc, TEST_WEEKS).assign(kind="storage")
    for celsius, cycles in product((25, 35), (2, 7)):
        yield simulate_fade(cell, celsius, 0.5, cycles, 0.5, USE_WEEKS).assign(kind="use")


if __name__ == "__main__":
    pd.concat(run for cell in CELLS for run in simulate_runs(cell)).to_csv(sys.argv[1], index=False)
