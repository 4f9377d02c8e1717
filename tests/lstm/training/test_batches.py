import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fadecast.lstm.training.batches import BatchSampler, Split, share_slots
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.training.toy import ToyProblem


def drawn_cells(problem, train, split, steps, slots=None):
    """[steps, members, slots]"""
    return BatchSampler(problem, train, slots or range(train.batch)).draw(split, range(steps)).targets["cell"]


@settings(max_examples=25)
@given(st.integers(2, 90), st.integers(4, 40), st.lists(st.floats(0.2, 5), min_size=1, max_size=4))
def test_the_workers_slots_make_up_the_same_global_batch(cells, batch, speeds):
    problem, train = ToyProblem(cells), TrainSettings(batch=batch)
    whole = BatchSampler(problem, train, range(batch)).draw(Split.TRAIN, range(3, 6))
    parts = [BatchSampler(problem, train, slots).draw(Split.TRAIN, range(3, 6)) for slots in share_slots(batch, speeds)]
    np.testing.assert_equal(np.concatenate([part.inputs.sequence for part in parts], axis=2), whole.inputs.sequence)


@pytest.mark.parametrize("cells", [2, 7, 50])
def test_a_member_draws_every_cell_outside_its_fold_equally_often(cells):
    drawn = drawn_cells(ToyProblem(cells), TrainSettings(batch=16), Split.TRAIN, 1000)
    for member in range(2):
        numbers, counts = np.unique(drawn[:, member], return_counts=True)
        assert numbers.tolist() == [number for number in range(cells) if number % 2 != member]
        np.testing.assert_allclose(counts, counts.mean(), rtol=0.12)


def test_a_member_is_scored_on_its_own_fold_and_trains_on_the_rest():
    problem, train = ToyProblem(40), TrainSettings(batch=16)
    for member in range(2):
        trained, reported = (set(drawn_cells(problem, train, split, 50)[:, member].flat) for split in Split)
        assert reported == set(range(member, 40, 2))
        assert sorted([*trained, *reported]) == list(range(40))


def test_a_worker_loads_little_more_than_its_share_of_a_large_fleet():
    loaded = [
        BatchSampler(ToyProblem(2000), TrainSettings(batch=64), slots).cell_ids for slots in share_slots(64, [1] * 4)
    ]
    assert all(500 <= len(cells) < 550 for cells in loaded)


def test_slots_follow_speed_and_leave_nobody_idle():
    assert [len(slots) for slots in share_slots(60, [2, 1])] == [40, 20]
    assert [len(slots) for slots in share_slots(8, [100, 1, 1])] == [6, 1, 1]


def test_more_workers_than_windows_names_the_settings():
    with pytest.raises(FadecastError, match=r"Raise train\.batch or lower train\.workers"):
        share_slots(2, [1, 1, 1])


def test_one_cell_is_too_few():
    with pytest.raises(FadecastError, match="two folds"):
        BatchSampler(ToyProblem(1), TrainSettings(), range(1))


@pytest.mark.parametrize(
    ("batch", "speeds", "counts"),
    [(64, [1, 1], [32, 32]), (64, [1, 0.37], [48, 16]), (64, [1] * 5, [13, 13, 13, 13, 12]), (60, [2, 1], [40, 20])],
)
def test_shares_are_whole_vectors_where_the_batch_has_enough_of_them(batch, speeds, counts):
    assert [len(slots) for slots in share_slots(batch, speeds)] == counts
