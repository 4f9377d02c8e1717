"""Life ends at the first limit that is reached: capacity, energy or resistance."""

import numpy as np
import pandas as pd
import pytest

import fadecast


def cell(life=2000, cycles=400, name="a"):
    """Reaches 80 % of its 3 Ah at cycle `life`."""
    cycle = np.arange(1, cycles + 1)
    lost = 0.1 * (cycle / life + (cycle / life) ** 4)
    return pd.DataFrame({"cell_id": name, "cycle": cycle, "discharge_capacity_ah": 3 * (1 - lost)})


def with_resistance(cycles, doubles_at):
    return cycles.assign(resistance_ohm=0.02 * (1 + cycles.cycle / doubles_at))


def status(*arguments, **settings):
    return fadecast.forecast(*arguments, **settings).cell_status.iloc[0]


@pytest.mark.parametrize(("limit", "doubles_at", "life"), [(2, 600, 600), (1.3, 2000, 600), (5, 150, 600)])
def test_resistance_ends_a_life_before_capacity_does(limit, doubles_at, life):
    answer = fadecast.forecast(with_resistance(cell(), doubles_at), eol_resistance=limit)
    row, curve = answer.cell_status.iloc[0], answer.forecast

    assert row.ends_by == "resistance"
    assert row.rests_on == "It rests on its own resistance and on the prior alone."
    assert row.threshold == f"80 % of nominal capacity or {limit} times early resistance"
    assert row.life_p10 < row.life_p50 < row.life_p90
    assert row.life_p50 == pytest.approx(life, rel=0.1)
    assert np.interp(row.life_p50, curve.cycle, curve.resistance_ohm_p50) == pytest.approx(0.02 * limit, rel=0.03)
    assert np.interp(row.life_p50, curve.cycle, curve.soh_p50) == pytest.approx(row.eol_soh)


def test_a_limit_that_comes_later_changes_no_life():
    cycles = with_resistance(cell(life=500), doubles_at=5000)

    with_limit, without = status(cycles, eol_resistance=2), status(cycles)

    assert (with_limit.ends_by, with_limit.life_p50) == ("capacity", without.life_p50)


def test_a_measured_end_is_the_earliest_of_the_limits():
    cycles = with_resistance(cell(life=700, cycles=800), doubles_at=650)
    cycles["discharge_energy_wh"] = 11 * (1 - 0.2 * cycles.cycle / 600)

    row = status(cycles, eol_energy=0.8, eol_resistance=2)

    assert (row.status, row.ends_by) == ("past_end_of_life", "energy")
    assert row.life_p50 == pytest.approx(600, abs=5)
    assert row.reason.startswith("It reached 80 % of early energy at cycle 60")


def test_resistance_may_be_measured_only_now_and_then():
    cycles = with_resistance(cell(cycles=430), doubles_at=600)
    cycles["resistance_ohm"] = cycles.resistance_ohm.where(cycles.cycle % 50 == 1, 0)

    assert status(cycles, eol_resistance=2).life_p50 == pytest.approx(600, rel=0.12)


def test_a_cell_without_the_measure_says_so():
    cycles = pd.concat([cell(name="a"), with_resistance(cell(name="b"), 600)])

    row = status(cycles, eol_resistance=2)

    assert (row.ends_by, row.threshold) == ("capacity", "80 % of nominal capacity")
    assert "too few readings of `resistance_ohm` for `eol_resistance` to apply" in row.reason


def test_winter_ends_no_life_by_any_limit():
    cycles = with_resistance(cell(life=3000, cycles=560), doubles_at=3000)
    cycles["temperature_c"] = 15 + 20 * np.cos(2 * np.pi * cycles.cycle / 365)
    cold_k = np.maximum(25 - cycles.temperature_c, 0)
    cycles["discharge_capacity_ah"] *= 1 - 0.009 * cold_k
    cycles["resistance_ohm"] *= np.exp(0.03 * cold_k)

    row = status(cycles, eol_resistance=2)

    assert row.life_p50 > 1000
    assert row.soh == pytest.approx(0.98, abs=0.01)
    assert "corrected to 25 °C" in row.reason


@pytest.mark.parametrize("typed", ["1.5", "150 %", "150"])
def test_a_cell_may_have_its_own_limit(typed):
    cells = pd.DataFrame({"cell_id": ["a"], "EOL resistance": [typed]})

    row = status(with_resistance(cell(), doubles_at=600), cells)

    assert (row.ends_by, row.life_p50) == ("resistance", pytest.approx(300, abs=6))
