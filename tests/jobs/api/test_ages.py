"""Every cell has all the ages that its logs and declarations give, and a table may be keyed by any of them."""

import numpy as np
import pandas as pd
import pytest

import fadecast

AH = "discharge_capacity_ah"
LIFE = 2000


def capacity_ah(cycle, life=LIFE):
    return 3 * (1 - 0.1 * (cycle / life + (cycle / life) ** 3))


def every_cycle(last, life):
    cycle = np.arange(1, last + 1)
    return pd.DataFrame({"cell_id": "a", "cycle": cycle, AH: capacity_ah(cycle, life)})


def check_ups(key, per_cycle, name="a"):
    """A cell with a check-up every 100 cycles, keyed by an age that grows by `per_cycle` in each."""
    cycle = np.arange(0, 2201, 100)
    rows = {"cell_id": name, key: cycle * per_cycle, AH: capacity_ah(cycle)}
    return pd.DataFrame(rows).assign(discharge_energy_wh=lambda table: 3.7 * table[AH])


def declared(*names, **values):
    return pd.DataFrame({"cell_id": list(names or "a"), "nominal_capacity_ah": 3.0, **values})


def status(*arguments, **settings):
    return fadecast.forecast(*arguments, **settings).cell_status.iloc[0]


@pytest.mark.parametrize(
    ("key", "per_cycle"),
    [("cycle", 1), ("EFC", 0.5), ("Ah throughput", 1.5), ("Throughput (mAh)", 1500), ("throughput_kwh", 0.00555)],
)
@pytest.mark.parametrize(("unit", "life"), [(None, LIFE), ("equivalent_cycles", 1000), ("ah", 3000), ("kwh", 11.1)])
def test_one_cell_at_half_depth_has_one_life_however_it_is_logged(key, per_cycle, unit, life):
    row = status(check_ups(key, per_cycle), declared(depth_of_discharge=0.5), unit=unit)

    assert (row.life_unit, row.life_p50) == (unit or "cycles", pytest.approx(life, rel=0.002))


def test_cells_of_one_table_may_be_keyed_by_different_ages():
    cycles = pd.concat([check_ups("cycle", 1), check_ups("efc", 0.5, "b"), check_ups("elapsed_days", 0.1, "c")])

    answer = fadecast.forecast(cycles, declared("a", "b", "c", depth_of_discharge=0.5))

    assert list(answer.cell_status.life_unit) == ["cycles", "cycles", "days"]
    assert list(answer.cell_status.life_p50) == pytest.approx([LIFE, LIFE, 200], rel=0.005)
    assert "cell_ages_from_depth" in set(answer.findings.code)


def test_without_a_depth_equivalent_cycles_are_not_set_against_cycles():
    cycles = pd.concat([check_ups("cycle", 1), check_ups("efc", 0.5, "b")])

    answer = fadecast.forecast(cycles, declared("a", "b", lot=["A", "B"]))

    assert list(answer.cell_status.life_unit) == ["cycles", "equivalent_cycles"]
    assert answer.group_comparisons.empty


def test_a_life_that_cannot_be_given_in_the_labs_unit_says_what_is_missing():
    row = status(check_ups("cycle", 1), declared(), unit="ah")

    assert (row.life_unit, row.life_p50) == ("cycles", pytest.approx(LIFE, abs=1))
    assert "declare its `depth_of_discharge`" in row.reason


def test_throughput_to_come_shrinks_with_the_capacity():
    in_cycles, in_ah = (status(every_cycle(300, 600), declared(), unit=unit) for unit in ("cycles", "ah"))
    ah_per_cycle_left = (in_ah.life_p50 - in_ah.age) / in_cycles.rul_cycles_p50

    assert in_ah.age == pytest.approx(every_cycle(300, 600)[AH].sum())
    assert 3 * 0.82 < ah_per_cycle_left < 3 * 0.91
    assert in_ah.life_p10 < in_ah.life_p50 < in_ah.life_p90


@pytest.mark.parametrize("days", [{"end_time": pd.date_range("2025-01-01", periods=330, freq="6h")}, {}])
def test_a_cycled_cells_life_in_days_comes_from_its_dates_or_hours(days):
    cycles = every_cycle(330, 300).assign(**days or {"Time (h)": 6.0 * np.arange(330)})

    row = status(cycles, declared(), unit="days")

    assert (row.life_unit, row.life_p50, row.eol_cycle) == (
        "days",
        pytest.approx(75, abs=0.5),
        pytest.approx(300, abs=1),
    )


