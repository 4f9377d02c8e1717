"""Seconds that `fadecast.forecast` and `backtest` take on DataFrames, each size in a new process, imports included.

python -m benchmarks.forecast [OTHER_CHECKOUT]

Another checkout, as of an earlier release, takes turns with this one.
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
TURNS = 3


def lab(cells: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cells of 20 protocols and three lots, from a fifth of the way through their lives to finished."""
    random = np.random.default_rng(0)
    lives = 500 * random.lognormal(0, 0.3, cells)
    counts = (lives * random.uniform(0.2, 1.05, cells)).astype(int)
    cycle = np.concatenate([np.arange(1, count + 1) for count in counts])
    used = cycle / np.repeat(lives, counts)
    soh = 1 - 0.05 * used**0.5 - 0.06 * used - 0.09 * used**4 + random.normal(0, 0.0005, len(used))
    names = np.array([f"cell-{number:05d}" for number in range(cells)])
    cycles = pd.DataFrame({"cell_id": np.repeat(names, counts), "cycle": cycle, "discharge_capacity_ah": 3 * soh})
    labels = {"protocol": random.choice(list("ABCDEFGHIJKLMNOPQRST"), cells), "lot": random.choice(list("xyz"), cells)}
    return cycles, pd.DataFrame({"cell_id": names, "nominal_capacity_ah": 3.0, **labels})


def time_one(call: str, cells: int) -> float:
    tables, started = lab(cells), time.perf_counter()
    import fadecast

    if call == "backtest":
        fadecast.backtest(*tables)
    elif (answered := len(fadecast.forecast(*tables).cell_status)) != cells:
        raise SystemExit(f"{answered} of {cells} cells were answered.")
    return time.perf_counter() - started


def in_checkout(checkout: Path, call: str, cells: int) -> float:
    command = [sys.executable, "-P", __file__, "--time", call, str(cells)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))


def main() -> None:
    if sys.argv[1:2] == ["--time"]:
        print(time_one(sys.argv[2], int(sys.argv[3])))
        return
    checkouts = [Path(__file__).parents[1], *map(Path, sys.argv[1:])]
    for call, cells in CALLS:
        turns = [[in_checkout(checkout, call, cells) for checkout in checkouts] for _ in range(TURNS)]
        medians = [f"{median(seconds):.2f} s" for seconds in zip(*turns, strict=True)]
        print(f"{call} of {cells:,} cells:", " against ".join(medians))


if __name__ == "__main__":
    main()
