import json
from importlib import resources

import numpy as np

from fadecast.jobs.simulator.campaigns import simulate_campaign
from fadecast.lstm.fade.pretraining import Block, PretrainingProblem
from fadecast.lstm.fade.prior import PRIOR, WEIGHTS_FILE, shipped_weights
from fadecast.lstm.fade.quantiles import read_outputs
from fadecast.lstm.networks.network import unflatten


def campaigns(count):
    random = np.random.default_rng(2026)
    return [simulate_campaign(random) for _ in range(count)]


def test_the_shipped_prior_is_small_and_its_bands_hold_on_new_campaigns():
    windows = Block(campaigns(200)).windows(np.random.default_rng(0).random((2000, 4), np.float32))
    outputs = PRIOR.predict(shipped_weights(), type(windows.inputs)(*(part[None] for part in windows.inputs)))
    early, _, late = read_outputs(outputs).ladder.transpose(1, 0, 2)

    assert 0.74 < np.mean((early <= windows.targets["ladder"]) & (windows.targets["ladder"] <= late)) < 0.86
    assert len((resources.files("fadecast.lstm.fade") / WEIGHTS_FILE).read_bytes()) < 3e6


def test_campaigns_span_short_and_long_lives_storage_and_staggered_starts():
    drawn = campaigns(200)
    lengths = [np.median(campaign.stops_at) for campaign in drawn]

    assert (min(lengths) < 100, max(lengths) > 10_000) == (True, True)
    assert any(campaign.in_storage for campaign in drawn)
    assert any(np.ptp(campaign.starts_at) > 0 for campaign in drawn)


def test_a_window_is_the_same_whichever_worker_draws_it():
    problem, uniforms = (
        PretrainingProblem(simulate_campaign, 128, 0),
        np.random.default_rng(0).random((6, 4), np.float32),
    )
    together = problem.load(["3", "5"]).draw(0, np.array([1, 0, 1, 0, 0, 1]), uniforms)
    apart = problem.load(["5"]).draw(0, np.zeros(3, int), uniforms[[0, 2, 5]])

    np.testing.assert_equal(together.inputs.siblings[[0, 2, 5]], apart.inputs.siblings)
    np.testing.assert_equal(together.targets["ladder"][[0, 2, 5]], apart.targets["ladder"])


def test_pretrain_writes_weights_and_their_recipe(spark, fadecast, tmp_path):
    code, _, _ = fadecast("pretrain", "--out", tmp_path / "new", "--campaigns", 64, "--steps", 2, "--workers", 1)

    assert code == 0
    assert unflatten(PRIOR, np.load(tmp_path / "new" / "prior.npy")).keys() == shipped_weights().keys()
    assert json.loads((tmp_path / "new" / "prior.json").read_text())["recipe"]["steps"] == 2