@pytest.mark.parametrize(
    ("ages", "declarations", "kind", "unit"),
    [
        ({"elapsed_hours": 24 * 50 * np.arange(9)}, {}, "stored", "days"),
        ({"cycle": range(1, 10), "Days": 50 * np.arange(9)}, {}, "stored", "days"),
        ({"cycle": range(1, 10), "Date": pd.date_range("2025-01-01", periods=9, freq="50D")}, {}, "stored", "days"),
        ({"Days": 50 * np.arange(9)}, {"charge_c_rate": 1}, "cycled", "days"),
        ({"Days": 50 * np.arange(9)}, {"test_kind": "Cycling"}, "cycled", "days"),
        ({"Days": 50 * np.arange(9)}, {"test_kind": "calendar", "charge_c_rate": 0.2}, "stored", "days"),
        ({"Days": 50 * np.arange(9), "EFC": 100 * np.arange(9)}, {}, "cycled", "equivalent_cycles"),
        ({"Days": 50 * np.arange(9), "throughput_ah": 6 * np.arange(9)}, {}, "stored", "days"),
        ({"cycle": range(1, 10), "EFC": 100 * np.arange(9)}, {}, "cycled", "equivalent_cycles"),
        ({"cycle": 100 * np.arange(9), "Days": 50 * np.arange(9)}, {"storage_soc": 0.5}, "cycled", "cycles"),
    ],
)
def test_whether_a_cell_is_cycled_or_stored_does_not_depend_on_its_key(ages, declarations, kind, unit):
    cycles = pd.DataFrame({"cell_id": "a", **ages, AH: 3 - 0.04 * np.arange(9)})

    cell = fadecast.read(cycles.assign(**declarations)).cells.iloc[0]

    assert (cell.test_kind, cell.counted_in) == (kind, unit)


def test_each_cycles_own_duration_is_no_age():
    cycles = every_cycle(50, 300).assign(**{"Time (h)": lambda table: table[AH] / 1.5})

    assert fadecast.read(cycles).cycles.age_days.isna().all()


def test_a_constant_throughput_is_each_cycles_own():
    cycles = every_cycle(40, 300).assign(throughput_ah=1.0)

    assert fadecast.read(cycles).cycles.throughput_ah.iloc[-1] == pytest.approx(cycles[AH].sum())


def test_a_blank_in_a_throughput_is_filled():
    cycles = every_cycle(100, 3000).assign(efc=lambda table: (table.cycle / 2).mask(table.cycle == 40))

    last = fadecast.read(cycles.assign(nominal_capacity_ah=3)).cycles.iloc[-1]

    assert (last.equivalent_cycles, last.throughput_ah) == pytest.approx((50, 150))


def test_cycles_before_a_log_begins_are_like_its_usual_ones():
    cycles = every_cycle(600, 30_000).query("cycle > 500").copy()
    cycles.loc[cycles.cycle == 501, AH] = 0.3

    assert fadecast.read(cycles).cycles.throughput_ah.iloc[-1] == pytest.approx(1800, rel=0.01)


def test_a_log_that_begins_late_keeps_its_pace():
    cycles = (
        every_cycle(540, 700).query("cycle > 500").assign(end_time=pd.date_range("2025-01-01", periods=40, freq="6h"))
    )

    row = status(cycles, declared(), unit="days", on="2025-01-11")

    assert row.life_p50 - row.age == pytest.approx(row.rul_cycles_p50 / 4)


def test_the_points_of_one_discharge_are_not_check_ups(tmp_path):
    curve = tmp_path / "curve.csv"
    pd.DataFrame({"Time (h)": np.linspace(0, 2, 50), AH: np.linspace(0.01, 3, 50)}).to_csv(curve, index=False)

    with pytest.raises(fadecast.FadecastError, match="under an hour apart"):
        fadecast.forecast(curve)


def test_weather_does_not_split_a_test_into_stages():
    cycles = every_cycle(200, 3000)
    cycles["temperature_c"] = 15 + 20 * np.cos(cycles.cycle / 58) + np.random.default_rng(0).normal(0, 2, 200)
    cycles[AH] *= 1 - 0.009 * np.maximum(25 - cycles.temperature_c, 0)

    row = status(cycles, declared())

    assert (row.origin_cycle, row.eol_soh, row.soh) == (200, 0.8, pytest.approx(0.99, abs=0.01))
