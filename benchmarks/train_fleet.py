"""The product's own fade problem on a simulated fleet, for measuring speed and memory."""

import zlib
from collections.abc import Sequence

import numpy as np

from lstm.fade.design import design_model
from lstm.fade.history import CellHistory
from lstm.fade.problem import FadeProblem
from lstm.fade.summary import summarise
from lstm.networks.arrays import Weights
from lstm.training.batches import Batches, Use
from lstm.training.problem import Problem
from schemas.settings.model import ModelSettings
from schemas.settings.train import TrainSettings

VALIDATION_WINDOWS = 4096


def simulated_problem(cells: int = 200, widening: int = 1) -> FadeProblem:
    """With the default network, or one `widening` times as wide."""
    settings = ModelSettings(units=widening * ModelSettings().units)
    summaries = (summarise(_history(f"cell-{number:05d}")) for number in range(cells))
    return FadeProblem(design_model(summaries, settings), histories)


def histories(cell_ids: Sequence[str]) -> list[CellHistory]:
    """Made from the id alone, so that a worker holds only the cells that it asks for."""
    return [_history(cell_id) for cell_id in cell_ids]


def _history(cell_id: str) -> CellHistory:
    random = np.random.default_rng(zlib.crc32(cell_id.encode()))
    life, knee_share, sharpness = 600 * random.lognormal(0, 0.3), random.uniform(0.3, 0.6), random.uniform(4, 7)
    cycle = np.arange(1, int(life * min(1.03, random.uniform(0.4, 1.6))))
    age = cycle / life
    lost = (1 - knee_share) * (np.sqrt(age) + age) / 2 + knee_share * age**sharpness
    return CellHistory(cell_id, cycle, 1 - 0.2 * lost + random.normal(0, 0.001, len(cycle)))


def validation_loss(problem: Problem, weights: Weights) -> float:
    """The mean loss on each member's own fold, over far more windows than the trainer's curve uses."""
    settings = TrainSettings(batch=VALIDATION_WINDOWS)
    drawn = Batches(problem, settings, range(settings.batch)).draw(Use.REPORT, range(1))
    outputs = problem.network.predict(weights, type(drawn.inputs)(*(part[0] for part in drawn.inputs[:2])))
    targets = {name: np.concatenate(values[0]) for name, values in drawn.targets.items()}
    return float(np.mean(problem.loss(np.concatenate(outputs), targets)))
