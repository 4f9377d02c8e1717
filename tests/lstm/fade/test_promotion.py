from dataclasses import replace

import numpy as np
import pytest

from lstm.fade.backtest import back_test
from lstm.fade.promotion import judge
from tests.lstm.fade.cells import FLEET, SMALL_MODEL, trained


def with_outputs_moved(by):
    model = trained().model
    return replace(model, weights=model.weights | {"output/bias": model.weights["output/bias"] + np.float32(by)})


def judged(draft, reigning=None):
    return judge(draft, [back_test(cell, draft, reigning) for cell in FLEET], SMALL_MODEL)


def test_a_model_as_good_as_the_reigning_one_is_promoted_and_beats_the_baselines():
    judgement = judged(trained().model, trained().model)
    life = {score.method: score for score in judgement.scores if score.measure == "rul"}

    assert (judgement.verdict, judgement.model.method) == ("promote", "lstm")
    assert life["lstm"].error == life["reigning"].error
    assert life["lstm"].skill > 0.5


@pytest.mark.parametrize("by", [2, np.nan])
def test_a_worse_or_broken_model_leaves_the_reigning_one(by):
    judgement = judged(with_outputs_moved(by), trained().model)

    assert not judgement.promote
    assert "reigning model stays" in judgement.reason


@pytest.mark.parametrize("by", [4, np.nan])
def test_with_no_reigning_model_a_baseline_stands_in_and_is_labelled(by):
    judgement = judged(with_outputs_moved(by))

    assert (judgement.verdict, judgement.model.weights) == ("baseline", {})
    assert judgement.model.method in judgement.reason
