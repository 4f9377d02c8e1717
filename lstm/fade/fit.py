"""A night's training from start to end: survey the cells, tune the prior, run the backtest, and promote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fadecast.lstm.fade.backtest import Backtest
from fadecast.lstm.fade.design import design_model, survey
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import PRIOR_METHOD, Model
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.promotion import promote
from fadecast.lstm.fade.tuning import TuningProblem
from fadecast.lstm.training.job import TrainingJob, TrainingResult, WarmStart
from fadecast.lstm.training.model_selection import MIN_CASES_TO_COMPARE, Promotion
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.train import TrainSettings

Work = Callable[[Sequence[str]], list[Any]]


@dataclass(frozen=True)
class Cells:
    """A fleet, wherever it is kept."""

    ids: Sequence[str]
    load: Callable[..., Sequence[CellHistory]]
    """Takes some ids and `with_curves`. Must pickle."""
    share_out: Callable[[Work, Sequence[str]], list[Any]] = lambda work, cell_ids: work(cell_ids)
    """Does some work on groups of these cells, and joins the results."""

    @classmethod
    def in_memory(cls, histories: Sequence[CellHistory]) -> "Cells":
        by_id = {history.cell_id: history for history in histories}
        return cls(sorted(by_id), partial(_look_up, by_id))

    def map(self, work: Callable[..., list[Any]], cell_ids: Sequence[str], with_curves: bool) -> list[Any]:
        load = self.load
        return self.share_out(lambda group: work(load(group, with_curves=with_curves)), cell_ids)


def _look_up(by_id: Mapping[str, CellHistory], cell_ids: Sequence[str], with_curves: bool) -> list[CellHistory]:
    return [by_id[cell_id] for cell_id in cell_ids]


def tuning_problem(cells: Cells, settings: ModelSettings, earlier_folds: Mapping[str, int]) -> TuningProblem:
    surveys = cells.map(survey, cells.ids, with_curves=False)
    pool = SiblingPool((cell.summary for cell in surveys), partial(cells.load, with_curves=True))
    design = design_model(surveys, settings, earlier_folds)
    return TuningProblem(design, pool, partial(cells.load, with_curves=settings.network == "pyramid"))


def tuning_job(problem: TuningProblem, settings: TrainSettings, current: Model | None) -> TrainingJob | None:
    """None if there are too few cells to tell whether tuning helps."""
    if len(problem.folds) < MIN_CASES_TO_COMPARE:
        return None
    start = WarmStart(problem.network, problem.prior_weights(settings.seed), {})
    if settings.warm_start and current and current.is_tuned:
        earlier = WarmStart(current.network, current.weights, current.design.folds)
        start = start if earlier.reason_to_refuse(problem) else earlier
    return TrainingJob(problem, settings, warm_start=start, held_out_patience_steps=settings.steps)


def compete(cells: Cells, problem: TuningProblem, trained: TrainingResult | None, current: Model | None) -> Promotion:
    """Calibrates the prior and the tuned model, and tests them against the current one."""
    design = problem.design
    contenders = {PRIOR_METHOD: Model(design=design)}
    if trained and all(np.isfinite(values).all() for values in trained.weights.values()):
        contenders[design.settings.network] = Model(trained.weights, design, is_tuned=True)
    backtest = Backtest(design, problem.pool, contenders, current)
    backtest = backtest.calibrated(cells.map(backtest.residuals, backtest.cell_ids, backtest.reads_curves))
    reads_curves = backtest.reads_curves or problem.pool.reads_curves
    return promote(backtest, cells.map(backtest.score, backtest.cell_ids, reads_curves))


def fit(cells: Cells, model: ModelSettings, training: TrainSettings, current: Model | None = None) -> Promotion:
    """All of it, with training in this process."""
    problem = tuning_problem(cells, model, current.design.folds if current else {})
    if job := tuning_job(problem, training, current):
        from fadecast.lstm.training.collectives import SingleWorkerGroup  # It loads TensorFlow.

        return compete(cells, problem, job(SingleWorkerGroup()), current)
    return compete(cells, problem, None, current)
