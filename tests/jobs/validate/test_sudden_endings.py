"""One mistyped value ends no test, and true fade still does."""

import json

import pytest

from fadecast.jobs.lake import Lake
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from tests.cycler import bdf, fading, run

CHECKUPS = range(0, 301, 50)


def table(cycles, last_of_a=None):
    """Three cells that reach 80 % at cycle 480. `last_of_a` is a further cycle and capacity."""
    rows = [(cell, cycle, 3 * (1 - cycle / 2400)) for cell in "abc" for cycle in cycles]
    rows += [("a", *last_of_a)] if last_of_a else []
    return "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"{cell},{n},{ah:.5f}\n" for cell, n, ah in rows)


def sheet(nominal=3, target=400):
    header = "cell_id,nominal_capacity_ah,target_life,eol_threshold\n"
    return f"{header}a,{nominal},{target},0.8\nb,3,400,0.8\nc,3,400,0.8\n"


@pytest.fixture
def night(untrained_night, ask, monkeypatch):
    """Returns the status, advice and reason of cell a."""
    monkeypatch.setenv("FADECAST_LIFE__STOP_PROBABILITY", "0.9999")

    def call(day, cycles=None, cells=None):
        untrained_night(day, {name: text for name, text in (("all.csv", cycles), ("cells.csv", cells)) if text})
        assert ask("from cell_status where cell_id <> 'a' and status = 'held_back'") == []
        return ask("select status, advice, reason from cell_status where cell_id = 'a'")[0]

    return call


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ({"nominal": 3.6}, "`nominal_capacity_ah` changed from 3 to 3.6"),
        ({"target": 40}, "`target_life` changed from 400 to 40"),
    ],
)
def test_a_slip_in_the_sheet_holds_its_cell_back_until_it_is_corrected(night, fadecast, slip, said):
    assert night(1, table(range(1, 121)), sheet())[1] == "continue"

    for day in (2, 3, 4):
        status, advice, reason = night(day, table(range(1, 120 + day)), sheet(**slip))
        assert (status, advice, said in reason) == ("held_back", None, True)
    assert said in "".join(json.loads(fadecast("status", "--json")[1])["problems"])

    assert night(5, cells=sheet())[1] == "continue"


@pytest.mark.parametrize(("first", "second"), [({"nominal": 3.6}, {"nominal": 3.7}), ({"target": 40}, {"target": 41})])
def test_a_confirmation_releases_that_change_and_no_other(night, fadecast, first, second):
    night(1, table(range(1, 121)), sheet())
    night(2, cells=sheet(**first))
    assert fadecast("confirm", "b")[0] == 2
    assert "changed from" in fadecast("confirm")[1]
    assert [fadecast("confirm", "a")[0] for _ in range(2)] == [0, 0]

    assert night(3, cells=sheet(**second))[0] == "held_back"
    assert night(4, cells=sheet(**first))[0] != "held_back"


def test_a_slip_in_every_row_holds_the_cells_and_does_not_fail_the_night(untrained_night, ask):
    untrained_night(1, {"all.csv": table(range(1, 121)), "cells.csv": sheet()})
    untrained_night(2, {"cells.csv": sheet().replace(",0.8", ",0.98")})

    assert ask("select distinct run_id, status from cell_status") == [("night-2", "held_back")]


def test_a_slip_is_held_when_a_backfill_loads_it_and_when_it_leaves_no_soh(night):
    night(5, table(range(1, 121)), sheet())
    night(2, cells=sheet(nominal=30))

    status, _, reason = night(6)

    assert (status, "changed from 3 to 30" in reason) == ("held_back", True)


def test_a_mistyped_checkup_holds_its_cell_back_until_the_next_one_agrees(night):
    night(1, table(CHECKUPS), sheet())
    mistyped = table(CHECKUPS, last_of_a=(350, 2.36))

    status, _, reason = night(2, mistyped)

    assert (status, "SOH leaps from 0.875 to 0.787 in one reading" in reason) == ("held_back", True)
    assert night(3, f"{mistyped}a,400,2.2\n")[:2] == ("past_end_of_life", "stop")


def test_a_mistyped_cycle_number_does_not_reach_the_target(night):
    night(1, table(range(1, 121)), sheet())

    assert night(2, table(range(1, 121), last_of_a=(1210, 2.848)))[1] != "stop"


@pytest.mark.parametrize("step", [1, 50])
def test_a_cell_that_fades_through_its_threshold_ends_at_once_even_as_its_sheet_changes(night, step):
    night(1, table(range(step, 451, step)), sheet(target=600))

    assert night(2, table(range(step, 501, step)), sheet(target=700))[:2] == ("past_end_of_life", "stop")


def test_a_held_back_cell_keeps_only_its_earlier_incremental_capacity(untrained_night, settings, ask):
    def curves():
        return Lake.of(settings).snapshot().rows(INCREMENTAL_CAPACITY)

    untrained_night(1, {"a/log.csv": bdf(run(fading(6, loss=0.001)))})
    before = curves()
    untrained_night(2, {"a/log.csv": bdf(run(fading(60, loss=0.001))), "cells.csv": "cell_id,eol_threshold\na,0.98\n"})

    assert ask("select status from cell_status") == [("held_back",)]
    assert curves() == before != []
