"""From ten months of hot, fast testing to a warranty figure at 25 °C.

The cells are made up here, and written to `accelerated/` as a lab would have them. Their true life in the use below
is 9.0 years.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import fadecast

random, cells = np.random.default_rng(1), []
(folder := Path("accelerated")).mkdir(exist_ok=True)


def add_cell(age_column: str, ages: np.ndarray, life_at_25: float, exponent: float, **conditions: float) -> None:
    """Its life follows Arrhenius, with an activation energy of 0.45 eV."""
    heat = np.exp(0.45 / 8.617e-5 * (1 / 298.15 - 1 / (conditions["temperature_c"] + 273.15)))
    life = life_at_25 / heat * random.lognormal(0, 0.06)
    ages, cell_id = ages[ages < 1.1 * life], f"cell-{len(cells) + 1:02}"
    soh = 1 - 0.2 * (ages / life) ** exponent + random.normal(0, 0.0004, len(ages))
    readings = pd.DataFrame({"cell_id": cell_id, age_column: ages, "discharge_capacity_ah": 3.0 * soh})
    readings["discharge_energy_wh"] = 3.6 * readings["discharge_capacity_ah"]
    readings.to_csv(folder / f"{cell_id}.csv", index=False)
    cells.append({"cell_id": cell_id, "nominal_capacity_ah": 3.0, **conditions})


for celsius, rate, _ in product((35, 45, 55), (1, 2), range(3)):
    add_cell("cycle", np.arange(1, 1501), 4000 / rate**0.5, 0.9, temperature_c=celsius, charge_c_rate=rate)
for celsius, soc, _ in product((45, 55, 65), (0.5, 1), range(2)):
    add_cell("elapsed_days", np.arange(0, 301, 14), 9000 / (2 * soc) ** 2, 0.5, temperature_c=celsius, storage_soc=soc)
pd.DataFrame(cells).to_csv(folder / "cells.csv", index=False)

answer = fadecast.forecast("accelerated")
use = [
    {"temperature_c": 25, "charge_c_rate": 1, "cycles_per_year": 300},
    {"temperature_c": 25, "storage_soc": 0.5, "days_per_year": 325},
]

effects = answer.effects[["life_unit", "condition", "lowest", "highest", "life_ratio_p50", "activation_energy_ev_p50"]]
lives = answer.life_at(use)[["life_p10", "life_p50", "life_p90", "life_unit", "note"]]
years = answer.project(use)[["year", "soh_p10", "soh_p50", "soh_p90", "ended_probability", "life_years_p50"]]
for table in (effects, lives, years):
    print(table.round(3).to_string(index=False), end="\n\n")

in_kwh = fadecast.forecast("accelerated", unit="kwh")
warranty = in_kwh.life_at({"temperature_c": 25, "charge_c_rate": 1})
print(warranty[["life_p10", "life_p50", "life_p90", "life_unit"]].round(1).to_string(index=False))

answer.plot_effects().savefig("effects.png")
