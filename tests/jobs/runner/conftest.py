from datetime import date

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run
from fadecast.schemas.settings import load_settings
from tests.cycler import write


@pytest.fixture
def night(home):
    """Runs a real night of January 2026 that forecasts with the prior, on two cells that do ten cycles a day."""

    def call(day, cycles, fade=0.0005, run_id=None):
        rows = (
            f"{cell},{n},{1 - n * fade * pace:.5f},2026-01-{1 + n // 10:02} {n % 10:02}:00\n"
            for cell, pace in (("a", 1), ("b", 1.1))
            for n in range(1, cycles + 1)
        )
        write(home / "inbox", {"all.csv": "cell_id,cycle,discharge_capacity_ah,end_time\n" + "".join(rows)})
        run_date = date(2026, 1, day)
        run = Run(run_id or f"night-{run_date}", run_date, Location(home / "inbox"), load_settings(home), print)
        run_steps(run, ["ingest", "forecast", "publish", "report"])

    return call
