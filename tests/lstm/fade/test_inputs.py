from dataclasses import replace

import numpy as np
import pytest

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.cleaning import MAX_DEVIATION_SOH, remove_outliers
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.life import known_life
from fadecast.lstm.fade.model import FadeModel, shipped_weights
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.siblings import MAX_SIBLINGS
from fadecast.lstm.fade.spec import build_spec, summarise_training_cells
from fadecast.lstm.fade.summary import summarise_cells
from fadecast.lstm.fade.targets import ANCHOR, LOSSES, recorded_outcomes
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.fade.tuning import TuningProblem, continued_outcomes
from fadecast.lstm.training.job import WarmStart
from fadecast.schemas.settings.model import ModelSettings
from tests.lstm.fade.cells import FLEET, curves_of, fading, pool

PYRAMID = ModelSettings(network="pyramid", members=4)
WITH_CURVES = [replace(cell, curves=curves_of(cell)) for cell in FLEET[:8]]


def spec_of(cells, earlier=None):
    return build_spec(summarise_training_cells(cells), PYRAMID, earlier or {})


@pytest.mark.parametrize("origin", [2, 3, 7, 40, 150])
def test_changing_data_after_an_origin_changes_none_of_its_inputs(origin):
    cell, spec = WITH_CURVES[0], spec_of(WITH_CURVES)
    factor = np.where(np.arange(len(cell.cycle)) > origin, np.random.default_rng(0).uniform(0.5, 1.5, len(cell.soh)), 1)
    spoilt = replace(
        cell,
        soh=cell.soh * factor,
        channels={name: values * factor for name, values in cell.channels.items()},
        curves=replace(cell.curves, soh=cell.curves.soh * factor[:, None]),
    )

    def inputs(history, at):
        batch = OriginBatch([history], [np.array([at])], pool())
        parts = FadeModel({}, spec, is_tuned=True).inputs(batch)
        return np.concatenate([part.ravel() for part in parts if part is not None])

    np.testing.assert_allclose(inputs(spoilt, origin), inputs(cell, origin), atol=1e-5)
    np.testing.assert_allclose(inputs(cell.until(cell.cycle[origin]), origin), inputs(cell, origin), atol=1e-5)
    assert not np.allclose(inputs(spoilt, origin + 6), inputs(cell, origin + 6), atol=1e-3)


@pytest.mark.parametrize("jump", [[-0.2], [-0.05, -0.05], [0.02, 0.012, 0.006]], ids=["dip", "dips", "recovery"])
def test_cleaning_ignores_dips_and_the_recovery_after_a_pause(jump):
    cell = fading("a", 400, until=0.5)
    jumped = cell.soh + np.pad(jump, (len(cell.soh) - len(jump), 0))

    assert remove_outliers(cell.cycle, jumped)[-1] == pytest.approx(cell.soh[-1], abs=MAX_DEVIATION_SOH + 0.001)


@pytest.mark.parametrize(("last", "believed"), [(0.92, 0.92), (0.5, 0.985)], ids=["a knee", "a failed check-up"])
def test_check_ups_are_believed_unless_they_are_wild(last, believed):
    assert remove_outliers(np.arange(1, 500, 100), np.array([1, 0.995, 0.99, 0.985, last]))[-1] == believed


def test_a_dip_is_no_end_of_life_and_a_test_stopped_just_short_has_one():
    cell = fading("a", 400, until=0.997)
    dipped = CellHistory("a", cell.cycle, np.where(cell.cycle == 300, 0.7, cell.soh))

    assert known_life(dipped) == pytest.approx(400, abs=2)
    assert known_life(dipped.until(300)) is None


def test_traces_answer_for_each_cell_alone():
    traces = Traces([Trace(np.array([0, 10.0]), np.array([1, 0.9])), Trace(np.array([0, 4, 8.0]), np.array([2, 2, 1]))])
    both = np.array([0, 1])

    np.testing.assert_allclose(traces.soh_at(both, np.array([[5, 99], [6, 99.0]])), [[0.95, 0.9], [1.5, 1]])
    np.testing.assert_allclose(traces.mean_soh(both, np.array([[0, 10], [0, 8.0]])), [[0.95], [1.75]])
    np.testing.assert_allclose(
        traces.passage_ages(both, np.array([[0.98, 0.5], [1.5, 0.5]])), [[2, np.inf], [6, np.inf]], rtol=1e-5
    )


def test_a_running_cells_record_is_continued_beyond_what_was_measured():
    batch = OriginBatch([fading("a", 400, until=0.5)], [np.array([99])], pool())
    deep, measured = np.searchsorted(LOSSES, 0.15), recorded_outcomes(batch.origins).is_measured[0]
    cycles = 100 * np.exp(continued_outcomes(batch, np.array([1]))[0] + ANCHOR)

    assert (measured[0], measured[deep]) == (True, False)
    assert cycles[deep] == pytest.approx(280, rel=0.15)


def test_in_the_past_a_running_sibling_is_truncated_and_a_finished_one_is_not():
    both = SiblingPool(summarise_cells([fading("running", 400, until=0.5), fading("finished", 300)]))
    batch = OriginBatch([fading("a", 420, until=0.5)], [np.array([50])], both, truncate_running=True)
    candidates = both.candidates(batch.histories, batch.origins, truncate_running=True)

    assert candidates.known_until[0] == pytest.approx([50, 307], abs=1)


def test_young_lot_mates_never_crowd_out_finished_cells():
    young = [fading(f"new-{n}", 400 + n, until=0.2, every=5, labels={"lot": "new"}) for n in range(400)]
    old = [fading(f"old-{n}", 700 + n, every=20, labels={"lot": "old"}) for n in range(10)]
    large = SiblingPool(summarise_cells(young + old))
    lots = [large.cells[cell].labels["lot"] for cell in OriginBatch.latest(young[:1], large).siblings.cell]

    assert (len(lots), lots.count("old")) == (MAX_SIBLINGS, 10)
    assert len(large.cells) < 120


def test_tuning_starts_from_the_priors_weights_and_new_inputs_change_nothing_at_first():
    spec = spec_of(WITH_CURVES)
    start = FadeModel(TuningProblem(spec, pool(), list).prior_weights(seed=0), spec, is_tuned=True)
    batch = OriginBatch.latest([WITH_CURVES[0].until(100)], pool())

    assert start.weights.keys() > shipped_weights().keys()
    np.testing.assert_allclose(start.predict(batch).quantiles, FadeModel().predict(batch).quantiles, atol=1e-5)


def test_cells_keep_their_folds_as_the_fleet_grows():
    earlier = spec_of(FLEET[5:15]).folds
    later = spec_of(FLEET, earlier).folds

    assert earlier.items() <= later.items()
    assert np.bincount(list(later.values())).tolist() == [6] * 4


def test_a_warm_start_is_refused_if_an_input_has_another_name():
    def with_lot(name):
        return spec_of([replace(cell, labels={"lot": name}) for cell in FLEET[:8]] + FLEET[8:])

    before, after = with_lot("A"), with_lot("B")

    assert before.network.layer_sizes() == after.network.layer_sizes()
    assert "inputs have changed" in WarmStart(before.network, {}, before.folds).reason_to_refuse(after)
