from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from fadecast.lstm.networks.network import flatten
from fadecast.lstm.training import loop
from fadecast.lstm.training.job import TrainingJob, WarmStart
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.training.threaded import in_threads
from tests.lstm.training.toy import NETWORK, MemoryFolder, ToyProblem

PROBLEM = ToyProblem()


def job(problem=PROBLEM, checkpoints=None, **changes):
    base = {"steps": 90, "batch": 12, "learning_rate": 0.02, "sync_steps": 7, "checkpoint_steps": 30}
    base["sync"] = "all_reduce"
    return TrainingJob(problem, TrainSettings(**base | changes), checkpoints or MemoryFolder(), MemoryFolder())


def flat(trained):
    return flatten(NETWORK, trained.weights)


def as_at_first_checkpoint(finished):
    name = min(finished.checkpoints.written)
    return MemoryFolder({name: finished.checkpoints.written[name]})


@pytest.fixture(scope="module")
def alone():
    finished = job()
    return finished, in_threads([finished])[0]


def test_it_learns(alone):
    _, trained = alone
    assert [point.step for point in trained.curve] == [0, 30, 60, 90]
    assert trained.curve[-1].held_out_loss < 0.03 < trained.curve[0].training_loss


def test_a_member_learns_nothing_from_its_own_fold():
    clean, spoilt = (in_threads([job(ToyProblem(spoilt_fold=fold))])[0] for fold in (None, 0))
    np.testing.assert_equal(flat(spoilt)[0], flat(clean)[0])
    assert not np.allclose(flat(spoilt)[1], flat(clean)[1])


def test_a_resumed_run_equals_an_uninterrupted_one(alone):
    finished, trained = alone
    (resumed,) = in_threads([job(checkpoints=as_at_first_checkpoint(finished))])
    assert resumed.resumed_from_step == 30
    np.testing.assert_equal(resumed.weights, trained.weights)
    assert [point.held_out_loss for point in resumed.curve] == [point.held_out_loss for point in trained.curve]


def test_unequal_workers_resume_one_workers_run_to_the_same_result(alone, monkeypatch):
    finished, trained = alone
    monkeypatch.setattr(loop, "measure_speed", lambda group: [3, 1][group.rank])
    balanced = job(checkpoints=as_at_first_checkpoint(finished), sync="all_reduce", balance=True)
    first, second = in_threads([balanced] * 2)
    assert first.resumed_from_step == second.resumed_from_step == 30
    assert [worker.slots for worker in first.workers] == [9, 3]
    assert first.workers[0].cells > 1.5 * first.workers[1].cells
    np.testing.assert_allclose(flat(first), flat(trained), atol=1e-4)


def test_a_finished_run_is_handed_back_without_training(alone):
    finished, trained = alone
    (again,) = in_threads([finished])
    assert again.resumed_from_step == 90
    np.testing.assert_equal(again.weights, trained.weights)


def test_local_steps_learn_and_resume_exactly():
    finished = job(sync="local_steps")
    first, second = in_threads([finished] * 2)
    resumed, _ = in_threads([job(checkpoints=as_at_first_checkpoint(finished), sync="local_steps")] * 2)
    assert first.curve[-1].held_out_loss < 0.05
    np.testing.assert_equal(second.weights, first.weights)
    np.testing.assert_equal(resumed.weights, first.weights)


def test_early_stopping_hands_back_the_best_weights():
    # The steps are so large that the loss only wanders.
    wandering = job(steps=3000, checkpoint_steps=7, patience_steps=21, learning_rate=0.5, schedule="constant")
    (trained,) = in_threads([wandering])
    saved = [
        loop.TrainingProgress.from_bytes(content[32:]) for _, content in sorted(wandering.checkpoints.written.items())
    ]
    best = min(trained.curve[1:], key=lambda point: point.held_out_loss)
    assert trained.steps == best.step + 21 < 3000
    np.testing.assert_equal(flat(trained), saved[best.step // 7 - 1].state.weights)


def test_a_diverged_run_stops_and_hands_back_weights_that_promotion_refuses():
    (trained,) = in_threads([job(optimiser="sgd", learning_rate=1e30)])
    assert trained.steps == 30
    assert not np.isfinite(flat(trained)).all()


def test_a_warm_start_begins_where_the_earlier_model_ended(alone):
    _, earlier = alone
    warm = replace(job(ToyProblem(cells=30), steps=1, learning_rate=1e-9), warm_start=warm_start(earlier))
    (trained,) = in_threads([warm])
    assert trained.warm_started
    np.testing.assert_allclose(flat(trained), flat(earlier), atol=1e-6)


def test_a_warm_start_that_would_leak_or_does_not_fit_is_refused(alone):
    earlier = warm_start(alone[1])
    assert "1 cells have changed fold" in replace(earlier, folds={"cell-0": 1}).reason_to_refuse(PROBLEM)
    assert "inputs have changed" in earlier.reason_to_refuse(ToyProblem(network=replace(NETWORK, units=5)))


def warm_start(trained):
    return WarmStart(NETWORK, trained.weights, PROBLEM.folds)


def test_workers_with_different_settings_are_refused():
    with pytest.raises(FadecastError, match="differ in cells or settings"):
        in_threads([job(sync_steps=5), job(sync_steps=6)])


def test_tensorflow_reads_the_curve_from_the_event_file(alone, tmp_path):
    finished, trained = alone
    ((name, content),) = finished.events.files.items()
    (tmp_path / name).write_bytes(content)
    events = tf.compat.v1.train.summary_iterator(str(tmp_path / name))
    read = {(event.step, value.tag): value.simple_value for event in events for value in event.summary.value}
    assert read[60, "loss/held_out"] == pytest.approx(trained.curve[2].held_out_loss)
    assert read[90, "windows_per_second/worker_0"] == pytest.approx(trained.curve[3].windows_per_second[0])
