"""Whether one group outlasts another, or equals it."""

import json

import pytest

from tests.jobs.decisions.cells import decided, ended, ended_around, pair_of, running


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
