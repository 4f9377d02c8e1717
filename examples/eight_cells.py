"""Forecast eight young cells on two protocols: how long will each last, and which protocol is better?

The cells are simulated, so that this runs anywhere. For your own, read the two tables with `pandas.read_csv`.
"""

import numpy as np
import pandas as pd

import fadecast

NOMINAL_CAPACITY_AH = 3.0
TYPICAL_LIFE_BY_PROTOCOL = {"1C": 1100, "3C": 650}
random = np.random.default_rng(1)


def simulate_cell(cell_id: str, protocol: str) -> pd.DataFrame:
    """Return the first 300 cycles of a cell that fades quickly at first, then steadily, and then into a knee."""
    cycle = np.arange(1, 301)
    life = TYPICAL_LIFE_BY_PROTOCOL[protocol] * random.lognormal(0, 0.08)
    life_used = cycle / life
    # The three terms add up to a loss of 20 % at the end of life.
    loss = 0.05 * life_used**0.5 + 0.06 * life_used + 0.09 * life_used**4
    soh = 1 - loss + random.normal(0, 0.0004, len(cycle))
    return pd.DataFrame({"cell_id": cell_id, "cycle": cycle, "discharge_capacity_ah": NOMINAL_CAPACITY_AH * soh})


# One table has a row for each cell, and the other a row for each cell and cycle.
cells = pd.DataFrame(
    {
        "cell_id": [f"cell-{number}" for number in range(1, 9)],
        "protocol": ["1C"] * 4 + ["3C"] * 4,
        "nominal_capacity_ah": NOMINAL_CAPACITY_AH,
    }
)
cycles = pd.concat(simulate_cell(cell.cell_id, cell.protocol) for cell in cells.itertuples())

answer = fadecast.forecast(cycles, cells, target_cycles=500)

print(answer)
print(answer.cell_status[["cell_id", "target_probability", "advice"]].round(2))
print(answer.group_comparisons[["group_a", "group_b", "probability_a_outlasts_b", "life_ratio_p50"]].round(2))
answer.plot().figure.savefig("fade.png")
