import os
import signal
import subprocess
import sys
import time
from datetime import date
from types import SimpleNamespace

import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from fadecast.infra.cache import cache_folder
from fadecast.jobs.lake import Lake, Snapshot
from fadecast.jobs.lake.delta import KEEP_LOGS, RETENTIONS
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.tables.forecasts import CELL_STATUS, FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.models import MODELS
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
    assert history(settings)["soh_p50"].to_pylist() == [0.9] * 80 + [0.85] * 80


def store_old_model(settings, home):
    row = dict.fromkeys(("is_current", "promoted", "backfill"), False) | {"method": "prior", "reason": "Old."}
    with manual_run(settings, "fill") as lake:
        lake.append(MODELS, MODELS.from_rows([row | {"model_version": 1, "run_id": "night-1", "run_date": date.min}]))
    kept = [home / "models" / "1" / "weights", home / "runs" / "night-1" / "index.html"]
    for file in kept:
        file.parent.mkdir(parents=True)
        file.touch()
    return kept


def test_by_default_history_reports_and_models_are_kept_for_ever(settings, home, fadecast):
    store_run(settings, 1)
    fadecast("report")
    store_run(settings, 2)
    files, before = [*store_old_model(settings, home), home / "reports" / "night-1.html"], history(settings)

    assert fadecast("job", "maintain", "--date", "2099-01-01")[0] == 0
    assert history(settings) == before
    assert all(file.exists() for file in files)


@pytest.mark.parametrize(("vacuum_days", "is_kept"), [(30, True), (9, False)])
def test_vacuum_days_count_from_when_a_file_went_out_of_use(
    settings, home, fadecast, monkeypatch, vacuum_days, is_kept
):
    now, table = time.time(), home / "lake" / "cells"
    for days_ago in (40, 10):
        with monkeypatch.context() as then, manual_run(settings, "fill") as lake:
            then.setattr("fadecast.jobs.lake.delta.time", SimpleNamespace(time=lambda: now - days_ago * 86_400))  # noqa: B023
            lake.replace(CELLS, CELLS.from_rows([{"cell_id": str(days_ago), "state": "active", "soh_basis": "none"}]))
        for file in (file for file in table.rglob("*") if file.stat().st_mtime > now - 60):
            os.utime(file, (now - days_ago * 86_400,) * 2)
    monkeypatch.setenv("FADECAST_STORAGE__VACUUM_DAYS", str(vacuum_days))
    for _ in range(2):  # The second reads the checkpoint that the first has made.
        assert fadecast("job", "maintain")[0] == 0

    assert len(list(table.glob("attempt-*/*"))) == 1 + is_kept
    if is_kept:
        assert Snapshot(Lake.of(settings).root, {"cells": 1}).rows(CELLS)[0]["cell_id"] == "40"


def test_limits_drop_old_runs_but_never_the_newest_forecast(settings, home, fadecast, monkeypatch):
    monkeypatch.setenv("FADECAST_STORAGE__HISTORY_DAYS", "730")
    monkeypatch.setenv("FADECAST_STORAGE__ARTEFACT_DAYS", "30")
    for day in (1, 2):
        store_run(settings, day)
        fadecast("report")
    files = store_old_model(settings, home)
    fadecast("job", "maintain", "--run-id", "upkeep", "--date", "2099-01-01")
    assert not any(file.exists() for file in files)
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
    with manual_run(settings, "fill") as lake:
        for number in range(1, 18):
            lake.replace(CELLS, CELLS.from_rows([{"cell_id": str(number), "state": "active", "soh_basis": "none"}]))
            lake.commit()
    DeltaTable(home / "lake" / "cells").alter.set_table_properties(dict.fromkeys(RETENTIONS, "interval 168 hours"))
    with manual_run(settings, "record"):
        pass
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
