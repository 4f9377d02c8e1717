"""Time `fadecast.forecast` and `backtest` on DataFrames, each size in a new process, imports included.

python -m benchmarks.forecast [OTHER_CHECKOUT]

Another checkout, such as an earlier release, is timed in turns with this one.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

CALLS = (("forecast", 8), ("forecast", 2000), ("forecast", 10_000), ("backtest", 2000))
REPEATS = 3


def simulate_tables(cells: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `cycles` and `cells` tables of cells in 20 protocols and 3 lots, at 20 % to 105 % of their lives."""
    random = np.random.default_rng(0)
    lives = 500 * random.lognormal(0, 0.3, cells)
    counts = (lives * random.uniform(0.2, 1.05, cells)).astype(int)
    cycle = np.concatenate([np.arange(1, count + 1) for count in counts])
    life_fraction = cycle / np.repeat(lives, counts)
    # Early fade, steady fade and a knee, which add up to 20 % at the end of life.
    fade = 0.05 * life_fraction**0.5 + 0.06 * life_fraction + 0.09 * life_fraction**4
    soh = 1 - fade + random.normal(0, 0.0005, len(life_fraction))
    names = np.array([f"cell-{number:05d}" for number in range(cells)])
    cycles = pd.DataFrame({"cell_id": np.repeat(names, counts), "cycle": cycle, "discharge_capacity_ah": 3 * soh})
    labels = {"protocol": random.choice(list("ABCDEFGHIJKLMNOPQRST"), cells), "lot": random.choice(list("xyz"), cells)}
    return cycles, pd.DataFrame({"cell_id": names, "nominal_capacity_ah": 3.0, **labels})


def time_call(call: str, cells: int) -> float:
    """Return the seconds that importing fadecast and one `call`, "forecast" or "backtest", take for this many cells."""
    tables = simulate_tables(cells)
    started = time.perf_counter()
    import fadecast

    if call == "backtest":
        fadecast.backtest(*tables)
    elif (answered := len(fadecast.forecast(*tables).cell_status)) != cells:
        raise SystemExit(f"{answered} of {cells} cells were answered.")
    return time.perf_counter() - started


def time_in_new_process(checkout: Path, call: str, cells: int) -> float:
    """Return the result of `time_call` from a new process that imports fadecast from `checkout`."""
    command = [sys.executable, "-P", __file__, "--time", call, str(cells)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))


def main() -> None:
    """Print the median time of each of CALLS in each checkout, or with `--time` that of one call in this process."""
    if sys.argv[1:2] == ["--time"]:
        print(time_call(sys.argv[2], int(sys.argv[3])))
        return
    checkouts = [Path(__file__).parents[1], *map(Path, sys.argv[1:])]
    for call, cells in CALLS:
        turns = [[time_in_new_process(checkout, call, cells) for checkout in checkouts] for _ in range(REPEATS)]
        medians = [f"{median(seconds):.2f} s" for seconds in zip(*turns, strict=True)]
        print(f"{call} of {cells:,} cells:", " against ".join(medians))


if __name__ == "__main__":
    main()
