"""Made-up forecasts go through the real runner and `check`."""

from dataclasses import replace
from datetime import UTC, date, datetime

import duckdb
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import STEPS
from fadecast.jobs.context import AuditFailedError
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.nights import shown_run
from fadecast.jobs.lake.sql import connect
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run, manual_run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.forecasts import CELL_STATUS, CELL_STATUS_HISTORY, FORECAST, FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.state import STATE_FORECAST
from tests.cycler import write

SOUND = {"origin_cycle": 100, "soh_p10": 0.8, "soh_p50": 0.85, "soh_p90": 0.9, "life": 400}
ALL_CELLS = "abcd"


def made_up_forecast(cells):
    def step(context):
        lake, curves, statuses = context.transaction, [], []
        for cell_id, changes in cells.items():
            row = {"run_id": context.run_id, "run_date": context.run_date, "cell_id": cell_id} | SOUND | changes
            life = row.pop("life")
            status = {"status": row.pop("status", "ok"), "at_risk": False, "newly_at_risk": False}
            status["ends_by"] = row.pop("ends_by", None)
            curves.append(row | {"cycle": 200})
            lives = {"rul_cycles_p10": life - 50, "rul_cycles_p50": life, "rul_cycles_p90": life + 50}
            statuses.append({name: value for name, value in row.items() if "soh" not in name} | lives | status)
        for table, history, rows in (
            (FORECAST, FORECAST_HISTORY, curves),
            (CELL_STATUS, CELL_STATUS_HISTORY, statuses),
        ):
            lake.replace(table, table.from_rows(rows))
            lake.delete(history, "run_id", [context.run_id])
            lake.append(history, history.from_rows(rows))
        lake.run.update(forecast_at=datetime.now(UTC), backfill=False)

    return step


@pytest.fixture
def stand_in(monkeypatch):
    def put(name, function):
        monkeypatch.setattr("fadecast.jobs.catalog.stand_in_" + name, function, raising=False)
        monkeypatch.setitem(
            STEPS,
            name,
            replace(STEPS[name], function=f"fadecast.jobs.catalog:stand_in_{name}", spark=None, skip_if=None),
        )

    return put


@pytest.fixture
def night(home, settings, stand_in):
    with manual_run(settings, "cells") as lake:
        lake.replace(
            CELLS, CELLS.from_rows({"cell_id": c, "state": "active", "soh_basis": "regular"} for c in ALL_CELLS)
        )

    def call(day, everyone=None, cells=ALL_CELLS, steps=("forecast", "publish"), defer_audit=False, **of_one_cell):
        stand_in("forecast", made_up_forecast({cell: (everyone or {}) | of_one_cell.get(cell, {}) for cell in cells}))
        run = Run(f"night-{day}", date(2026, 1, day), Location(home), load_settings(home), print)
        run_steps(replace(run, defer_audit=defer_audit), steps)

    call(1)
    return call


def runs_shown(settings):
    """By the lake's tables, by `runs`, and by the published file."""
    lake, sql = Lake.of(settings).snapshot(), "select run_id from forecast union select run_id from cell_status"
    with duckdb.connect(settings.publish_destination, read_only=True) as published:
        rows = [*connect(lake).sql(sql).fetchall(), *published.sql(sql).fetchall()]
    return {shown_run(lake)["run_id"], *(run_id for (run_id,) in rows)}


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ({"cells": "abc"}, "one_status_each"),
        ({"everyone": {"soh_p10": 0.95}}, "forecast_quantiles"),
        ({"everyone": {"soh_p90": float("nan")}}, "forecast_quantiles"),
        ({"everyone": {"life": 900}}, "no_lurch"),
        ({"everyone": {"life": 900, "origin_cycle": 108}}, "no_lurch"),
    ],
)
def test_when_check_fails_yesterdays_tables_stay(night, settings, ask, fault, name):
    with pytest.raises(AuditFailedError, match="failed their check, so the earlier ones stay"):
        night(2, **fault)

    assert runs_shown(settings) == {"night-1"}
    assert ask("select distinct run_id from forecast_history") == [("night-1",)]
    assert ask("select name from validation_results where outcome = 'failed'") == [(name,)]
    assert ask("select state, step from runs where run_id = 'night-2'") == [("failed", "check")]


