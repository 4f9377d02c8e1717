"""Scores `project` against BLAST-Lite's cells: from a year's accelerated test to years of mixed use.

Run `python -m benchmarks.decisions_projection fade.csv`, on the file that `decisions_blast_cells.py` writes.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import fadecast

SETTINGS = ["temperature_c", "c_rate", "cycles_per_week", "rest_soc"]
REPLICATES = 3
# The standard deviations of the log of a replicate's pace, and of a reading of SOH.
SCATTER = 0.05
NOISE = 0.0005
DAYS_PER_YEAR = 365.25
WEEKS_PER_YEAR = DAYS_PER_YEAR / 7
THRESHOLD = 0.8
# The error of SOH is scored after this many years of use.
SCORED_YEAR = 3


def write_test(fade: pd.DataFrame, folder: Path) -> None:
    """Write an inbox for a simulated accelerated test, from one BLAST-Lite cell model's fade curves.

    Each cycling or storage condition gets a few cells, each with a random rate of ageing and noisy weekly capacities.
    """
    random = np.random.default_rng(0)
    cells: list[dict[str, object]] = []
    for (kind, celsius, c_rate, cycles, soc), run in fade[fade["kind"] != "use"].groupby(["kind", *SETTINGS]):
        if kind == "cycling":
            ages = {"cycle": run["week"] * cycles}
            declared = {"charge_c_rate": c_rate, "discharge_c_rate": c_rate}
        else:
            ages = {"elapsed_days": run["week"] * 7}
            declared = {"storage_soc": soc}
        for _ in range(REPLICATES):
            name = f"cell{len(cells)}"
            pace = random.lognormal(0, SCATTER)
            soh = np.interp(pace * run["week"], run["week"], run["soh"], right=np.nan)
            soh += random.normal(0, NOISE, len(run))
            readings = pd.DataFrame({"cell_id": name, **ages, "discharge_capacity_ah": soh})
            readings.dropna().to_csv(folder / f"{name}.csv", index=False)
            cells.append({"cell_id": name, "nominal_capacity_ah": 1.0, "temperature_c": celsius, **declared})
    pd.DataFrame(cells).to_csv(folder / "cells.csv", index=False)


def scores(fade: pd.DataFrame) -> Iterator[dict[str, float]]:
    """Yield the errors of `project` for each usage pattern of one cell model, given only its accelerated test.

    The errors are of the SOH after `SCORED_YEAR` years and of the life. Each is left out if the simulated fade does not
    get that far.
    """
    with tempfile.TemporaryDirectory() as folder:
        write_test(fade, Path(folder))
        answer = fadecast.forecast(folder)
    for (celsius, c_rate, cycles, soc), run in fade[fade["kind"] == "use"].groupby(SETTINGS):
        per_year = cycles * WEEKS_PER_YEAR
        years = run["week"] / WEEKS_PER_YEAR
        cycling = {"charge_c_rate": c_rate, "discharge_c_rate": c_rate, "cycles_per_year": per_year}
        cycling_hours = per_year * 2 / c_rate
        resting = {"storage_soc": soc, "days_per_year": DAYS_PER_YEAR - cycling_hours / 24}
        projected = answer.project([part | {"temperature_c": celsius} for part in (cycling, resting)])
        row = {}
        if years.max() > SCORED_YEAR:
            projected_soh = np.interp(SCORED_YEAR, projected["year"], projected["soh_p50"])
            true_soh = np.interp(SCORED_YEAR, years, run["soh"])
            row["soh_error_points"] = 100 * abs(max(projected_soh, THRESHOLD) - max(true_soh, THRESHOLD))
        if run["soh"].min() <= THRESHOLD:
            life = np.interp(-THRESHOLD, -run["soh"], years)  # Negated, because `interp` needs rising values.
            low, median, high = (np.log(projected[f"life_years_p{p}"][0] / life) for p in (10, 50, 90))
            row |= {"years": life, "error": 100 * abs(median), "bias": 100 * median}
            row |= {"held": low <= 0 <= high, "p10_is_safe": low <= 0}
        yield row


def main() -> None:
    """Print the scores of the projections, by cell model."""
    by_cell = {name: pd.DataFrame(scores(fade)) for name, fade in pd.read_csv(sys.argv[1]).groupby("cell")}
    table = pd.concat(by_cell).astype(float)
    means = table.groupby(level=0).mean()
    means.loc["all uses"] = table.mean()
    means.loc["uses scored"] = table.count()
    print(means.round(2).to_string())


if __name__ == "__main__":
    main()
