from dataclasses import replace

import numpy as np
import pytest

from fadecast.lstm.fade.calibration import Calibration, StandardisedErrors, calibrate, censored_quantiles
from fadecast.lstm.fade.forecast import forecast
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.summary import summarise_cells
from tests.lstm.fade.cells import FLEET, fading, pool, trained

UNSEEN = fading("unseen", 450, until=0.6)


def forecast_of(history, model=None):
    return forecast(model or trained().model, [history], pool())[0]


def alone(history):
    return forecast(FadeModel(), [history], SiblingPool())[0]


@pytest.mark.parametrize("every", [1, 25], ids=["every cycle", "check-ups"])
def test_an_unseen_cells_life_is_found(every):
    answer = forecast_of(fading("unseen", 450, until=0.6, every=every))

    assert answer.status == "ok"
    assert answer.origin_cycle + answer.rul_cycles[1] == pytest.approx(450, rel=0.1)


def test_finished_siblings_narrow_the_priors_band_around_the_truth():
    young = fading("young", 450, until=0.3)
    lone, informed = (np.array(answer.rul_cycles) + 134 for answer in (alone(young), forecast_of(young, FadeModel())))

    assert informed[0] < 450 < informed[2]
    assert informed[2] / informed[0] < 0.8 * lone[2] / lone[0]


@pytest.mark.parametrize("threshold", [0.6, 0.8, 0.9])
def test_one_curve_serves_every_threshold(threshold):
    answer = forecast_of(replace(UNSEEN, threshold=threshold))

    np.testing.assert_equal((answer.cycles, answer.soh), (forecast_of(UNSEEN).cycles, forecast_of(UNSEEN).soh))
    assert len(answer.cycles) <= 100
    assert answer.soh[:, 0] == pytest.approx(UNSEEN.soh[-1], abs=0.001)
    assert (np.diff(answer.soh, axis=0) >= 0).all()
    for curve, rul in zip(answer.soh, answer.rul_cycles, strict=True):
        before, after = np.interp(answer.origin_cycle + rul + np.array([-1, 0]), answer.cycles, curve)
        assert before > threshold >= after - 1e-9
    assert answer.probability_ended_by(answer.origin_cycle + np.array(answer.rul_cycles)) == pytest.approx(
        [0.1, 0.5, 0.9]
    )


@pytest.mark.parametrize("soh", [[1, 0.999, 0.998], [1, 1, 1], [1, 1.01, 1.02]], ids=["fading", "flat", "rising"])
@pytest.mark.parametrize("gap", [1, 100])
def test_three_readings_give_all_three_quantiles(soh, gap):
    early, middle, late = alone(CellHistory("new", 1 + gap * np.arange(3), soh)).rul_cycles

    assert 0 < early < middle < late


def test_check_ups_that_fall_ever_faster_are_followed():
    soh = 1 - np.cumsum([0, 0.8, 0.7, 0.8, 0.9, 1.2, 1.4, 1.9]) / 100
    answer = alone(CellHistory("checked", 1 + 50 * np.arange(8), soh))

    assert answer.present_soh == soh[-1]
    assert np.interp(451, answer.cycles, answer.soh[1]) < soh[-1] - 0.03


def test_life_ends_between_two_check_ups():
    answer = alone(CellHistory("checked", [1, 101, 201, 301], [1, 0.92, 0.83, 0.77]))

    assert (answer.status, answer.end_of_life_cycle) == ("past_end_of_life", pytest.approx(251, abs=1))


def test_a_cell_whose_numbering_leaps_is_named_and_moves_no_other():
    wild = replace(FLEET[0], cell_id="wild", cycle=np.where(FLEET[0].cycle > 100, FLEET[0].cycle + 9e6, FLEET[0].cycle))
    with_it = SiblingPool.of([*FLEET, wild])

    np.testing.assert_equal(forecast(FadeModel(), [UNSEEN], with_it)[0].soh, forecast_of(UNSEEN, FadeModel()).soh)
    assert "jump from 100 to 9000101" in alone(wild.until(9_000_150)).reason


@pytest.mark.parametrize(
    ("history", "status", "cause"),
    [
        (UNSEEN.until(2), "too_little_history", "this cell has 2"),
        (fading("dead", 300, until=1.1), "past_end_of_life", "at cycle 30"),
        (replace(UNSEEN, soh=UNSEEN.soh - 0.3), "below_threshold_from_start", "nominal capacity"),
        (replace(UNSEEN, labels={"chemistry": "NMC"}), "unlike_training", "NMC"),
        (replace(UNSEEN, soh=UNSEEN.soh + 0.1), "unlike_training", "starting SOH"),
        (replace(UNSEEN, soh=UNSEEN.soh * 1000), "no_crossing", "check its nominal capacity"),
    ],
)
def test_each_edge_has_a_status_and_a_reason(history, status, cause):
    answer = forecast_of(history)

    assert answer.status == status
    assert cause in answer.reason


def test_a_young_lone_cell_is_told_that_its_band_is_wide():
    assert alone(UNSEEN.until(20)).status == "wide_bands"


def test_calibration_counts_cells_not_windows():
    cell = np.array([0] * 97 + [1, 2, 3])

    assert censored_quantiles(cell.astype(float), cell >= 0, cell, np.array([0.7])) == [2]


def test_calibration_widens_only_the_side_that_is_missed():
    values = np.tile(np.linspace(-1.25, 3.5, 200)[:, None, None], (1, 3, len(Calibration().below)))
    calibration = calibrate([StandardisedErrors(cell, np.ones(cell.shape, bool)) for cell in values])

    assert (calibration.below[0], calibration.above[0]) == pytest.approx((0.8, 3), abs=0.1)


