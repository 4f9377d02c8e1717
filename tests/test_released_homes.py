"""A simulated lab's home in each released format. Every release must open them, so they are never written anew."""

import csv
import json
import zipfile
from pathlib import Path

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.models.registry import Registry
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.models import MODELS

DAY = "2026-01-15"


@pytest.fixture(params=["format_1", "format_2", "format_3"])
def sample(request, home, monkeypatch):
    folder = Path(__file__).with_name(request.param)
    with zipfile.ZipFile(folder / "simulated-home.zip") as archive:
        archive.extractall(home)
    monkeypatch.setenv("FADECAST_TRAIN__STEPS", "20")
    monkeypatch.setenv("FADECAST_MODEL__MEMBERS", "2")
    return folder


def stored_files(home):
    return {path: path.read_bytes() for name in ("lake", "models") for path in (home / name).rglob("*.*")}


def test_every_table_opens_whole(sample, settings):
    lake = Lake.of(settings).snapshot()
    rows = {table.name: len(lake.read(table)) for table in ALL_TABLES}

    assert json.loads((sample / "rows.json").read_text()).items() <= rows.items()


def test_the_model_is_fitted_again_once_and_all_that_was_stored_stays(sample, fadecast, settings, home, tmp_path):
    before, lake = stored_files(home), Lake.of(settings).snapshot()
    stored = {row["cell_id"]: row for row in lake.rows(CELL_STATUS) if row["rul_cycles_p50"]}
    assert not Registry.of(lake, settings).is_damaged(1)

    code, _, said = fadecast("predict", home / "inbox", "--out", tmp_path, "--date", DAY)
    assert (code, "fitted again" in said) == (0, True)
    with (tmp_path / "cell_status.csv").open() as answers:
        told = {row["cell_id"]: int(row["eol_cycle"]) for row in csv.DictReader(answers) if row["cell_id"] in stored}
    assert told == pytest.approx({cell: row["eol_cycle"] for cell, row in stored.items()}, rel=0.25)
    assert told
    assert before.items() < stored_files(home).items()

    code, written, said = fadecast("export", "--out", tmp_path)
    assert (code, "fitted again" in said) == (0, False)
    assert Path(written.split()[0]).read_bytes()[4:8] == b"TFL3"


@pytest.mark.parametrize("sample", ["format_2", "format_3"], indirect=True)
def test_an_old_model_can_be_promoted_and_the_state_model_still_opens(sample, fadecast, settings):
    set_by_promotion = ["reason", "is_pinned"]
    records = Lake.of(settings).snapshot().read(MODELS).drop_columns(set_by_promotion)

    assert fadecast("models", "promote", 1)[0] == 0
    lake = Lake.of(settings).snapshot()
    assert lake.read(MODELS).drop_columns(set_by_promotion) == records
    assert [row["model_version"] for row in lake.rows(MODELS) if row["is_pinned"]] == [1]
    assert Registry.of(lake, settings).load(1).spec.folds
    assert Registry.of(lake, settings).load(2).circuits


def test_the_lake_takes_new_commits_and_publishes(sample, fadecast):
    assert fadecast("forget", "--cell", "sim-0006")[0] == 0
    assert fadecast("job", "publish", "--date", DAY)[0] == 0
    assert fadecast("query", "select count(distinct cell_id) as n from cycles", "--format", "csv")[1].split()[-1] == "5"
