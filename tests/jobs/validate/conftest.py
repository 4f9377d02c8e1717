from datetime import date

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.sql import connect
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run
from fadecast.schemas.settings import load_settings
from tests.cycler import write


@pytest.fixture
def ask(settings):
    return lambda sql: connect(Lake.of(settings).snapshot()).execute(sql).fetchall()


@pytest.fixture
def untrained_night(home):
    """Adds the files to the inbox, and runs a real night that forecasts with the prior."""

    def call(day, files=None, publish=False):
        write(home / "inbox", files or {})
        run = Run(f"night-{day}", date(2026, 1, day), Location(home / "inbox"), load_settings(home), print)
        run_steps(run, ["ingest", "forecast", *["publish"] * publish])

    return call