def test_replicates_that_agree_are_followed_through_a_turn_that_no_prior_expects():
    def turning(name, pace, until):
        cycle = np.arange(1, until)
        lost = pace * np.interp(cycle, [0, 300, 450, 900], [0, 0.09, 0.1, 0.3])
        return CellHistory(name, cycle, 1 - lost, labels={"protocol": "A"})

    replicates = SiblingPool(summarise_cells(turning(f"old-{pace}", pace, 900) for pace in (0.99, 1, 1.005, 1.01)))
    (answer,) = forecast(FadeModel(), [turning("young", 1, 200)], replicates)

    # Its own trend would give 0.865.
    assert np.interp(450, answer.cycles, answer.soh[1]) == pytest.approx(0.9, abs=0.007)
    assert answer.origin_cycle + answer.rul_cycles[1] == pytest.approx(675, rel=0.05)
    assert sorted(answer.leaned_on) == ["old-0.99", "old-1", "old-1.005", "old-1.01"]


@pytest.mark.parametrize(("size", "wears_off_in"), [(0.02, 30), (0.01, 10), (0.03, 50)])
def test_the_recovery_after_a_pause_hardly_moves_the_life(size, wears_off_in):
    cycle = np.arange(1, 400)
    regained = size * np.exp(-(cycle - 301) / wears_off_in) * (cycle > 300)
    cell = CellHistory("paused", cycle, 0.99 - 0.03 * (cycle / 900) ** 0.5 - 0.16 * cycle / 900 + regained)
    before, *after = (age + alone(cell.until(age)).rul_cycles[1] for age in (300, 303, 306, 312, 325))

    assert after == pytest.approx([before] * 4, rel=0.2)
    assert (cell.clean_soh[300:] <= cell.soh[300:].max()).all()


@pytest.mark.parametrize("other_ah", [50, 5, 0.004])
def test_a_cell_of_quite_another_size_moves_no_forecast(other_ah):
    def of_size(history, capacity_ah):
        return replace(history, labels={}, conditions={"nominal_capacity_ah": capacity_ah})

    young = [of_size(fading(f"young-{life}", life, until=0.3), 1.1) for life in (800, 900, 1000)]
    with_it, without = SiblingPool.of([*young, of_size(FLEET[0], other_ah)]), SiblingPool.of(young)

    assert forecast(FadeModel(), young, with_it)[0].rul_cycles == forecast(FadeModel(), young, without)[0].rul_cycles


def long_lived(name, cycles, lot="new"):
    """It gains capacity at first, and lasts about 8,000 cycles."""
    cycle = np.arange(1, cycles + 1)
    soh = 1.04 + 0.015 * (1 - np.exp(-cycle / 60)) - 0.001 * cycle**0.5 - 2e-5 * cycle
    noise = np.random.default_rng(list(name.encode())).normal(0, 4e-4, cycles)
    return CellHistory(name, cycle, soh + noise, labels={"protocol": "A", "lot": lot})


def test_a_young_lot_learns_its_life_from_a_finished_one_however_many_lot_mates_it_has():
    young = [long_lived(f"new-{n}", 100) for n in range(200)]
    lab = SiblingPool(summarise_cells([*young, *(long_lived(f"old-{n}", 8600, "old") for n in range(5))]))

    assert [answer.rul_cycles[1] for answer in forecast(FadeModel(), young[:5], lab)] == pytest.approx(
        [8100] * 5, rel=0.2
    )


def test_a_cell_that_has_not_faded_gets_a_wide_band():
    answer = alone(long_lived("a", 100))

    assert (answer.status, answer.rul_cycles[2] > 2500) == ("wide_bands", True)


@pytest.mark.parametrize(
    ("capacity_ah", "chemistry", "cycles"), [(280, "LFP", 200), (314, None, 400), (100, "LiFePO4/graphite", 150)]
)
def test_large_lfp_cells_that_have_not_faded_are_expected_to_last_thousands_of_cycles(capacity_ah, chemistry, cycles):
    described = {
        "labels": {"chemistry": chemistry} if chemistry else {},
        "conditions": {"nominal_capacity_ah": capacity_ah},
    }
    cells = [replace(long_lived(name, cycles), **described) for name in "abcd"]
    _, median, late = forecast(FadeModel(), cells, SiblingPool.of(cells))[0].rul_cycles

    assert median > 2000
    assert late > 5000


def test_conditions_say_which_finished_cells_a_young_one_will_follow():
    def at(temperature_c, life, until):
        cell = fading(f"{life}-{until}", life, until, conditions={"temperature_c": temperature_c})
        # For their first cycles, all cells look alike.
        return replace(cell, soh=np.where(cell.cycle <= 10, 1 - 1e-4 * cell.cycle, cell.soh))

    lab = SiblingPool(
        summarise_cells(at(heat, life + n, 1.03) for heat, life in ((25, 1200), (45, 500)) for n in range(6))
    )
    cool, hot = forecast(FadeModel(), [at(25, 1000, 0.011), at(45, 1001, 0.011)], lab)

    assert cool.rul_cycles[1] > 1.5 * hot.rul_cycles[1]


def test_a_cell_gets_the_same_answer_alone_and_in_a_batch():
    cells = [fading(f"young-{life}", life, until=0.5) for life in range(300, 560, 2)]
    together = forecast(trained().model, [*cells, replace(UNSEEN.until(2), cell_id="new"), UNSEEN], pool())

    assert together[-1].rul_cycles == pytest.approx(forecast_of(UNSEEN).rul_cycles, abs=1)
