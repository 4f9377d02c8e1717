"""Whether one group outlasts another, or equals it."""

import json

import pytest
from scipy.stats import CensoredData, ecdf

from tests.jobs.decisions.cells import band, decided, ended, ended_around, pair_of, row_of, running


def test_groups_are_compared_among_cells_that_are_otherwise_alike():
    """The fast protocol is worse, but most of its cells are of a better chemistry."""
    rows = [ended(500 + n, protocol="slow", chemistry="NCA") for n in range(4)]
    rows += [ended(250 + n, protocol="fast", chemistry="NCA") for n in range(4)]
    rows += [ended(2000 + n, protocol="fast", chemistry="LFP") for n in range(9)]
    pair = pair_of(rows, "protocol")
    assert (pair["group_a"], pair["verdict"], pair["adjusted_for"], pair["cells_a"]) == ("fast", "b", "chemistry", 4)
    assert pair["life_ratio_p50"] == pytest.approx(0.5, abs=0.01)


def test_lots_that_never_ran_at_the_same_temperature_get_no_verdict():
    rows = [ended(900, lot="a", temperature_c=25.0), ended(400, lot="b", temperature_c=45.0)] * 4
    pair = pair_of(rows, "lot")
    assert (pair["verdict"], pair["probability_beyond_scatter"], pair["confounded_with"]) == (None, None, "temperature")


def test_a_recipe_that_has_a_name_for_each_temperature_still_compares_temperatures():
    rows = [ended(40_000 // t, protocol=f"P{t}", temperature_c=float(t), charge_c_rate=1.0) for t in (25, 45)] * 4
    assert pair_of(rows, "temperature")["verdict"] == "a"


def test_comparisons_are_in_name_order_and_a_near_tie_of_two_cells_proves_nothing():
    rows = [running(200, 900, protocol="slow"), running(200, 300, protocol="fast")] * 3
    (pair,) = decided(rows).group_comparisons.to_pylist()
    assert (pair["group_a"], pair["group_b"]) == ("fast", "slow")
    assert pair["probability_a_outlasts_b"] < 0.01
    assert pair["life_ratio_p10"] < 500 / 1100 < pair["life_ratio_p90"]
    (pair,) = decided([ended(501, lot="a"), ended(500, lot="b")]).group_comparisons.to_pylist()
    assert (pair["probability_a_outlasts_b"], round(pair["probability_beyond_scatter"], 1)) == (1, 0.5)


def test_hundreds_of_groups_each_meet_the_best_in_a_bounded_number_of_pairs():
    pairs = decided([ended(100 + n, lot=f"{n:03}") for n in range(200)]).group_comparisons.to_pylist()
    assert len(pairs) < 4 * 200
    assert sum(pair["group_b"] == "199" for pair in pairs) == 199


@pytest.mark.parametrize(
    ("life_of_b", "cells", "margin", "verdict"),
    [
        (1000, 12, 0.1, "equivalent"),
        (984, 12, 0.1, "equivalent"),
        (950, 60, 0.1, "equivalent"),
        (950, 60, 0.02, "a"),
        (800, 12, 0.1, "a"),
        (1250, 12, 0.1, "b"),
        (1000, 2, 0.1, "open"),
    ],
)
def test_lots_within_the_margin_are_equivalent_once_there_are_cells_enough(life_of_b, cells, margin, verdict):
    rows = ended_around(1000, cells, 0.02, lot="a") + ended_around(life_of_b, cells, 0.02, lot="b")
    assert pair_of(rows, "lot", margin=margin)["verdict"] == verdict


def test_a_lot_with_early_failures_is_not_equivalent_to_one_without():
    rows = ended_around(1000, 12, 0.01, lot="a") + ended_around(1000, 12, 0.01, lot="b") + [ended(90, lot="b")] * 3
    assert pair_of(rows, "lot")["verdict"] == "open"


def test_wide_forecasts_that_agree_are_not_yet_equivalent():
    rows = [running(100, 900, spread=1.6, lot=lot) for lot in "ab" for _ in range(12)]
    assert pair_of(rows, "lot")["verdict"] == "open"


def test_a_comparison_names_the_like_cells():
    rows = [ended(900, lot="a", temperature_c=25.0), ended(400, lot="a", temperature_c=45.0)]
    pair = pair_of([*rows, ended(800, lot="b", temperature_c=25.0)], "lot")
    assert (pair["compared_at"], pair["cell_ids_b"]) == ("temperature 25 °C", None)
    assert json.loads(pair["cell_ids_a"]) == ["c0"]


def censored(age, count, **more):
    return [{"status": "no_crossing", "origin_cycle": age} | more] * count


@pytest.mark.parametrize("short_lives", [3, 0])
def test_a_lot_whose_cells_mostly_outlive_their_forecasts_wins_by_what_was_seen(short_lives):
    rows = ended_around(500, short_lives, lot="A") + censored(2000, 7, lot="A") + ended_around(800, 10, lot="B")
    pair = pair_of(rows, "lot")
    assert (pair["verdict"], pair["probability_a_outlasts_b"], pair["cells_a"]) == ("a", 1, 7 + short_lives)
    assert band(pair, "life_ratio") == [2.5, None, None]
    assert band(row_of(decided(rows).group_life, "A"), "median_life") == [2000, None, None]


@pytest.mark.parametrize("age", [600, 800])
def test_a_lot_that_was_censored_before_it_got_ahead_neither_loses_nor_is_equivalent(age):
    rows = ended_around(800, 30, lot="A") + ended_around(500, 2, lot="B") + censored(age, 28, lot="B")
    pair = pair_of(rows, "lot")
    assert (pair["verdict"], pair["probability_a_outlasts_b"], pair["probability_equivalent"]) == ("open", 0.5, 0)
    assert band(pair, "life_ratio") == [None, None, pytest.approx(800 / age, rel=1e-5)]


def test_a_condition_at_which_neither_lot_has_an_end_in_sight_is_left_out():
    rows = ended_around(900, 5, lot="A", temperature_c=45.0) + ended_around(500, 5, lot="B", temperature_c=45.0)
    rows += [cell for lot in "AB" for cell in censored(900, 5, lot=lot, temperature_c=25.0)]
    pair = pair_of(rows, "lot")
    assert (pair["verdict"], pair["life_ratio_p50"], pair["compared_at"]) == ("a", 1.8, "temperature 45 °C")


def test_cells_that_were_censored_young_change_no_comparison():
    rows = [running(500, 300 + n, lot="A") for n in range(6)] + ended_around(600, 6, lot="B")
    alone, with_young = pair_of(rows, "lot"), pair_of(rows + censored(50, 8, lot="A"), "lot")
    assert with_young == alone | {"cells_a": 14}


def test_the_median_life_is_kaplan_and_meiers():
    lives, ages = [300, 400, 500, 600, 700, 900], [350, 450, 2000]
    rows = [ended(life) for life in lives] + [cell for age in ages for cell in censored(age, 1)]
    surviving = ecdf(CensoredData(lives, right=ages)).sf
    median = surviving.quantiles[surviving.probabilities < 0.5][0]
    assert band(row_of(decided(rows).group_life), "median_life") == [median] * 3
