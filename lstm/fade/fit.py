"""A night's training from start to end: survey the cells, tune the prior, run the backtest, and promote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from fadecast.lstm.fade.backtest import Backtest
from fadecast.lstm.fade.design import design_model, survey
from fadecast.lstm.fade.fleet import SiblingPool
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import PRIOR_METHOD, FadeModel, Model
from fadecast.lstm.fade.promotion import Promotion, promote
from fadecast.lstm.fade.tuning import PATIENCE_STEPS, TuningProblem
from fadecast.lstm.training.job import Trained, TrainingJob
from fadecast.lstm.training.promotion import FEWEST_TO_TELL
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.train import TrainSettings


class Cells(Protocol):
    """A fleet, wherever it is kept."""

    def map(self, work: Callable[[CellHistory], Any], cell_ids: Sequence[str] | None, with_curves: bool) -> list[Any]:
        """The result for each of these cells, or for all, in the order of their names."""

    def loader(self, with_curves: bool) -> Callable[[Sequence[str]], Sequence[CellHistory]]:
        """A function that can be sent to a worker."""


@dataclass(frozen=True)
class CellsInMemory:
    histories: Sequence[CellHistory] = field(repr=False)

    def map(self, work: Callable[[CellHistory], Any], cell_ids: Sequence[str] | None, with_curves: bool) -> list[Any]:
        return [work(history) for history in self._load(cell_ids)]

    def loader(self, with_curves: bool) -> Callable[[Sequence[str]], Sequence[CellHistory]]:
        return self._load

    def _load(self, cell_ids: Sequence[str] | None) -> list[CellHistory]:
        by_id = {history.cell_id: history for history in self.histories}
        return [by_id[cell_id] for cell_id in sorted(by_id if cell_ids is None else cell_ids)]


def tuning_problem(cells: Cells, settings: ModelSettings, earlier_folds: Mapping[str, int]) -> TuningProblem:
    with_curves = settings.network == "pyramid"
    surveys = cells.map(partial(survey, settings=settings), None, with_curves)
    pool = SiblingPool(cell.summary for cell in surveys)
    return TuningProblem(design_model(surveys, settings, earlier_folds), pool, cells.loader(with_curves))


def can_tune(problem: TuningProblem) -> bool:
    """Whether there are enough cells to tell if tuning helps."""
    return len(problem.folds) >= FEWEST_TO_TELL


def compete(cells: Cells, problem: TuningProblem, trained: Trained | None, reigning: FadeModel | None) -> Promotion:
    """Calibrates the prior and the tuned model, and tests them against the reigning one."""
    design = problem.design
    contenders = {PRIOR_METHOD: Model(design=design)}
    if trained and all(np.isfinite(values).all() for values in trained.weights.values()):
        contenders[design.settings.network] = Model(design=design, tuned=trained.weights)
    backtest = Backtest(design, problem.pool, contenders, reigning)
    residuals = cells.map(backtest.residuals, backtest.cell_ids, backtest.reads_curves)
    backtest = backtest.calibrated(dict(zip(backtest.cell_ids, residuals, strict=True)))
    return promote(backtest, cells.map(backtest.score, backtest.cell_ids, backtest.reads_curves))


def fit(
    histories: Sequence[CellHistory], model: ModelSettings, training: TrainSettings, reigning: FadeModel | None = None
) -> Promotion:
    """All of it in this process, for benchmarks and tests."""
    from fadecast.lstm.training.collectives import Alone

    cells = CellsInMemory(histories)
    problem = tuning_problem(cells, model, reigning.folds if reigning else {})
    job = TrainingJob(problem, training, held_out_patience_steps=PATIENCE_STEPS)
    return compete(cells, problem, job(Alone()) if can_tune(problem) else None, reigning)
