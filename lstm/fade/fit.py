"""A night's training from start to end: summarise the cells, tune the prior, run the backtest, and promote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fadecast.lstm.fade.backtest import Backtest
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import PRIOR_METHOD, FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.promotion import decide_promotion
from fadecast.lstm.fade.spec import build_spec, summarise_training_cells
from fadecast.lstm.fade.tuning import TuningProblem
from fadecast.lstm.training.job import TrainingJob, TrainingResult, WarmStart
from fadecast.lstm.training.model_selection import MIN_CASES_TO_COMPARE, Promotion
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.train import TrainSettings

Result = TypeVar("Result")
GroupWork = Callable[[Sequence[str]], list[Any]]
"""A function from some cell ids to a list of results."""


@dataclass(frozen=True)
class CellSource:
    """Access to a fleet's cells, whether they are in the lake or in memory."""

    ids: Sequence[str]
    load: Callable[..., Sequence[CellHistory]]
    """Returns histories, given some ids and `with_curves`. It must be picklable."""
    map_groups: Callable[[GroupWork, Sequence[str]], list[Any]] = lambda work, cell_ids: work(cell_ids)
    """Calls a function on groups of the given ids, and concatenates the results. By default, in this process."""

    @classmethod
    def in_memory(cls, histories: Sequence[CellHistory]) -> "CellSource":
        """Return a source that serves these histories."""
        by_id = {history.cell_id: history for history in histories}
        return cls(sorted(by_id), partial(_look_up_histories, by_id))

    def map(
        self, work: Callable[[Sequence[CellHistory]], list[Result]], cell_ids: Sequence[str], with_curves: bool
    ) -> list[Result]:
        """Load these cells in groups, call `work` on each group's histories, and concatenate the results."""
        load = self.load  # So that the function below does not take `self` to the workers.
        return self.map_groups(lambda group: work(load(group, with_curves=with_curves)), cell_ids)


def _look_up_histories(
    by_id: Mapping[str, CellHistory], cell_ids: Sequence[str], with_curves: bool
) -> list[CellHistory]:
    """Return the histories with these ids. They keep any curves that they have, whatever `with_curves` says."""
    return [by_id[cell_id] for cell_id in cell_ids]


def tuning_problem(cells: CellSource, settings: ModelSettings, earlier_folds: Mapping[str, int]) -> TuningProblem:
    """Summarise the fleet, and return the problem of tuning the prior on it. Cells keep their `earlier_folds`."""
    training_cells = cells.map(summarise_training_cells, cells.ids, with_curves=False)
    pool = SiblingPool((cell.summary for cell in training_cells), partial(cells.load, with_curves=True))
    spec = build_spec(training_cells, settings, earlier_folds)
    return TuningProblem(spec, pool, partial(cells.load, with_curves=settings.network == "pyramid"))


def tuning_job(problem: TuningProblem, settings: TrainSettings, current: FadeModel | None) -> TrainingJob | None:
    """Return the job that tunes the model, or None if there are too few cells to tell whether tuning helps.

    It starts from the prior, or from the current model if the settings ask for that and its weights are compatible.
    """
    if len(problem.folds) < MIN_CASES_TO_COMPARE:
        return None
    start = WarmStart(problem.network, problem.prior_weights(settings.seed), {})
    if settings.warm_start and current and current.is_tuned:
        from_current = WarmStart(current.network, current.weights, current.spec.folds)
        if not from_current.reason_to_refuse(problem):
            start = from_current
    return TrainingJob(problem, settings, warm_start=start, held_out_patience_steps=settings.steps)


def evaluate_candidates(
    cells: CellSource, problem: TuningProblem, trained: TrainingResult | None, current: FadeModel | None
) -> Promotion:
    """Calibrate the prior and any tuned model, backtest them against the current one, and decide which to publish."""
    spec = problem.spec
    candidates = {PRIOR_METHOD: FadeModel(spec=spec)}
    if trained and all(np.isfinite(values).all() for values in trained.weights.values()):
        candidates[spec.settings.network] = FadeModel(trained.weights, spec, is_tuned=True)
    backtest = Backtest(spec, problem.pool, candidates, current)
    errors = cells.map(backtest.standardised_errors, backtest.cell_ids, with_curves=backtest.reads_curves)
    backtest = backtest.with_calibration(errors)
    with_curves = backtest.reads_curves or problem.pool.reads_curves
    return decide_promotion(backtest, cells.map(backtest.score, backtest.cell_ids, with_curves))


def fit(
    cells: CellSource, model: ModelSettings, training: TrainSettings, current: FadeModel | None = None
) -> Promotion:
    """Tune a model in this process, backtest it, and decide which model to publish."""
    problem = tuning_problem(cells, model, current.spec.folds if current else {})
    trained = None
    if job := tuning_job(problem, training, current):
        from fadecast.lstm.training.collectives import SingleWorkerGroup  # It loads TensorFlow.

        trained = job(SingleWorkerGroup())
    return evaluate_candidates(cells, problem, trained, current)
