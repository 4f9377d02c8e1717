"""What a lab's finished cells teach of their signals, and what that does to a young cell's forecast."""

from dataclasses import replace

import numpy as np
import pytest

from fadecast.lstm.fade.fit import CellSource, evaluate_candidates, tuning_problem
from fadecast.lstm.fade.forecast import forecast
from fadecast.lstm.fade.history import CellHistory, VoltageCurves
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.signals import CURVE_SHIFT, signals_of
from fadecast.schemas.settings.model import ModelSettings

OLD_LIVES = np.geomspace(400, 1600, 12).round()
YOUNG_LIVES = np.array([480, 800, 1350])
SHARES_OF_VOLTAGE = np.linspace(0, 1, 20)


def cell(life, until=None, every=1, shown_in="curves", shown_life=None):
    """Its capacity falls like any other's until a late knee. Its curves or its pressure show `shown_life` early on."""
    random = np.random.default_rng(int(life))
    cycle = np.arange(1, (until or 1.02 * life + every) + 1, every)
    soh = 1 - 0.01 * (cycle / 400) ** 0.5 - 0.19 * (cycle / life) ** 8 + random.normal(0, 2e-4, len(cycle))
    wear = cycle / (shown_life or life) * np.random.default_rng(int(life) + 1).lognormal(0, 0.04)
    history = CellHistory(f"cell-{life:.0f}", cycle, soh)
    if shown_in == "pressure":
        return replace(history, channels={"pressure_kpa": 100 + 30 * wear})
    curves = soh[:, None] * SHARES_OF_VOLTAGE ** (1 + wear[:, None])
    return replace(history, curves=VoltageCurves(cycle, np.linspace(3.5, 2, 20), curves))


def answers(old, young):
    return forecast(FadeModel(), young, SiblingPool.of([*old, *young]))


def lives(forecasts):
    """[cells, quantiles]"""
    return np.array([np.add(answer.origin_cycle, answer.rul_cycles) for answer in forecasts])


def error(forecasts):
    return np.abs(np.log(lives(forecasts)[:, 1] / YOUNG_LIVES)).mean()


def on_capacity(cells):
    return [replace(history, channels={}, curves=None) for history in cells]


OLD, YOUNG = [cell(life) for life in OLD_LIVES], [cell(life, until=100) for life in YOUNG_LIVES]


@pytest.mark.parametrize("every", [1, 30], ids=["every cycle", "check-ups"])
@pytest.mark.parametrize("shown_in", ["curves", "pressure"])
def test_signals_tell_apart_cells_whose_capacities_look_alike(shown_in, every):
    old = [cell(life, None, every, shown_in) for life in OLD_LIVES]
    young = [cell(life, 100, every, shown_in) for life in YOUNG_LIVES]
    informed, blind = answers(old, young), answers(on_capacity(old), on_capacity(young))

    assert error(informed) < 0.1 < 0.25 < error(blind)
    assert (np.ptp(np.log(lives(informed)), axis=1) < np.ptp(np.log(lives(blind)), axis=1)).all()


def test_five_finished_cells_already_help():
    assert error(answers(OLD[1::2][:5], YOUNG)) < 0.6 * error(answers(on_capacity(OLD[1::2][:5]), on_capacity(YOUNG)))


@pytest.mark.parametrize("shown_in", ["curves", "pressure"])
def test_a_signal_that_says_nothing_of_life_changes_next_to_nothing(shown_in):
    shown = OLD_LIVES[[5, 10, 1, 7, 3, 11, 0, 8, 4, 9, 2, 6]]
    old = [cell(life, None, 1, shown_in, other) for life, other in zip(OLD_LIVES, shown, strict=True)]
    young = [cell(life, 100, 1, shown_in) for life in YOUNG_LIVES]

    assert lives(answers(old, young)) == pytest.approx(lives(answers(on_capacity(old), on_capacity(young))), rel=0.05)


