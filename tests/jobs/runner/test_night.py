import csv
import json
import shutil
from datetime import UTC, date, datetime, time, timedelta

import duckdb
import pytest

from fadecast.jobs.catalog import NIGHT
from fadecast.jobs.fade import train
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.sql import connect
from fadecast.schemas.settings import load_settings
from tests.small_fleet import FIRST_DAY, FLEET, write_inbox

SECOND_DAY = FIRST_DAY + timedelta(days=4)
CURRENT_MODEL = "select model_version from models where is_current and model_name = 'fade'"
DATA_TABLES = (
    "cells",
    "cycles",
    "forecast",
    "cell_status",
    "forecast_history",
    "forecast_checks",
    "models",
    "accuracy",
)


def ask(home, sql):
    return connect(Lake.of(load_settings(home, {})).snapshot()).execute(sql).fetchall()


def tables(home, names=DATA_TABLES):
    return {name: ask(home, f"from {name} order by all") for name in names}


@pytest.fixture(scope="module")
def second_night(first_night, tmp_path_factory):
    from fadecast.jobs.cli.main import main

    home = shutil.copytree(first_night, tmp_path_factory.mktemp("second") / "home")
    write_inbox(home / "inbox", SECOND_DAY)
    assert main(["run", str(home / "inbox"), "--date", str(SECOND_DAY), "--home", str(home)]) == 0
    return home


@pytest.fixture
def after_second_night(second_night, home):
    return shutil.copytree(second_night, home)


def test_every_cell_has_a_status_that_matches_the_simulation(first_night):
    statuses = {row[0]: row[1:] for row in ask(first_night, "select cell_id, status, soh, soh_basis from cell_status")}
    assert statuses.keys() == {cell.cell_id for cell in FLEET}
    for cell in FLEET:
        done = cell.cycles_by(datetime.combine(FIRST_DAY, time(), UTC))
        status, soh, basis = statuses[cell.cell_id]
        assert basis == ("regular" if cell.depth.min() == 1 else "reference")
        if basis == "regular":
            assert (status == "past_end_of_life") == (done == len(cell.soh))
            assert soh == pytest.approx(cell.soh[done - 1], abs=0.012)
        else:
            assert status != "past_end_of_life"


def test_the_run_is_recorded_and_published(first_night):
    ((state, workers, seconds),) = ask(first_night, "select state, workers, step_seconds from runs")
    assert (state, workers) == ("finished", 2)
    assert {"ingest", "validate", "train", "forecast", "check", "publish"} <= json.loads(seconds).keys()
    with duckdb.connect(first_night / "fadecast.duckdb", read_only=True) as published:
        assert published.sql("from forecast order by all").fetchall() == ask(first_night, "from forecast order by all")


def test_the_same_night_again_reuses_the_model_and_changes_nothing(after_first_night, fadecast):
    before = tables(after_first_night)
    code, _, said = fadecast("run", after_first_night / "inbox", "--date", FIRST_DAY)
    assert (code, "model 1 is reused" in said) == (0, True)
    assert tables(after_first_night) == before


def test_a_later_night_keeps_history_explains_its_moves_and_scores_the_first(second_night):
    assert ask(second_night, "select distinct run_date from forecast") == [(SECOND_DAY,)]
    assert ask(second_night, "select count(distinct run_id) from forecast_history") == [(2,)]
    moves = """
        select now.eol_change_cycles = now.eol_cycle - before.eol_cycle, now.change_cause in ('new data', 'new model')
        from cell_status now inner join cell_status_history before using (cell_id)
        where before.run_date < now.run_date and now.eol_cycle <> before.eol_cycle
    """
    assert set(ask(second_night, moves)) == {(True, True)}
    assert ask(second_night, "select horizon_cycles from accuracy where source = 'realised'") == [(10,)]
    assert ask(second_night, "select count(*) > 0 from accuracy where method = 'reigning'") == [(True,)]


def test_a_backfill_sees_only_its_past_and_displaces_nothing(after_second_night, fadecast):
    home, day = after_second_night, FIRST_DAY - timedelta(days=5)
    before = tables(home, ("forecast", "cell_status")), ask(home, CURRENT_MODEL)
    assert fadecast("run", home / "inbox", "--date", day)[0] == 0
    assert (tables(home, ("forecast", "cell_status")), ask(home, CURRENT_MODEL)) == before
    seen = f"select max(last_data_at)::date, min(model_version) from cell_status_history where run_date = '{day}'"
    assert ask(home, seen) == [(day, *ask(home, f"select model_version from models where run_date = '{day}'")[0])]


