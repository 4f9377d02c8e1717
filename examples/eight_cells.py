"""Eight young cells on two protocols: how long will each last, and which protocol is better?

The cells are made up here, so that this runs anywhere. For your own, read the two tables with `pandas.read_csv`.
"""

import numpy as np
import pandas as pd

import fadecast

random = np.random.default_rng(1)
cells = pd.DataFrame({"cell_id": [f"cell-{n}" for n in range(1, 9)], "protocol": ["1C"] * 4 + ["3C"] * 4})
cells["nominal_capacity_ah"] = 3.0
cycle = np.arange(1, 301)
records = []
for cell_id, protocol in zip(cells["cell_id"], cells["protocol"], strict=True):
    used = cycle / ({"1C": 1100, "3C": 650}[protocol] * random.lognormal(0, 0.08))
    soh = 1 - 0.05 * used**0.5 - 0.06 * used - 0.09 * used**4 + random.normal(0, 0.0004, len(cycle))
    records.append(pd.DataFrame({"cell_id": cell_id, "cycle": cycle, "discharge_capacity_ah": 3.0 * soh}))
cycles = pd.concat(records)

answer = fadecast.forecast(cycles, cells, target_cycles=500)

print(answer)
print(answer.cell_status[["cell_id", "target_probability", "advice"]].round(2))
print(answer.group_comparisons[["group_a", "group_b", "probability_a_outlasts_b", "life_ratio_p50"]].round(2))
answer.plot().figure.savefig("fade.png")
