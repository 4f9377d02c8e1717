"""Times the report of a large fleet: deciding, writing the page, and opening it in Chromium.

Run `python -m benchmarks.report [--cells N]`. It needs Playwright and Chromium.
"""

import argparse
import shutil
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from playwright.sync_api import sync_playwright

from fadecast.jobs.decisions import decide
from fadecast.jobs.report.page import render_report
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import CELL_STATUS, FORECAST
from fadecast.schemas.tables.ingest import CELLS, CYCLES

EOL_SOH = 0.8
FADE_AT_EOL = 0.2
READINGS = 200
FORECAST_POINTS = 100
LOTS = 20
PROTOCOLS = 300
# Each percentile of remaining life, as a multiple of the true one.
BAND = {10: 0.8, 50: 1.0, 90: 1.3}
OPENINGS = 3
AFTER_PAINTING = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def running_fleet(count: int) -> dict[str, pa.Table]:
    """Return by name the tables of this many cells that fade in straight lines, each partway through its life."""
    random = np.random.default_rng(0)
    today = date(2026, 1, 1)
    names = np.array([f"cell-{n:05}" for n in range(count)])
    life = random.lognormal(7, 0.2, count)
    age = (life * random.uniform(0.4, 0.95, count)).astype(int)
    rul = {p: ((life - age) * factor).astype(int) for p, factor in BAND.items()}

    def constant(rows: int, **values: object) -> dict[str, pa.Array]:
        """Return columns of this many rows, each of which repeats one value."""
        return {name: pa.repeat(value, rows) for name, value in values.items()}

    cells = constant(count, nominal_capacity_ah=1.0, state="active", soh_basis="regular") | {
        "cell_id": names,
        "lot": [f"L{n % LOTS}" for n in range(count)],
        "protocol": [f"P{n % PROTOCOLS}" for n in range(count)],
    }

    status = constant(count, run_id="r", run_date=today, status="ok", eol_soh=EOL_SOH, newly_at_risk=False)
    status |= {"cell_id": names, "origin_cycle": age, "eol_cycle": age + rul[50], "soh": 1 - FADE_AT_EOL * age / life}
    status |= {"at_risk": rul[50] < 100} | {f"rul_cycles_p{p}": rul[p] for p in BAND}
    status |= {f"eol_date_p{p}": [today + timedelta(days=n / 4) for n in rul[p].tolist()] for p in BAND}

    reading_cycles = np.linspace(1, age, READINGS, axis=1).astype(int)
    cycles = constant(reading_cycles.size, kind="regular") | {
        "cell_id": names.repeat(READINGS),
        "cycle": reading_cycles.ravel(),
    }
    cycles["discharge_capacity_ah"] = (1 - FADE_AT_EOL * reading_cycles / life[:, None]).ravel()

    forecast_cycles = np.linspace(age, age + rul[90], FORECAST_POINTS, axis=1).astype(int)
    forecast = constant(forecast_cycles.size, run_id="r", run_date=today)
    forecast |= {"cell_id": names.repeat(FORECAST_POINTS), "cycle": forecast_cycles.ravel()}
    for percentile in BAND:
        eol_cycle = age + rul[percentile]
        soh = 1 - FADE_AT_EOL * forecast_cycles / eol_cycle[:, None]
        forecast[f"soh_p{percentile}"] = np.maximum(soh, EOL_SOH).ravel()

    columns = {CELLS: cells, CELL_STATUS: status, CYCLES: cycles, FORECAST: forecast}
    return {table.name: table.from_columns(each) for table, each in columns.items()}


def seconds_to_open(path: Path) -> list[float]:
    """Open the report several times, and return the seconds from asking for a cell to its chart being drawn."""
    seconds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(OPENINGS):
            page = browser.new_page(offline=True)
            start = time.perf_counter()
            page.goto(f"{path.as_uri()}#cell=cell-00001")
            page.wait_for_selector("#fade .plot")
            page.evaluate(AFTER_PAINTING)
            seconds.append(time.perf_counter() - start)
            page.close()
    return seconds


def main() -> None:
    """Print the times to compute the decision tables, to write the report and to open it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=10_000)
    tables = running_fleet(parser.parse_args().cells)
    life = LifeSettings.model_validate({"target_cycles": 1000})
    start = time.perf_counter()
    tables |= decide(tables["cell_status"], tables["cells"], life)
    decided = time.perf_counter()
    page = render_report(tables, life)
    print(f"decide {decided - start:.2f} s, write {time.perf_counter() - decided:.2f} s, {len(page) / 1e6:.1f} MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        path.write_text(page, encoding="utf-8")
        print("open", ", ".join(f"{seconds:.2f} s" for seconds in seconds_to_open(path)))


if __name__ == "__main__":
    main()