def test_a_range_of_days_loads_first_forecasts_each_day_and_publishes_last(fadecast, tmp_path, monkeypatch):
    nights = {}
    monkeypatch.setattr("fadecast.jobs.runner.night.run_steps", lambda run, steps: nights.update({run.run_id: steps}))

    assert fadecast("run", tmp_path, "--date", "2026-01-01", "--until", "2026-01-16", "--every", 7)[0] == 0
    assert nights == {
        "night-2026-01-01": ("ingest", "train", "forecast"),
        "night-2026-01-08": ("train", "forecast"),
        "night-2026-01-15": NIGHT[1:],
    }
    assert fadecast("run", tmp_path, "--date", "2026-01-02", "--until", "2026-01-01")[0] == 2


def test_a_rollback_lasts_until_the_model_is_unpinned(after_second_night, fadecast, monkeypatch):
    home = after_second_night
    ((other,),) = ask(home, CURRENT_MODEL.replace("is_current", "not is_current"))
    assert fadecast("models", "promote", other)[0] == 0
    assert "Promoted by hand" in fadecast("models", "show")[1]

    evaluate = train.evaluate_candidates
    monkeypatch.setattr(
        train, "evaluate_candidates", lambda *given, **named: evaluate(*given, **named)._replace(is_promoted=True)
    )

    monkeypatch.setenv("FADECAST_TRAIN__WORKERS", "1")

    def forecasting_model(seed):
        monkeypatch.setenv("FADECAST_TRAIN__SEED", str(seed))
        assert fadecast("run", home / "inbox", "--date", SECOND_DAY)[0] == 0
        ((version,),) = ask(home, "select distinct model_version from forecast")
        return version

    assert forecasting_model(seed=11) == other
    assert f"Model {other} is pinned" in fadecast("status")[1]
    assert fadecast("models", "unpin")[0] == 0
    assert [(forecasting_model(seed=12),)] == ask(
        home, "select max(model_version) from models where model_name = 'fade'"
    )


def test_a_damaged_model_fails_the_forecast_step_and_leaves_the_tables(after_first_night, fadecast):
    before = tables(after_first_night)
    (after_first_night / "models" / "1" / "weights.npy").write_bytes(b"junk")
    code, _, said = fadecast("job", "forecast", "--date", SECOND_DAY)
    assert (code, "Cannot use model 1" in said, tables(after_first_night)) == (1, True, before)
    assert fadecast("status")[0] == 1


def test_predict_gives_the_nights_answers_and_stores_nothing(after_first_night, fadecast, tmp_path):
    home = after_first_night
    files = sorted((home / "lake").rglob("*"))
    assert fadecast("predict", home / "inbox", "--out", tmp_path, "--date", FIRST_DAY)[0] == 0
    with (tmp_path / "cell_status.csv").open() as answers:
        predicted = [(row["cell_id"], row["status"], row["rul_cycles_p50"]) for row in csv.DictReader(answers)]
    stored = "select cell_id, status, coalesce(rul_cycles_p50::text, '') from cell_status order by cell_id"
    assert (predicted, sorted((home / "lake").rglob("*"))) == (ask(home, stored), files)


def test_a_fleet_too_small_to_train_on_gets_the_priors_forecast(spark, home, fadecast, tmp_path):
    (tmp_path / "inbox").mkdir()
    rows = "".join(f"only,{cycle},{1 - cycle / 1000}\n" for cycle in range(1, 31))
    (tmp_path / "inbox" / "cycles.csv").write_text(f"cell_id,cycle,discharge_capacity_ah\n{rows}")
    code, _, said = fadecast("run", tmp_path / "inbox")
    assert (code, "train_state: Skipped, because there are no raw logs" in said) == (0, True)
    assert ask(home, "select method, origin_cycle from cell_status") == [("prior", 30)]


def test_an_empty_inbox_is_a_quiet_night(home, fadecast, tmp_path):
    (tmp_path / "inbox").mkdir()
    assert fadecast("run", tmp_path / "inbox", "--date", date(2026, 1, 1))[0] == 0
    assert ask(home, "select state from runs") == [("finished",)]


def test_a_missing_inbox_is_one_sentence_and_creates_nothing(home, fadecast, tmp_path):
    code, _, said = fadecast("run", tmp_path / "nowhere")
    assert (code, said.count("\n"), "does not exist" in said, home.exists()) == (2, 1, True, False)
