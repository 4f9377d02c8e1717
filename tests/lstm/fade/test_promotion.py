from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fadecast.lstm.fade.fit import CellsInMemory, compete, fit, tuning_problem
from fadecast.lstm.training.promotion import choose
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.fade.cells import FLEET, SMALL_MODEL, trained

CELLS = CellsInMemory(FLEET)


def with_outputs_moved(by):
    weights = trained().model.tuned
    return weights | {"output/bias": weights["output/bias"] + np.float32(by)}


def competed(weights, reigning=None):
    return compete(CELLS, tuning_problem(CELLS, SMALL_MODEL, {}), SimpleNamespace(weights=weights), reigning)


def test_a_model_as_good_as_the_reigning_one_is_promoted_and_beats_the_prior_and_the_lines():
    promotion = competed(trained().model.tuned, trained().model)
    life = {score.method: score for score in promotion.scores if score.measure == "rul"}

    assert (promotion.is_promoted, promotion.model.method) == (True, "lstm")
    assert life["lstm"].error == pytest.approx(life["reigning"].error, rel=0.05)
    assert life["lstm"].error < life["prior"].error < life["recent_line"].error
    assert "The tuned lstm is published" in promotion.reason


@pytest.mark.parametrize("by", [2, np.nan])
def test_a_worse_or_broken_model_leaves_the_reigning_one(by):
    promotion = competed(with_outputs_moved(by), trained().model)

    assert not promotion.is_promoted
    assert "reigning model stays" in promotion.reason


@pytest.mark.parametrize("by", [2, np.nan])
def test_with_no_reigning_model_the_prior_stands_in_and_is_named(by):
    promotion = competed(with_outputs_moved(by))

    assert (promotion.is_promoted, promotion.model.method, promotion.model.tuned) == (True, "prior", {})
    assert "The prior is published" in promotion.reason


@pytest.mark.parametrize("cells", [FLEET[:4], [replace(FLEET[0].until(2))]], ids=["four cells", "no history"])
def test_a_tiny_fleet_gets_the_prior_without_training(cells):
    promotion = fit(cells, SMALL_MODEL, TrainSettings(steps=10**9))

    assert (promotion.is_promoted, promotion.model.method) == (True, "prior")
    assert "tuning needs 5 cells" in promotion.reason


def test_a_lead_counts_only_beyond_the_margin_and_beyond_chance():
    own = np.linspace(1, 2, 8)
    lucky_once = np.where(own == 2, 0, own)

    assert [choose({"own": own, "rival": rival}, 0.1) for rival in (0.8 * own, 0.95 * own, lucky_once)] == [
        "rival",
        "own",
        "own",
    ]
