"""What people have received is never overwritten, and a voided night leaves every place that showed it."""

from datetime import date

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.sql import connect
from tests.cycler import write
from tests.made_up_runs import published

ORIGINS = "select run_id, origin_cycle from cell_status_history_all where cell_id = 'a' order by 1"
CHANGE = "select eol_change_cycles from {} where cell_id = 'a' and run_date = '2026-01-07'"


@pytest.fixture
def ask(settings):
    return lambda sql: connect(Lake.of(settings).snapshot()).execute(sql).fetchall()


@pytest.fixture
def without_training(monkeypatch):
    monkeypatch.setattr("fadecast.jobs.cli.run.NIGHT", ("ingest", "forecast", "publish", "report"))


@pytest.mark.usefixtures("without_training")
def test_a_backfill_fills_only_the_days_without_a_night_however_it_is_started(night, fadecast, ask, home):
    night(4, cycles=32)
    night(6, cycles=52)
    received = ask("from cell_status_history_all order by all")

    night(4, cycles=59, run_id="nightly-2026-01-04-093000")
    assert fadecast("run", "--date", "2026-01-04")[0] == fadecast("job", "forecast", "--date", "2026-01-04")[0] == 0
    code, _, said = fadecast("run", "--date", "2026-01-04", "--until", "2026-01-06")

    assert (code, "2 days from 2026-01-04 to 2026-01-06 are published already" in said) == (0, True)
    assert ask("from cell_status_history_all where run_date <> '2026-01-05' order by all") == received
    assert published(
        home, "select day(run_date), kind from daily_runs join runs using (run_id, run_date) order by 1"
    ) == [
        (4, "night"),
        (5, "backfill"),
        (6, "night"),
    ]


@pytest.mark.usefixtures("without_training")
def test_a_day_that_is_voided_can_be_backfilled_and_keeps_its_original(night, fadecast, ask):
    night(4, cycles=32)
    night(6, cycles=52)

    assert fadecast("void", "2026-01-04")[0] == fadecast("run", "--date", "2026-01-04")[0] == 0

    assert ask(ORIGINS) == [("night-2026-01-04", 39), ("night-2026-01-04.1", 32), ("night-2026-01-06", 52)]
    assert ask("select run_id from daily_runs order by 1") == [("night-2026-01-04",), ("night-2026-01-06",)]


def test_a_backfill_groups_cells_as_they_were_declared_on_its_day(night, ask, home):
    write(home / "inbox", {"cells.csv": "cell_id,lot\na,early\nb,early\n"})
    night(4, cycles=32)
    write(home / "inbox", {"cells.csv": "cell_id,lot\na,late\nb,late\n"})
    night(6, cycles=52)

    night(5, cycles=52)

    lots = ask("select distinct day(run_date), lot from cell_status_history order by 1")
    assert lots == [(4, "early"), (5, "early"), (6, "late")]


def test_the_newest_night_run_again_keeps_what_it_had_published_if_that_differs(night, fadecast, ask, home):
    for cycles in (32, 32, 35):
        night(4, cycles)

    assert ask(ORIGINS) == [("night-2026-01-04", 35), ("night-2026-01-04.1", 32)]
    assert published(home, "select distinct origin_cycle from cell_status_history") == [(35,)]
    assert ask("select replaced_by from runs where run_id like '%.1'") == [("night-2026-01-04",)]

    assert fadecast("void", "night-2026-01-04")[0] == 0
    assert ask("select distinct run_id, origin_cycle from forecast") == [("night-2026-01-04.1", 32)]
    assert ask("select distinct run_id from eol_within") == [("night-2026-01-04.1",)]


def test_a_void_rewrites_the_report_and_marks_the_voided_page(night, fadecast, home):
    night(4, cycles=32)
    night(5, cycles=42)
    voided_page = home / "reports" / "night-2026-01-05.html"

    fadecast("void", "2026-01-05", "--reason", "<b>chamber</b>")
    assert "run night-2026-01-04" in (home / "report.html").read_text()
    assert "This night was voided. Do not use it. &lt;b&gt;chamber" in voided_page.read_text()

    fadecast("void", "2026-01-05", "--undo")
    assert "run night-2026-01-05" in (home / "report.html").read_text()
    assert "This night was voided" not in voided_page.read_text()


def test_the_night_after_a_voided_one_measures_its_changes_from_the_night_before_that(night, fadecast, ask):
    for day in (5, 6, 7):
        night(day, cycles=10 * day - 8)
    (first,), (_,), (third,) = ask("select eol_cycle from cell_status_history where cell_id = 'a' order by run_date")
    as_published = ask("from cell_status order by all")

    fadecast("void", "2026-01-06")
    assert ask(CHANGE.format("cell_status")) == ask(CHANGE.format("cell_status_history")) == [(third - first,)]
    assert ask("from cell_status order by all") != as_published

    fadecast("void", "2026-01-06", "--undo")
    assert ask("from cell_status order by all") == as_published


def test_a_finished_cell_has_the_day_on_which_its_life_ended(night, home):
    night(8, cycles=70, fade=0.004)

    ended = published(home, "select eol_cycle, eol_date_p50 from cell_overview where status = 'past_end_of_life'")

    assert len(ended) == 2
    assert all(day == date(2026, 1, 1 + cycle // 10) for cycle, day in ended)
