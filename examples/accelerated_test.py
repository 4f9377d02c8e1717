"""Go from ten months of hot, fast testing to a warranty figure at 25 °C.

The cells are simulated, and written to `accelerated/` as a lab would keep them. Their true life in the use below is
9.0 years.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import fadecast

FOLDER = Path("accelerated")
NOMINAL_CAPACITY_AH = 3.0
MEAN_VOLTAGE_V = 3.6
ACTIVATION_ENERGY_EV = 0.45
BOLTZMANN_EV_PER_K = 8.617e-5
ZERO_CELSIUS_K = 273.15
# The true lives at 25 °C: when cycled at 1C, and when stored half full.
CYCLE_LIFE = 4000
STORAGE_LIFE_DAYS = 9000
random = np.random.default_rng(1)


def arrhenius_factor(temperature_c: float) -> float:
    """Return how many times faster a cell ages at this temperature than at 25 °C."""
    reference_k = 25 + ZERO_CELSIUS_K
    temperature_k = temperature_c + ZERO_CELSIUS_K
    return np.exp(ACTIVATION_ENERGY_EV / BOLTZMANN_EV_PER_K * (1 / reference_k - 1 / temperature_k))


def write_cell(cell_id: str, age_column: str, ages: np.ndarray, typical_life: float, exponent: float) -> None:
    """Write the CSV file of a cell whose loss of capacity grows as age to the power `exponent`.

    Its life, at which it has lost 20 %, is drawn around `typical_life`. Its test stops soon after that.
    """
    life = typical_life * random.lognormal(0, 0.06)
    ages = ages[ages < 1.1 * life]
    soh = 1 - 0.2 * (ages / life) ** exponent + random.normal(0, 0.0004, len(ages))
    readings = pd.DataFrame({"cell_id": cell_id, age_column: ages, "discharge_capacity_ah": NOMINAL_CAPACITY_AH * soh})
    readings["discharge_energy_wh"] = MEAN_VOLTAGE_V * readings["discharge_capacity_ah"]
    readings.to_csv(FOLDER / f"{cell_id}.csv", index=False)


def simulate_test() -> None:
    """Write the files of 18 cycled and 12 stored cells, and the `cells.csv` that gives their conditions."""
    FOLDER.mkdir(exist_ok=True)
    cells = []
    for temperature_c, c_rate, _replicate in product((35, 45, 55), (1, 2), range(3)):
        cell_id = f"cell-{len(cells) + 1:02}"
        life_cycles = CYCLE_LIFE / c_rate**0.5 / arrhenius_factor(temperature_c)
        write_cell(cell_id, "cycle", np.arange(1, 1501), life_cycles, exponent=0.9)
        cells.append({"cell_id": cell_id, "temperature_c": temperature_c, "charge_c_rate": c_rate})
    for temperature_c, soc, _replicate in product((45, 55, 65), (0.5, 1), range(2)):
        cell_id = f"cell-{len(cells) + 1:02}"
        life_days = STORAGE_LIFE_DAYS / (2 * soc) ** 2 / arrhenius_factor(temperature_c)
        write_cell(cell_id, "elapsed_days", np.arange(0, 301, 14), life_days, exponent=0.5)
        cells.append({"cell_id": cell_id, "temperature_c": temperature_c, "storage_soc": soc})
    pd.DataFrame(cells).assign(nominal_capacity_ah=NOMINAL_CAPACITY_AH).to_csv(FOLDER / "cells.csv", index=False)


simulate_test()
answer = fadecast.forecast(FOLDER)

# In service, the cell does 300 cycles a year, and between them rests half full for 325 days in all.
use = [
    {"temperature_c": 25, "charge_c_rate": 1, "cycles_per_year": 300},
    {"temperature_c": 25, "storage_soc": 0.5, "days_per_year": 325},
]

effects = answer.effects[["life_unit", "condition", "lowest", "highest", "life_ratio_p50", "activation_energy_ev_p50"]]
lives = answer.life_at(use)[["life_p10", "life_p50", "life_p90", "life_unit", "note"]]
years = answer.project(use)[["year", "soh_p10", "soh_p50", "soh_p90", "ended_probability", "life_years_p50"]]
for table in (effects, lives, years):
    print(table.round(3).to_string(index=False), end="\n\n")

# The same cells again, with their lives counted in the energy that they deliver.
in_kwh = fadecast.forecast(FOLDER, unit="kwh")
warranty = in_kwh.life_at({"temperature_c": 25, "charge_c_rate": 1})
print(warranty[["life_p10", "life_p50", "life_p90", "life_unit"]].round(1).to_string(index=False))

answer.plot_effects().savefig("effects.png")
