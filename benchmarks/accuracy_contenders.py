"""The forecasters that the accuracy benchmark compares. Each is fitted to the same cells."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks.accuracy_fleets import true_life
from benchmarks.accuracy_lightgbm import lightgbm, trailing_line
from benchmarks.accuracy_scoring import Answer, Forecaster, Question
from fadecast.lstm.fade.fit import Cells, fit
from fadecast.lstm.fade.forecast import forecast
from fadecast.lstm.fade.history import CellHistory, Reals
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.pool import SiblingPool, summarise
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.train import TrainSettings

# No simple forecaster says that a cell has more than this many times its age left.
REACH = 10
EXPONENTS = np.geomspace(0.3, 4, 24)
SCREENING_CYCLE = 100

Contender = Callable[[Sequence[CellHistory], Reals, int], Forecaster]


def night(settings: ModelSettings, cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Whatever a night with these settings would publish."""
    return _forecaster(fit(Cells.in_memory(cells), settings, TrainSettings(seed=seed)).model, cells)


def prior(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """What `fadecast.forecast` says, with these cells as siblings."""
    return _forecaster(Model(), cells)


def as_last_time(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """The median life of the finished cells of the same protocol, else of all, reached along a straight line."""
    lives = [(cell.labels.get("protocol"), life) for cell in cells if (life := true_life(cell))]

    def answer(question: Question) -> Answer:
        known = question.known
        alike = [life for protocol, life in lives if protocol == known.labels.get("protocol")]
        left = max(float(np.median(alike or [life for _, life in lives])) - known.cycle[-1], 1)
        soh = np.interp(question.horizons, [0, left], [known.soh[-1], known.threshold])
        return Answer(np.tile(soh, (3, 1)), np.full(3, left))

    return answer


def straight_line(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Through the last quarter of the readings. It has no bands."""

    def answer(question: Question) -> Answer:
        slope, level = trailing_line(question.known, 0.25)
        return _along(question, lambda ahead: level + slope * ahead)

    return answer


def power_law(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """SOH = a - b x age^c, by least squares on all readings, moved to pass through the present level."""

    def answer(question: Question) -> Answer:
        known = question.known
        age = known.cycle[-1] - known.cycle[0]
        fits = [np.polyfit(((known.cycle - known.cycle[0]) / age) ** c, known.soh, 1, full=True) for c in EXPONENTS]
        best = int(np.argmin([fitted[1].sum() for fitted in fits]))
        level, slope = trailing_line(known, 0.05)[1], fits[best][0][0]
        return _along(question, lambda ahead: level + slope * ((1 + ahead / age) ** EXPONENTS[best] - 1))

    return answer


def _along(question: Question, soh_after: Callable[[Reals], Reals]) -> Answer:
    ahead = np.linspace(0, REACH * question.known.cycle[-1], 5000)
    has_ended = soh_after(ahead) <= question.known.threshold
    rul = ahead[has_ended][0] if has_ended.any() else ahead[-1]
    return Answer(np.tile(soh_after(question.horizons), (3, 1)), np.full(3, rul))


def _forecaster(model: Model, cells: Sequence[CellHistory]) -> Forecaster:
    pool = SiblingPool(summarise(cells))

    def answer(question: Question) -> Answer:
        (told,) = forecast(model, [question.known], pool)
        if not len(told.cycles):
            return Answer(np.full((3, len(question.horizons)), question.known.threshold), np.zeros(3))
        ahead = told.cycles - question.known.cycle[-1]
        soh = np.array([np.interp(question.horizons, ahead, curve) for curve in told.soh])
        return Answer(soh, np.array([ahead[-1] if cycles is None else cycles for cycles in told.rul_cycles], float))

    return answer


CONTENDERS: dict[str, Contender] = {
    "fadecast": partial(night, ModelSettings()),
    "pyramid": partial(night, ModelSettings(network="pyramid", screening_cycle=SCREENING_CYCLE)),
    "prior": prior,
    "lightgbm": lightgbm,
    "as last time": as_last_time,
    "power law": power_law,
    "line": straight_line,
}
