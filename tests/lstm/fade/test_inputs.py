from dataclasses import replace

import numpy as np
import pytest

from lstm.fade.design import design_model
from lstm.fade.features import features_at
from lstm.fade.history import CellHistory
from lstm.fade.inputs import unscaled_inputs
from lstm.fade.level import trailing_level
from lstm.fade.summary import summarise
from lstm.fade.targets import Record
from schemas.errors import FadecastError
from schemas.settings.model import ModelSettings
from tests.lstm.fade.cells import FLEET, curves_of, fading

PYRAMID = ModelSettings(network="pyramid", members=4)
WITH_CURVES = [replace(cell, curves=curves_of(cell)) for cell in FLEET[:8]]


def designed(cells, earlier=None):
    return design_model(map(summarise, cells), PYRAMID, earlier)


@pytest.mark.parametrize("origin", [2, 3, 7, 40, 150])
def test_changing_data_after_an_origin_changes_none_of_its_inputs(origin):
    cell, design = WITH_CURVES[0], designed(WITH_CURVES)
    factor = np.where(np.arange(len(cell.cycle)) > origin, np.random.default_rng(0).uniform(0.5, 1.5, len(cell.soh)), 1)
    spoilt = replace(
        cell,
        soh=cell.soh * factor,
        channels={name: values * factor for name, values in cell.channels.items()},
        curves=replace(cell.curves, soh=cell.curves.soh * factor[:, None]),
    )

    def inputs(history, at):
        return unscaled_inputs(design, history, features_at(history, np.array([at]), with_curves=True))

    np.testing.assert_equal(inputs(spoilt, origin), inputs(cell, origin))
    np.testing.assert_equal(inputs(cell.until(cell.cycle[origin]), origin), inputs(cell, origin))
    assert not np.array_equal(inputs(spoilt, origin + 6).sequence, inputs(cell, origin + 6).sequence)


@pytest.mark.parametrize("jump", [[-0.2], [-0.05, -0.05], [0.02, 0.012, 0.006]], ids=["dip", "dips", "recovery"])
def test_the_level_ignores_dips_and_the_recovery_after_a_pause(jump):
    cell = fading("a", 400, until=0.5)
    jumped = cell.soh + np.pad(jump, (len(cell.soh) - len(jump), 0))

    assert trailing_level(cell.cycle, jumped)[-1] == pytest.approx(cell.soh[-1], abs=0.001)


def test_the_level_keeps_up_with_sparse_check_ups():
    assert trailing_level(np.arange(1, 500, 100), np.array([1.003, 0.963, 0.939, 0.907, 0.826]))[-1] == 0.826


def test_a_dip_is_no_end_of_life_and_a_test_stopped_just_short_has_one():
    cell = fading("a", 400, until=0.997)
    dipped = CellHistory("a", cell.cycle, np.where(cell.cycle == 300, 0.7, cell.soh))

    assert Record(dipped).life == pytest.approx(400, abs=2)
    assert Record(dipped.until(300)).life is None


def test_a_running_cell_gives_lower_bounds_on_its_life():
    cell, origins = fading("a", 400, until=0.5), np.array([99])
    future = Record(cell).future(origins, features_at(cell, origins).present)

    assert (future.reached[0, 0], future.reached[0, -1]) == (1, 0)
    assert np.exp(future.log_ages[0, -1]) * 100 == pytest.approx(99)


def test_cells_keep_their_folds_as_the_fleet_grows():
    earlier = designed(FLEET[5:15]).folds
    later = designed(FLEET, earlier).folds

    assert earlier.items() <= later.items()
    assert np.bincount(list(later.values())).tolist() == [6] * 4


def test_a_members_scaling_knows_nothing_of_its_own_fold():
    design = designed(FLEET)
    spoilt = [replace(cell, soh=cell.soh**1.2) if design.folds[cell.cell_id] == 0 else cell for cell in FLEET]
    before, after = design.facts["fade_whole"], designed(spoilt, design.folds).facts["fade_whole"]

    assert (after.centre[0], after.gain[0]) == (before.centre[0], before.gain[0])
    assert after.centre[1] != before.centre[1]


def test_a_cell_that_starts_under_its_threshold_is_not_trained_on():
    with pytest.raises(FadecastError, match=r"too small.*cold is left out because it has never been above"):
        designed([*FLEET[:2], replace(FLEET[2], cell_id="cold", soh=FLEET[2].soh - 0.25)])
