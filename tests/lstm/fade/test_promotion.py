from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fadecast.lstm.fade.backtest import Backtest, CellScores, Metrics
from fadecast.lstm.fade.fit import CellSource, evaluate_candidates, fit, tuning_problem
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.promotion import decide_promotion
from fadecast.lstm.training.model_selection import choose_model
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.fade.cells import FLEET, SMALL_MODEL, pool, trained

CELLS = CellSource.in_memory(FLEET)


def with_outputs_moved(by):
    weights = trained().model.weights
    return weights | {"output/bias": weights["output/bias"] + np.float32(by)}


def evaluated(weights, current=None):
    return evaluate_candidates(CELLS, tuning_problem(CELLS, SMALL_MODEL, {}), SimpleNamespace(weights=weights), current)


def test_a_model_as_good_as_the_current_one_is_promoted_and_beats_the_prior_and_the_lines():
    promotion = evaluated(trained().model.weights, trained().model)
    life = {score["method"]: score["error"] for score in promotion.scores if score["measure"] == "rul"}

    assert (promotion.is_promoted, promotion.model.method) == (True, "lstm")
    assert life["lstm"] == pytest.approx(life["reigning"], rel=0.05)
    assert life["lstm"] < life["prior"] < life["recent_line"]
    assert "The tuned lstm is published" in promotion.reason


@pytest.mark.parametrize("by", [2, np.nan])
def test_a_worse_or_broken_model_leaves_the_current_one(by):
    promotion = evaluated(with_outputs_moved(by), trained().model)

    assert not promotion.is_promoted
    assert "current model stays" in promotion.reason


@pytest.mark.parametrize("by", [2, np.nan])
def test_with_no_current_model_the_prior_stands_in_and_is_named(by):
    promotion = evaluated(with_outputs_moved(by))

    assert (promotion.is_promoted, promotion.model.method, promotion.model.is_tuned) == (True, "prior", False)
    assert "The prior is published" in promotion.reason


@pytest.mark.parametrize("cells", [FLEET[:4], [replace(FLEET[0].until(2))]], ids=["four cells", "no history"])
def test_a_tiny_fleet_gets_the_prior_without_training(cells):
    promotion = fit(CellSource.in_memory(cells), SMALL_MODEL, TrainSettings(steps=10**9))

    assert (promotion.is_promoted, promotion.model.method) == (True, "prior")
    assert "tuning needs 5 cells" in promotion.reason


@pytest.mark.parametrize(("life_error", "published"), [(8.6, "prior"), (5.7, "lstm")])
def test_a_small_gain_in_soh_does_not_make_up_for_worse_lives(life_error, published):
    tuned = trained().model
    errors = {"prior": (0.04, 5.7), "lstm": (0.038, life_error), "recent_line": (1, 20), "whole_life_line": (1, 20)}
    metrics = {method: Metrics(*np.tile([soh] * 3 + [life], (3, 1))) for method, (soh, life) in errors.items()}
    cell = CellScores(None, metrics)

    assert (
        decide_promotion(Backtest(tuned.spec, pool(), {"prior": FadeModel(), "lstm": tuned}), [cell] * 8).model.method
        == published
    )


def test_a_lead_counts_only_beyond_the_margin_and_beyond_chance():
    own = np.linspace(1, 2, 8)
    lucky_once = np.where(own == 2, 0, own)

    assert [choose_model({"own": own, "rival": rival}, 0.1) for rival in (0.8 * own, 0.95 * own, lucky_once)] == [
        "rival",
        "own",
        "own",
    ]
