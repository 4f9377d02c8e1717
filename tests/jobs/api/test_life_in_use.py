"""From an accelerated test whose true law is known to life in use, as a caller of `fadecast.forecast` sees it."""

import numpy as np
import pandas as pd
import pytest

import fadecast as api

ENERGY_EV = 0.45
ROOM = {"temperature_c": 25, "charge_c_rate": 1}


def true_life(temperature_c, charge_c_rate=1, at_35=1200):
    return at_35 * np.exp(ENERGY_EV / 8.617e-5 * (1 / (temperature_c + 273.15) - 1 / 308.15)) / charge_c_rate**0.5


def cell(name, life, until=np.inf, age="cycle", exponent=1.0, every=10):
    ages = np.arange(1, min(1.1 * life, until) + 1, every)
    return pd.DataFrame({"cell_id": name, age: ages, "discharge_capacity_ah": 1 - 0.2 * (ages / life) ** exponent})


def lab(points, until=900):
    random = np.random.default_rng(0)
    cells = pd.DataFrame(points * 3, columns=["temperature_c", "charge_c_rate"]).rename(index="c{}".format)
    lives = true_life(**cells) * random.lognormal(0, 0.05, len(cells))
    cycles = pd.concat(cell(name, life, until) for name, life in lives.items())
    return cycles, cells.assign(cell_id=cells.index, nominal_capacity_ah=1.0)


@pytest.fixture(scope="module")
def designed():
    return lab([(celsius, rate) for celsius in (35, 45, 55) for rate in (1, 2)])


@pytest.fixture(scope="module")
def answer(designed):
    return api.forecast(*designed)


def test_life_at_keeps_the_rows_and_says_which_go_beyond_the_test(answer):
    asked = pd.DataFrame({"temperature_c": [40, 25], "charge_c_rate": [1.5, 1], "site": ["x", "y"]}, index=[7, 3])
    told, truth = answer.life_at(asked), true_life(asked.temperature_c, asked.charge_c_rate)

    assert told[list(asked)].equals(asked)
    assert told.life_p50[7] == pytest.approx(truth[7], rel=0.05)
    # These cells never plate, but a hot test cannot show that, so their life at room temperature comes out short.
    assert 0.75 * truth[3] < told.life_p50[3] < truth[3]
    assert ((told.life_p10 < truth) & (truth < told.life_p90)).all()
    assert list(told.extrapolates) == [False, True]
    assert "outside the tested 35 °C to 55 °C" in told.note[3]
    assert "It ignores `site`" in told.note[7]


def test_effects_give_the_activation_energy(answer):
    heat, rate = answer.effects.itertuples()

    assert heat.activation_energy_ev_p10 < ENERGY_EV < heat.activation_energy_ev_p90 < 0.6
    assert rate.life_ratio_p10 < 0.5**0.5 < rate.life_ratio_p90 < 1
    assert [ax.get_xlabel() for ax in answer.plot_effects().axes] == ["Temperature (°C)", "Charge rate (C)"]


def test_a_fast_charge_in_the_cold_is_not_taken_for_a_long_life(answer):
    cold, room = answer.life_at({"temperature_c": [-10, 25], "charge_c_rate": [2, 2]}).life_p50
    assert cold < room / 2


def test_conditions_that_moved_together_or_never_are_named():
    together = api.forecast(*lab([(35, 1), (45, 2), (55, 4)]))
    assert list(together.effects.confounded_with) == ["charge rate", "temperature"]
    assert together.effects.activation_energy_ev_p50.isna().all()
    assert "no test is near this mix" in together.life_at({"temperature_c": 35, "charge_c_rate": 4}).note[0]

    (told,) = api.forecast(*lab([(45, 1)])).life_at(ROOM | {"mean_soc": 0.3}).itertuples()
    assert "never varied temperature" in told.note
    assert "No cell declares its `mean_soc`" in told.note
    assert told.life_p90 > 2.5 * told.life_p10


