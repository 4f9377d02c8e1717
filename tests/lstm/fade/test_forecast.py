from dataclasses import replace

import numpy as np
import pytest

from lstm.fade.calibration import censored_quantiles, equal_cell_weights
from lstm.fade.fit import fit
from lstm.fade.forecast import forecast
from lstm.fade.history import CellHistory
from schemas.settings.train import TrainSettings
from tests.lstm.fade.cells import FLEET, SMALL_MODEL, fading, trained

UNSEEN = fading("unseen", 450, until=0.6)


def told(history, model=None):
    return forecast(model or trained().model, [history])[0]


@pytest.mark.parametrize("every", [1, 25], ids=["every cycle", "check-ups"])
def test_an_unseen_cells_life_is_found(every):
    answer = told(fading("unseen", 450, until=0.6, every=every))

    assert answer.status == "ok"
    assert answer.origin_cycle + answer.rul_cycles[1] == pytest.approx(450, rel=0.1)


@pytest.mark.parametrize("threshold", [0.8, 0.85, 0.9])
def test_each_curve_starts_at_the_level_and_meets_the_cells_threshold_at_its_rul(threshold):
    answer = told(replace(UNSEEN, threshold=threshold))

    assert len(answer.cycles) <= 100
    assert answer.soh[:, 0] == pytest.approx(UNSEEN.soh[-1], abs=0.001)
    assert (np.diff(answer.soh, axis=0) >= 0).all()
    for curve, rul in zip(answer.soh, answer.rul_cycles, strict=True):
        assert answer.cycles[np.argmax(curve <= threshold)] == answer.origin_cycle + rul
    assert answer.ended_by(answer.origin_cycle + np.array(answer.rul_cycles)) == pytest.approx([0.1, 0.5, 0.9])


def test_the_widest_band_promises_no_great_gain_in_capacity():
    model = trained().model
    doubtful = replace(model, calibration=model.calibration.model_copy(update={"widen": [300.0, 1.0]}))

    assert told(UNSEEN, doubtful).soh.max() == pytest.approx(UNSEEN.soh.max() + 0.03, abs=0.003)


def test_resistance_is_forecast_as_a_further_target():
    answer, whole = told(UNSEEN), fading("unseen", 450)

    median = np.interp(400, answer.cycles, answer.further["resistance_ohm"][1])
    assert median == pytest.approx(whole.channels["resistance_ohm"][399], rel=0.04)


@pytest.mark.parametrize(
    ("history", "status", "cause"),
    [
        (UNSEEN.until(2), "too_little_history", "this cell has 2"),
        (fading("dead", 300, until=1.1), "past_end_of_life", "at cycle 30"),
        (replace(UNSEEN, soh=UNSEEN.soh - 0.3), "below_threshold_from_start", "nominal capacity"),
        (replace(UNSEEN, labels={"chemistry": "NMC"}), "unlike_training", "NMC"),
        (replace(UNSEEN, soh=UNSEEN.soh + 0.1), "unlike_training", "starting SOH"),
    ],
)
def test_each_edge_has_a_status_and_a_reason(history, status, cause):
    answer = told(history)

    assert answer.status == status
    assert cause in answer.reason


def test_a_curve_that_never_meets_the_threshold_has_no_rul():
    line = replace(trained().model, baseline="recent_line")
    answer = told(CellHistory("flat", np.arange(1, 100), np.ones(99)), line)

    assert (answer.status, answer.rul_cycles) == ("no_crossing", (None, None, None))


def test_four_young_cells_get_wide_bands_and_are_told_so():
    young = [cell.until(len(cell.cycle) * 0.7) for cell in FLEET[8:12]]
    judgement = fit(young, SMALL_MODEL, TrainSettings(steps=200))
    answer = told(UNSEEN, judgement.model)
    early, _, late = answer.unbounded_rul_cycles

    assert (judgement.verdict, answer.status) == ("too_few_cells", "wide_bands")
    assert "None of the 4 training cells" in answer.reason
    assert early < 450 - answer.origin_cycle < late
    assert late > 4 * early


def test_calibration_counts_cells_not_windows():
    cell = np.array([0] * 97 + [1, 2, 3])
    errors = np.where(cell == 0, 0.0, cell)

    assert censored_quantiles(errors, cell >= 0, equal_cell_weights(cell), np.array([0.7])) == [2]


def test_a_screening_model_warns_of_cells_at_other_ages():
    model = trained().model
    settings = SMALL_MODEL.model_copy(update={"screening_cycle": 100})
    screening = replace(model, design=model.design.model_copy(update={"settings": settings}))

    assert [told(UNSEEN.until(age), screening).status for age in (50, 100)] == ["unlike_training", "ok"]
