import zipfile
from datetime import date
from pathlib import Path
from unittest.mock import Mock

from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.nights import forecast_runs, is_backfill, run_before, shown_run
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables.forecasts import CELL_STATUS, EOL_BY_MONTH, EOL_WITHIN
from fadecast.schemas.tables.runs import RUNS
from tests.made_up_runs import published, store_run


def counted(settings):
    return [run["run_id"] for run in forecast_runs(Lake.of(settings).snapshot())]


def shown(settings):
    lake = Lake.of(settings).snapshot()
    run_id = (shown_run(lake) or {}).get("run_id")
    assert {row["run_id"] for row in lake.rows(CELL_STATUS)} == {run_id} - {None}
    return run_id


def test_an_earlier_night_leaves_the_history_and_the_next_is_compared_with_the_one_before(settings, fadecast):
    for day in (1, 2, 3):
        store_run(settings, day)
    fadecast("void", "night-2")

    assert (counted(settings), shown(settings)) == (["night-1", "night-3"], "night-3")
    assert run_before(Lake.of(settings).snapshot(), "night-3", date(2026, 1, 3))["run_id"] == "night-1"


def test_a_run_gives_way_to_that_days_earlier_one_and_a_date_voids_them_all(settings, fadecast):
    for run_id in ("first", "second"):
        store_run(settings, 1, run_id=run_id)

    fadecast("void", "second")
    assert shown(settings) == "first"
    assert "now shows no forecasts" in fadecast("void", "2026-01-01")[1:][-1]
    assert shown(settings) is None


def test_a_voided_night_that_is_run_again_counts_and_the_record_stays(settings, fadecast):
    for day in (1, 2):
        store_run(settings, day)
    fadecast("void", "night-2", "--reason", "wrong nominal")
    assert not is_backfill(Lake.of(settings).snapshot(), date(2026, 1, 1))
    store_run(settings, 2)

    assert shown(settings) == "night-2"
    assert shown_run(Lake.of(settings).snapshot())["void_reason"] == "wrong nominal"


def test_a_night_whose_small_tables_were_vacuumed_returns_from_the_history(settings, home, fadecast, monkeypatch):
    for day in (1, 2):
        store_run(settings, day)
    monkeypatch.setenv("FADECAST_STORAGE__VACUUM_DAYS", "0")
    fadecast("job", "maintain")
    code, _, said = fadecast("void", "night-2")

    assert (code, shown(settings)) == (0, "night-1")
    assert "`eol_by_month`" in said
    assert published(home, "select count(*) from eol_by_month") == [(0,)]


def test_an_unknown_run_is_wrong_usage_and_leaves_no_trace(settings, fadecast):
    store_run(settings, 1)
    code, _, said = fadecast("void", "night-9")

    assert (code, "`night-9`" in said) == (2, True)
    assert len(Lake.of(settings).snapshot().rows(RUNS)) == 1


def test_a_void_that_fails_halfway_changes_nothing(settings, fadecast, monkeypatch):
    for day in (1, 2):
        store_run(settings, day)
    monkeypatch.setattr("fadecast.jobs.maintain.void.realised_accuracy", Mock(side_effect=FadecastError("Full.")))

    assert fadecast("void", "night-2")[0] == 1
    assert (counted(settings), shown(settings)) == (["night-1", "night-2"], "night-2")


def test_a_night_of_the_first_release_can_be_voided_and_brought_back(settings, home, fadecast):
    with zipfile.ZipFile(Path(__file__).parents[2] / "format_1" / "simulated-home.zip") as archive:
        archive.extractall(home)
    tables = (CELL_STATUS, EOL_BY_MONTH, EOL_WITHIN)
    before, run_id = [Lake.of(settings).snapshot().rows(table) for table in tables], shown(settings)

    assert fadecast("void", run_id)[0] == 0
    assert shown(settings) != run_id
    assert fadecast("void", run_id, "--undo")[0] == 0
    assert [Lake.of(settings).snapshot().rows(table) for table in tables] == before
    assert all(before)
