"""A simulated lab's lake and model in format 1. Every release must open them, so they are never written anew."""

import csv
import json
import zipfile
from pathlib import Path

import pytest

from fadecast.jobs.lake import Lake
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import CELL_STATUS

HERE = Path(__file__).parent
DAY = "2026-01-15"


@pytest.fixture(autouse=True)
def _unpacked(home):
    with zipfile.ZipFile(HERE / "simulated-home.zip") as archive:
        archive.extractall(home)


def test_every_table_opens_whole(settings):
    lake = Lake.of(settings).snapshot()
    rows = {table.name: len(lake.read(table)) for table in ALL_TABLES}

    assert json.loads((HERE / "rows.json").read_text()).items() <= rows.items()


def test_the_model_still_gives_the_stored_forecasts(fadecast, settings, home, tmp_path):
    stored = {row["cell_id"]: row["rul_cycles_p50"] for row in Lake.of(settings).snapshot().rows(CELL_STATUS)}

    assert fadecast("predict", home / "inbox", "--out", tmp_path, "--date", DAY)[0] == 0
    with (tmp_path / "cell_status.csv").open() as answers:
        told = {row["cell_id"]: json.loads(row["rul_cycles_p50"] or "null") for row in csv.DictReader(answers)}
    assert told == stored
    assert any(told.values())


def test_the_lake_takes_new_commits_and_publishes(fadecast):
    assert fadecast("forget", "--cell", "sim-0006")[0] == 0
    assert fadecast("job", "publish", "--date", DAY)[0] == 0
    assert fadecast("query", "select count(distinct cell_id) as n from cycles", "--format", "csv")[1].split()[-1] == "5"


def test_the_model_exports_for_a_gateway(fadecast, tmp_path):
    code, written, _ = fadecast("export", "--out", tmp_path)
    model, contract = map(Path, written.split())

    assert (code, model.read_bytes()[4:8]) == (0, b"TFL3")
    assert "rul_cycles" in json.loads(contract.read_text())["outputs"]