def test_the_curve_and_its_band_move_with_the_life():
    short, _, long = answers(OLD, YOUNG)

    assert np.interp(550, short.cycles, short.soh[2]) < 0.8 < 0.9 < np.interp(550, long.cycles, long.soh[0])
    for answer in (short, long):
        ends = [np.interp(life, answer.cycles, soh) for life, soh in zip(lives([answer])[0], answer.soh, strict=True)]
        assert ends == pytest.approx([0.8] * 3, abs=0.005)
        assert answer.soh[:, 0] == pytest.approx(answer.present_soh)


def test_a_cell_whose_end_is_in_sight_is_not_moved_by_a_signal_that_says_otherwise():
    dying = cell(480, until=465, shown_life=1600)

    assert lives(answers(OLD, [dying]))[0, 1] == pytest.approx(480, abs=10)


def test_curves_that_stop_early_still_count():
    def with_early_curves(history):
        return replace(history, curves=history.until(100).curves)

    young = [cell(life, until=200) for life in YOUNG_LIVES]

    assert error(answers([with_early_curves(history) for history in OLD], young)) < 0.1
    assert error(answers(OLD, [with_early_curves(history) for history in young])) < 0.1


def test_running_cells_teach_too_once_their_fate_is_plain():
    running = [cell(life, until=0.9 * life) for life in OLD_LIVES]

    assert error(answers(running, YOUNG)) < 0.12


def test_a_wild_curve_and_a_wild_or_missing_value_do_no_harm():
    spoilt = replace(YOUNG[1].curves, soh=YOUNG[1].curves.soh.copy())
    spoilt.soh[[1, 94]] *= 30
    spoilt.soh[50] = np.nan
    old = [replace(history, channels={"x": np.full(len(history.cycle), 1.0)}) for history in OLD]
    old[0].channels["x"][:], old[1].channels["x"][:] = 1e12, np.nan
    young = replace(YOUNG[1], curves=spoilt, channels={"x": np.ones(100)})

    assert lives(answers(old, [young]))[0, 1] == pytest.approx(800, rel=0.12)


def test_a_level_that_is_offset_in_a_whole_young_lot_is_judged_within_that_lot():
    def with_thickness(history, life, offset_mm):
        return replace(history, curves=None, channels={"mm": np.full(len(history.cycle), offset_mm + np.log(life))})

    old = [with_thickness(history, life, 5) for history, life in zip(OLD, OLD_LIVES, strict=True)]
    young = [with_thickness(cell(life, until=100), life, 3.5) for life in OLD_LIVES + 1]

    assert lives(answers(old, young))[:, 1] == pytest.approx(OLD_LIVES, rel=0.15)


def test_no_signal_reads_beyond_its_age():
    whole, then = signals_of(OLD[5]), signals_of(OLD[5].until(150))

    for name, signal in then.items():
        assert whole[name].newest_index(149) == len(signal.values) - 1
        np.testing.assert_allclose(signal.values, whole[name].values[: len(signal.values)])


def test_a_forecast_names_its_siblings_lives_and_what_its_signals_did():
    blind = answers(on_capacity(OLD), on_capacity(YOUNG))[0]
    informed = answers(OLD, YOUNG)[0]
    change = lives([informed])[0, 1] / lives([blind])[0, 1] - 1

    assert informed.signals_change == pytest.approx(change, abs=0.02)
    assert f"make its life {-100 * informed.signals_change:.0f} % shorter: {CURVE_SHIFT} (-" in informed.rests_on
    assert f"It leans on {blind.leaned_on[0]} (lasted " in blind.rests_on
    assert (blind.signals_change, "signals" in blind.rests_on) == (None, False)
    assert "the prior alone" in answers([], YOUNG[:1])[0].rests_on


def test_the_backtest_shows_what_the_signals_gained():
    cells = CellSource.in_memory(OLD)
    promotion = evaluate_candidates(cells, tuning_problem(cells, ModelSettings(), {}), None, None)
    errors = {score["method"]: score["error"] for score in promotion.scores if score["measure"] == "rul"}

    assert errors["prior"] < 0.7 * errors["prior_without_signals"]
    assert f"Without its signals, the prior would miss by {errors['prior_without_signals']:.1f}." in promotion.reason
