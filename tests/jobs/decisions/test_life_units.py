"""Decisions on lives that are counted in other units than cycles."""

import pytest
from pydantic import ValidationError

from fadecast.schemas.settings.life import LifeSettings
from tests.jobs.decisions.cells import decided, ended, ended_around, in_kwh, row_of, running, stored

LOTS = {
    "strong": [running(600, 1500 + 40 * n, spread=1.2) for n in range(8)],
    "young": [running(200, 1400 + 40 * n) for n in range(8)],
    "weak": [ended(400), ended(900), *[running(950, 200)] * 4],
    "vented": [{"status": "no_data", "state": "failed"}, *ended_around(2000, 9)],
}


@pytest.mark.parametrize("kwh_per_cycle", [1e-6, 1e-3, 30])
def test_the_size_of_the_unit_changes_no_decision(kwh_per_cycle):
    rows = [row | {"lot": lot} for lot, own in LOTS.items() for row in own]
    plain = decided(rows, target_cycles=1000)
    scaled = decided([in_kwh(row, kwh_per_cycle) for row in rows], unit="kwh", target_life=1000 * kwh_per_cycle)

    def columns(answer, table, *names):
        return [value for name in names for value in getattr(answer, table)[name].to_pylist()]

    for table, *names in (
        ("qualification", "verdict", "cells", "b10_probability", "more_cells"),
        ("group_comparisons", "verdict", "life_ratio_p50"),
        ("cell_status", "advice", "target_probability", "is_outlier"),
    ):
        assert columns(scaled, table, *names) == pytest.approx(columns(plain, table, *names), abs=1e-3)
    for table, *names in (("group_life", "b10_life_p10", "median_life_p50"), ("qualification", "known_at_age")):
        expected = [age * kwh_per_cycle for age in columns(plain, table, *names) if age]
        assert list(filter(None, columns(scaled, table, *names))) == pytest.approx(expected, rel=0.003)


def test_sentences_give_small_lives_with_their_digits():
    answer = decided([in_kwh(ended(543), 1e-5)], unit="kwh", target_life=0.01)
    assert answer.cell_status["advice_reason"][0].as_py().startswith("Its life ended at 0.00543 kWh, which misses")
    assert "reached 0.01 kWh" in row_of(answer.qualification)["reason"]


def test_a_target_holds_only_for_cells_in_its_unit():
    rows = [in_kwh(ended(900), 0.01), ended(900), ended(900, target_life=7.0), stored(90, 900)]
    targets = decided(rows, unit="kwh", target_life=8, target_days=500).cell_status["target_life"]
    assert targets.to_pylist() == [8, None, None, 500]
    with pytest.raises(ValidationError, match="give `target_life`"):
        LifeSettings(unit="kwh", target_cycles=500)


def test_cycled_and_stored_cells_share_no_group_though_both_count_in_days():
    rows = [stored(90, 200, lot="a", test_kind="cycled"), stored(90, 900, lot="a", test_kind="stored")]
    lots = [row for row in decided(rows).group_life.to_pylist() if row["group_by"] == "lot"]
    assert [(row["group_name"], row["test_kind"], round(row["median_life_p50"])) for row in lots] == [
        ("a", "cycled", 290),
        ("a (stored)", "stored", 990),
    ]
