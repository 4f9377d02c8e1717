"""Whether a cell's test can stop, for its own sake and for its lot's."""

import pytest

from tests.jobs.decisions.cells import decided, ended, ended_around, row_of, running, verdict_on


def advised(rows):
    return decided(rows, target_cycles=1000).cell_status.to_pylist()


@pytest.mark.parametrize(
    ("cell", "advice", "words"),
    [
        (running(500, 500), "continue", "the chance is 50 %"),
        (running(500, 2000), "stop", "over 99 % likely to meet its target of 1,000 cycles"),
        (running(500, 100), "stop", "likely to miss"),
        (running(20, 5000), "continue", "may change"),
        (running(500, 2000, status="unlike_training"), "continue", "no cell like it"),
        (running(500, 500, target_life=400.0), "stop", "has reached its target of 400 cycles"),
        (ended(700), "stop", "ended at 700 cycles, which misses"),
        (ended(700, state="retired"), None, ""),
        ({"status": "too_little_history", "origin_cycle": 2}, None, ""),
    ],
)
def test_advice(cell, advice, words):
    (row,) = decided([cell], target_cycles=1000).cell_status.to_pylist()
    assert row["advice"] == advice
    assert words in (row["advice_reason"] or "")


def test_no_cell_is_told_to_stop_while_its_lot_needs_it_to_pass():
    """Every cell has reached the target, but eight such cells pass only by how far beyond it they last."""
    lot = [running(1010, left, spread=1.8, lot="a") for left in range(250, 650, 50)]
    assert verdict_on(lot, "a")["verdict"] == "not yet"
    assert {(row["advice"], "still needs it" in row["advice_reason"]) for row in advised(lot)} == {("continue", True)}


def test_cells_that_cannot_settle_their_lot_stop_and_it_asks_for_more_cells_at_once():
    lot = [running(1010, left, lot="a") for left in range(30, 110, 10)]
    stopped = [row | {"state": "retired"} for row in lot]
    assert {(row["advice"], "no verdict yet" in row["advice_reason"]) for row in advised(lot)} == {("stop", True)}
    assert verdict_on(lot, "a")["more_cells"] == verdict_on(stopped, "a")["more_cells"] > 0


@pytest.mark.parametrize("left", [250, 1500])
def test_a_lot_that_stops_as_advised_keeps_its_verdict(left):
    lot = [running(600, left + 10 * n, spread=1.1, lot="a") for n in range(8)]
    advice = [row["advice"] for row in advised(lot)]
    stopped = [row | {"state": "retired"} if word == "stop" else row for row, word in zip(lot, advice, strict=True)]
    assert advice.count("stop") >= 7
    assert verdict_on(stopped, "a")["verdict"] == verdict_on(lot, "a")["verdict"] != "not yet"


def test_the_weakest_cell_of_a_lot_that_passes_on_forecasts_runs_on_to_show_a_knee():
    weakest, *others = advised([running(600, 1500 + 50 * n, spread=1.1, lot="a") for n in range(8)])
    assert (weakest["advice"], "knee" in weakest["advice_reason"]) == ("continue", True)
    assert {row["advice"] for row in others} == {"stop"}


def test_young_cells_stop_only_once_another_of_their_kind_has_gone_most_of_the_way():
    young = [running(300, 2500, spread=1.1, lot="new")] * 8
    assert {row["advice"] for row in advised(young)} == {"continue"}
    assert "stop" in {row["advice"] for row in advised(young + ended_around(2800, 4, lot="old"))[:8]}


def test_a_failed_lot_frees_the_cells_whose_own_outcome_is_known():
    answer = decided([ended(300)] * 4 + [running(1010, 300)] * 4, target_cycles=1000)
    assert row_of(answer.qualification)["verdict"] == "fail"
    assert set(answer.cell_status["advice"].to_pylist()) == {"stop"}


def test_a_cell_whose_forecast_never_ends_can_stop_once_it_has_reached_its_target():
    past, short = advised([{"status": "no_crossing", "origin_cycle": age} for age in (2000, 900)])
    assert (past["advice"], past["advice_reason"]) == ("stop", "It has reached its target of 1,000 cycles.")
    assert short["advice"] is None
