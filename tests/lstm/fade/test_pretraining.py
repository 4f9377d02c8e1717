import json
from importlib import resources

import numpy as np

from fadecast.jobs.simulator.campaigns import Campaigns
from fadecast.jobs.simulator.labs import simulate_lab
from fadecast.lstm.fade.model import PRIOR_NETWORK, PRIOR_WEIGHTS_FILE, shipped_weights
from fadecast.lstm.fade.pretraining import BLOCKS, PretrainingProblem
from fadecast.lstm.fade.targets import ANCHOR, read_quantiles
from fadecast.lstm.networks.fade import Inputs
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.network import unflatten


def test_the_shipped_prior_is_small_and_its_bands_hold_on_new_labs():
    shard = PretrainingProblem(Campaigns, 200 * BLOCKS, seed=2026).load(["1"])
    inputs, targets = shard.draw(0, np.zeros(2000, int), np.random.default_rng(0).random((2000, 6), np.float32))
    outputs = PRIOR_NETWORK.predict(shipped_weights(), Inputs(*(np.stack([part, part]) for part in inputs[:3])))
    low, _, high = np.mean(read_quantiles(np, PRIOR_NETWORK.split_outputs(Layers({}), outputs).quantiles), axis=1)
    truth = targets["outcomes"] + ANCHOR

    assert 0.74 < np.mean((low <= truth) & (truth <= high)) < 0.86
    assert len((resources.files("fadecast.lstm.fade") / PRIOR_WEIGHTS_FILE).read_bytes()) < 3e6


def test_labs_span_short_and_long_lives_storage_and_designed_experiments():
    random = np.random.default_rng(2026)
    labs = [simulate_lab(random) for _ in range(200)]
    lengths = [np.median(lab.stop_ages) for lab in labs]

    assert (min(lengths) < 100, max(lengths) > 10_000) == (True, True)
    assert any(lab.in_storage.all() for lab in labs)
    assert any((np.ptp(lab.conditions, axis=0) > 0).sum() >= 3 for lab in labs)


def test_a_window_is_the_same_whichever_worker_draws_it():
    problem, uniforms = (
        PretrainingProblem(Campaigns, 128, 0),
        np.random.default_rng(0).random((6, 6), np.float32),
    )
    together = problem.load(["3", "5"]).draw(0, np.array([1, 0, 1, 0, 0, 1]), uniforms)
    apart = problem.load(["5"]).draw(0, np.zeros(3, int), uniforms[[0, 2, 5]])

    np.testing.assert_equal(together.inputs.siblings[[0, 2, 5]], apart.inputs.siblings)
    np.testing.assert_equal(together.targets["outcomes"][[0, 2, 5]], apart.targets["outcomes"])


def test_pretrain_writes_weights_and_their_recipe(spark, fadecast, tmp_path):
    code, _, _ = fadecast("pretrain", "--out", tmp_path / "new", "--campaigns", 64, "--steps", 2, "--workers", 1)

    assert code == 0
    first, second = weights = np.load(tmp_path / "new" / "prior.npy")
    assert unflatten(PRIOR_NETWORK, weights).keys() == shipped_weights().keys()
    assert not np.allclose(first, second)
    assert json.loads((tmp_path / "new" / "prior.json").read_text())["recipe"]["steps"] == 2
