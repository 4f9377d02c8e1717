"""Who holds the claim between steps, and what a step's end commits. The steps are stand-ins, and need no Spark."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs import catalog
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.run_rows import step_entries
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.ingest import CYCLES


@pytest.fixture
def stand_in(monkeypatch):
    def put(name, function, **changes):
        monkeypatch.setattr(catalog, f"stand_in_{name}", function, raising=False)
        step = replace(catalog.STEPS[name], function=f"fadecast.jobs.catalog:stand_in_{name}", **changes)
        monkeypatch.setitem(catalog.STEPS, name, step)

    return put


def run_in(home, **variables):
    return Run("night", date(2026, 1, 1), Location(home), load_settings(home, variables), print)


def add_cycle(context):
    context.transaction.append(CYCLES, CYCLES.from_rows([{"cell_id": context.name, "cycle": 1, "kind": "regular"}]))


def test_a_failed_step_loses_only_its_own_changes_and_keeps_its_time(home, settings, stand_in):
    stand_in("stage", add_cycle)
    stand_in("publish", lambda context: (add_cycle(context), 1 / 0))

    with pytest.raises(ZeroDivisionError):
        run_steps(run_in(home), ["stage", "publish"])

    lake = Lake.of(settings).snapshot()
    (run,) = lake.run_rows()
    assert [row["cell_id"] for row in lake.rows(CYCLES)] == ["stage"]
    assert (run["state"], run["step"], run["claim"]) == ("failed", "publish", None)
    assert step_entries(run, "step_seconds").keys() == {"stage", "publish"}


def test_steps_in_one_process_do_not_release_the_lake_between_them(home, settings, stand_in, monkeypatch):
    claims, begin = [], Lake.begin
    monkeypatch.setattr(Lake, "begin", lambda *given, **named: claims.append(named["step"]) or begin(*given, **named))
    stand_in("stage", add_cycle)
    stand_in("publish", add_cycle)

    run_steps(run_in(home), ["stage", "publish"])

    assert claims == ["stage"]


def test_on_yarn_the_inbox_is_mirrored_first_and_the_lake_is_free_for_each_application(
    home, settings, stand_in, monkeypatch
):
    events = []

    def note_claim(name):
        (run,) = Lake.of(settings).snapshot().run_rows()
        events.append((name, run["claim"] is not None))

    stand_in("stage", lambda context: note_claim(context.name))
    stand_in("publish", lambda context: note_claim(context.name))
    monkeypatch.setattr(
        "fadecast.jobs.runner.night.prepare_step", lambda _, name: (name, SimpleNamespace(arguments=[]))
    )
    monkeypatch.setattr("fadecast.jobs.runner.night.supervise", lambda name, *_: note_claim(name))

    run_steps(run_in(home, FADECAST_SPARK__MASTER="yarn"), ["ingest", "train", "train_state", "publish"])
    note_claim("afterwards")

    assert events == [("stage", True), ("ingest", False), ("train", False), ("publish", True), ("afterwards", False)]
