import pytest

from fadecast.lstm.training.checkpoints import Checkpoints
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.training.toy import MemoryFolder, ToyProblem


@pytest.fixture
def folder():
    folder = MemoryFolder()
    for step in (5, 10, 100):
        Checkpoints(folder, ToyProblem(), TrainSettings()).save(step, b"step %d" % step)
    return folder


def test_the_newest_two_are_kept(folder):
    assert len(folder.files) == 2
    assert (
        Checkpoints(folder, ToyProblem(), TrainSettings(workers=7, sync="local_steps")).read_newest(print)
        == b"step 100"
    )


@pytest.mark.parametrize("damage", [lambda whole: whole[:-1], lambda whole: b"", lambda whole: whole[:-1] + b"7"])
def test_a_torn_checkpoint_falls_back_to_the_one_before_and_says_so(folder, damage):
    newest, logged = max(folder.files), []
    folder.files[newest] = damage(folder.files[newest])
    assert Checkpoints(folder, ToyProblem(), TrainSettings()).read_newest(logged.append) == b"step 10"
    assert newest in logged[0]


def test_other_cells_or_another_seed_start_afresh(folder):
    assert not Checkpoints(folder, ToyProblem(cells=25), TrainSettings()).read_newest(print)
    assert not Checkpoints(folder, ToyProblem(), TrainSettings(seed=1)).read_newest(print)