@pytest.mark.parametrize("ended_cells", ["a", "ab", "abc"])
def test_cells_that_have_ended_do_not_hide_a_lurch_of_the_running_ones(night, ask, ended_cells):
    ended = {cell: {"status": "past_end_of_life", "life": 0} for cell in ended_cells}
    night(2, {"origin_cycle": 200}, **ended)
    night(3, {"origin_cycle": 200}, **ended)

    with pytest.raises(AuditFailedError):
        night(4, {"origin_cycle": 200, "life": 900}, **ended)

    assert ask("select name, observed from validation_results where outcome = 'failed'") == [("no_lurch", 1)]


def test_cells_that_are_declared_failed_are_no_lurch(night, settings):
    night(2, {"status": "past_end_of_life", "ends_by": "failure", "life": 0})

    assert runs_shown(settings) == {"night-2"}


def test_a_lurch_passes_with_much_new_data_and_can_be_accepted_without(night, settings, ask, monkeypatch):
    night(2, {"life": 900, "origin_cycle": 200})
    night(3, {"life": 300, "origin_cycle": 200}, steps=["forecast"], defer_audit=True)
    with pytest.raises(AuditFailedError):
        night(3, steps=["check"])
    assert runs_shown(settings) == {"night-2"}

    monkeypatch.setenv("FADECAST_GATE__ENFORCE", "false")
    night(3, steps=["check", "publish"])

    assert runs_shown(settings) == {"night-3"}
    record = "select run_id, outcome, superseded from validation_results where outcome <> 'passed' order by checked_at"
    assert ask(record) == [("night-3", "failed", True), ("night-3", "accepted", False)]


def test_cells_that_break_a_built_in_or_a_sites_rule_lose_only_their_own_forecasts(night, settings, ask, home):
    rule = '[[cell_status]]\ntype = "expect_column_values_to_be_between"\ncolumn = "rul_cycles_p50"\nmax_value = 5000'
    write(home / "expectations", {"lives.toml": rule})

    night(2, a={"soh_p50": None}, b={"life": 9000})

    assert runs_shown(settings) == {"night-2"}
    for suffix in ("", "_history"):
        of_tonight = "where run_id = 'night-2' order by cell_id"
        assert ask(f"select cell_id from forecast{suffix} {of_tonight}") == [("c",), ("d",)]
        statuses = ask(f"select status, rul_cycles_p50 from cell_status{suffix} {of_tonight}")
        assert statuses == [("held_back", None)] * 2 + [("ok", 400)] * 2
    assert ask("select cell_id from quality_findings where code = 'forecast_held_back'") == [("a",), ("b",)]
    night(3)
    assert ask("from quality_findings") == []


def unsound_state_forecast(context):
    row = {"seconds_ahead": 1, "current_ampere": 1, "load": "routine", "model_version": 1, "run_id": context.run_id}
    rows = [row | {"cell_id": cell, "voltage_volt_p50": float("inf")} for cell in ALL_CELLS]
    context.transaction.replace(STATE_FORECAST, STATE_FORECAST.from_rows(rows))


def half_done_training(context):
    context.transaction.replace(CELLS, CELLS.from_rows([]))
    raise RuntimeError("Out of luck.")


@pytest.mark.parametrize(
    ("training", "failed", "why"),
    [(half_done_training, "train_state", "Out of luck"), (lambda _: None, "forecast_state", "failed their check")],
)
def test_a_failure_of_the_state_branch_is_recorded_and_the_night_goes_on(
    night, stand_in, settings, ask, training, failed, why
):
    stand_in("train_state", training)
    stand_in("forecast_state", unsound_state_forecast)

    night(2, steps=["forecast", "train_state", "forecast_state", "publish"])

    ((state, errors),) = ask(f"select state, step_errors ->> '{failed}' from runs where run_id = 'night-2'")
    assert (runs_shown(settings), state, why in errors) == ({"night-2"}, "finished", True)
    assert (ask("from state_forecast"), ask("select count(*) from cells")) == ([], [(4,)])


def test_a_killed_state_task_is_recorded_by_the_next_task(night, settings, ask):
    night(2, steps=["forecast"], defer_audit=True)
    Lake.of(settings).begin("night-2", date(2026, 1, 2), step="train_state")

    night(2, steps=["check", "publish"])

    assert runs_shown(settings) == {"night-2"}
    assert ask("select step_errors ->> 'train_state' from runs where step_errors > ''") == [
        ("Its process was killed.",)
    ]