def test_a_projection_adds_the_shares_of_life_of_cycling_and_storage(tmp_path):
    """Cycling alone would take 10 years, along a line. Storage alone would take 25, along a square root."""
    cycled = [cell(f"c{n}", 1000) for n in range(4)]
    shelved = [cell(f"s{n}", 25 * 300, age="elapsed_days", exponent=0.5, every=100) for n in range(4)]
    for table in (*cycled, *shelved):
        table.to_csv(tmp_path / f"{table.cell_id[0]}.csv", index=False)
    cells = pd.DataFrame({"cell_id": [table.cell_id[0] for table in (*cycled, *shelved)], "nominal_capacity_ah": 1.0})
    answer = api.forecast(tmp_path, cells)
    years = answer.project([{"cycles_per_year": 100}, {"days_per_year": 300}])

    assert years.life_years_p50[0] == pytest.approx(1 / (1 / 10 + 1 / 25), rel=0.04)
    assert years.soh_p50[4] == pytest.approx(1 - 0.2 * (4 * 0.14) ** (6 / 7), abs=0.005)
    halves = answer.project([{"cycles_per_year": 50}, {"cycles_per_year": 50}])
    assert halves.life_years_p50[0] == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda answer: answer.life_at({"temperature": 25}), "Did you mean `temperature_c`"),
        (lambda answer: answer.life_at({"depth_of_discharge": 180}), "shares of 1"),
        (lambda answer: answer.life_at({"temperature_c": "warm"}), "`temperature_c` in row 0"),
        (lambda answer: answer.life_at(ROOM | {"pressure_kpa": 80}), "Name it in `factors`"),
        (lambda answer: answer.life_at(ROOM | {"chemistry": "LFP"}), "has the chemistry 'LFP'"),
        (lambda answer: answer.life_at(ROOM | {"c_rate": 2}), "give only one of the two"),
        (lambda answer: answer.life_at(ROOM | {"eol_resistance": 2}), "Forecast again with that `eol_resistance`"),
        (lambda answer: answer.project({"cycles_per_year": 100}, years=[-1]), "`years` is"),
        (lambda answer: answer.life_at(25), "as a DataFrame"),
        (lambda answer: answer.life_at({"storage_soc": 0.5}), "No cell in storage"),
        (lambda answer: answer.project(ROOM), "`cycles_per_year`"),
        (lambda answer: answer.life_at({"lot": "typo"}), "has the lot 'typo'"),
        (lambda answer: answer.life_at({"depth_of_discharge": 1, "mean_soc": 0.25}), "past empty or full"),
        (lambda answer: answer.life_at(ROOM | {"eol_threshold": 0.9}), "Forecast again with that `eol_threshold`"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_its_cause(answer, ask, cause):
    with pytest.raises(api.FadecastError, match=cause):
        ask(answer)


def test_a_projection_gives_the_years_that_are_asked_and_a_short_life_by_month(answer):
    assert list(answer.project(ROOM | {"cycles_per_year": 100}, years=[0.5, 7.25]).year) == [0.5, 7.25]
    months = answer.project({"temperature_c": 55, "cycles_per_year": 1000})
    assert list(12 * months.year) == pytest.approx(range(13))
    assert 0 < months.ended_probability[5] < months.ended_probability[6]


def test_a_threshold_that_cells_csv_overrides_is_named_in_a_warning():
    cells = pd.DataFrame({"cell_id": ["a", "b"], "nominal_capacity_ah": 1.0, "eol_threshold": [0.9, None]})
    cycles = pd.concat(cell(name, 1000, until=300) for name in "ab")

    def warnings(**settings):
        return list(api.forecast(cycles, cells, **settings).findings.query("code == 'setting_overridden'").detail)

    (warning,) = warnings(eol_threshold=0.8)
    assert "does not apply to 1 of the 2 cells" in warning
    assert warnings() == []


def test_the_command_line_gives_the_same_life(answer, designed, fadecast, tmp_path):
    for name, table in zip(("cycles.csv", "cells.csv"), designed, strict=True):
        table.to_csv(tmp_path / name, index=False)
    use = "temperature_c=25,charge_c_rate=1,cycles_per_year=200"
    code, shown, _ = fadecast(
        "forecast", tmp_path, "--use", use, "--target", 300, "--backtest", "--out", tmp_path / "o"
    )

    assert (code, "B10 life meet the target" in shown) == (0, True)
    assert pd.read_csv(tmp_path / "o/life_in_use.csv").life_p50[0] == answer.life_at(ROOM).life_p50[0]
    assert "In a back-test on" in (tmp_path / "o/report.html").read_text()


def test_a_backtest_sees_neither_later_readings_nor_a_later_failure():
    cycles = pd.concat(cell(name, 1000, until=400 if name == "a" else np.inf) for name in "abcd")
    cells = pd.DataFrame({"cell_id": list("abcd"), "nominal_capacity_ah": 1.0, "state": ["failed"] + ["active"] * 3})
    scores = api.backtest(cycles, cells)

    assert list(scores.ended_cells) == [4] * 3 + [3] * 4
    assert scores.life_error_pct[2] > 25 > 5 > scores.life_error_pct[6]


def status_of(cycles, **declared):
    cells = pd.DataFrame([{"cell_id": "a", "nominal_capacity_ah": 1.0, **declared}])
    return api.forecast(cycles, cells).cell_status.iloc[0]


@pytest.mark.parametrize("last", [2, 150])
def test_a_vented_cell_ends_at_its_last_reading(last):
    status = status_of(cell("a", 1000, until=last, every=1), state="failed", failure_mode="vented")
    assert (status.status, status.life_p90, "vented" in status.reason) == ("past_end_of_life", last, True)


@pytest.mark.parametrize(
    ("until", "every", "state", "has_ended"),
    [(998, 1, "active", True), (970, 1, "active", False), (985, 20, "retired", True), (985, 20, "active", False)],
)
def test_a_test_stopped_just_short_of_its_threshold_has_ended(until, every, state, has_ended):
    assert (status_of(cell("a", 1000, until, every=every), state=state).status == "past_end_of_life") == has_ended
