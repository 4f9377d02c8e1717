"""The phases of a night's training, one after another in this process, for benchmarks and tests."""

from collections.abc import Sequence

from lstm.fade.backtest import back_test
from lstm.fade.design import design_model
from lstm.fade.history import CellHistory
from lstm.fade.model import Model
from lstm.fade.problem import FadeProblem
from lstm.fade.promotion import Judgement, judge
from lstm.fade.summary import summarise
from lstm.training.loop import train
from schemas.settings.model import ModelSettings
from schemas.settings.train import TrainSettings


def fit(
    histories: Sequence[CellHistory], model: ModelSettings, training: TrainSettings, reigning: Model | None = None
) -> Judgement:
    summaries = (summarise(history, model.origin_cycles) for history in histories)
    design = design_model(summaries, model, reigning.design.folds if reigning else None)
    by_id = {history.cell_id: history for history in histories}
    problem = FadeProblem(design, lambda cell_ids: [by_id[cell_id] for cell_id in cell_ids])
    draft = Model(design, train(problem, training).weights)
    return judge(draft, (back_test(history, draft, reigning) for history in histories), model)
