import os
import signal
import subprocess
import sys
import time

import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from fadecast.infra.cache import cache_folder
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.delta import KEEP_LOGS
from fadecast.jobs.runner.night import changing_by_hand
from fadecast.schemas.tables.forecasts import CELL_STATUS, FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.runs import RUNS
from tests.made_up_runs import store_run


def history(settings):
    return Lake.of(settings).snapshot().read(FORECAST_HISTORY).sort_by([(k, "ascending") for k in FORECAST_HISTORY.key])


def test_compaction_and_vacuum_leave_one_file_and_the_same_rows(settings, home, fadecast, monkeypatch):
    for day in (1, 2, 3):
        store_run(settings, day)
    before = history(settings)
    monkeypatch.setenv("FADECAST_STORAGE__VACUUM_DAYS", "0")
    assert fadecast("job", "maintain", "--date", "2026-01-04")[0] == 0
    assert history(settings) == before
    assert len(list((home / "lake" / "forecast_history").glob("attempt-*/*"))) == 1


def test_a_night_can_be_run_again_after_compaction(settings, fadecast):
    store_run(settings, 1)
    store_run(settings, 2)
    fadecast("job", "maintain", "--date", "2026-01-04")
    store_run(settings, 2, soh=0.85)
    assert history(settings)["soh_p50"].to_pylist() == [0.9] * 6 + [0.85] * 6


def test_retention_drops_old_runs_but_never_the_newest_forecast(settings, home, fadecast):
    for day in (1, 2):
        store_run(settings, day)
        fadecast("report")
    fadecast("job", "maintain", "--run-id", "upkeep", "--date", "2030-01-01")
    lake = Lake.of(settings).snapshot()
    assert {run["run_id"] for run in lake.rows(RUNS)} == {"night-2", "upkeep"}
    assert set(history(settings)["run_id"].to_pylist()) == {"night-2"}
    assert len(lake.rows(CELL_STATUS)) == 2
    assert [report.name for report in (home / "reports").iterdir()] == ["night-2.html"]


def test_old_compiled_code_goes_and_the_rest_of_the_cache_stays(settings, fadecast, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = [cache_folder() / name for name in ("xla-1/old.pb", "hadoop/old.jar", "xla-1/new.pb")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    for file in files[:2]:
        os.utime(file, (0, 0))
    store_run(settings, 1)

    assert fadecast("job", "maintain")[0] == 0
    assert [file.exists() for file in files] == [False, True, True]


@pytest.fixture
def week_old_table(settings, home, monkeypatch):
    """At version 18, so that the two commits of a vacuum reach a checkpoint."""
    monkeypatch.setenv("FADECAST_STORAGE__VACUUM_DAYS", "0")
    with changing_by_hand(settings, "fill") as lake:
        for number in range(18):
            lake.replace(CELLS, CELLS.from_rows([{"cell_id": str(number), "state": "active", "soh_basis": "none"}]))
    for entry in (home / "lake" / "cells" / "_delta_log").iterdir():
        os.utime(entry, (time.time() - 8 * 86_400,) * 2)
    return home / "lake" / "cells"


def assert_the_lake_works(settings, fadecast):
    assert [row["cell_id"] for row in Lake.of(settings).snapshot().rows(CELLS)] == ["17"]
    assert fadecast("job", "maintain")[0] == 0
    assert [row["cell_id"] for row in Lake.of(settings).snapshot().rows(CELLS)] == ["17"]


def test_a_kill_between_a_vacuum_and_its_record_leaves_the_recorded_version(week_old_table, settings, home, fadecast):
    kill_after_vacuum = """
import os, signal, sys
from fadecast.jobs.cli.main import main
from fadecast.jobs.lake.delta import DeltaLog
vacuum = DeltaLog.vacuum
DeltaLog.vacuum = lambda *arguments: (vacuum(*arguments), os.kill(os.getpid(), signal.SIGKILL))
main(["job", "maintain", "--home", sys.argv[1]])
"""
    assert subprocess.run([sys.executable, "-c", kill_after_vacuum, home], check=False).returncode == -signal.SIGKILL

    assert (Lake.of(settings).snapshot().versions["cells"], DeltaTable(week_old_table).version()) == (18, 20)
    assert DeltaTable(week_old_table, version=18).version() == 18
    assert_the_lake_works(settings, fadecast)
    assert not (week_old_table / "_delta_log" / f"{1:020}.json").exists()


def test_a_lake_that_the_first_release_locked_that_way_recovers(week_old_table, settings, fadecast):
    table = DeltaTable(week_old_table)
    table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True, post_commithook_properties=KEEP_LOGS)
    table.create_checkpoint()
    table.cleanup_metadata()
    with pytest.raises(DeltaError):
        DeltaTable(week_old_table, version=18)

    assert_the_lake_works(settings, fadecast)
