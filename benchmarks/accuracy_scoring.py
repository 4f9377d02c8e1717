"""Questions about unseen cells, and the scores of the answers. It shares no code with the model's own backtests."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.accuracy_fleets import true_life
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.arrays import Reals

HORIZONS_IN_LIVES = (0.03, 0.1, 0.3)
ORIGINS_PER_LIFE = 8
# The interval score of an 80 % band charges 2 / 0.2 for each cycle by which it misses.
MISS_PENALTY = 10


@dataclass(frozen=True)
class Question:
    known: CellHistory
    """The cell, cut off at the origin."""
    horizons: Reals
    true_soh: Reals
    life: float

    @classmethod
    def at(cls, history: CellHistory, origin: int, typical: float) -> "Question":
        life, horizons = true_life(history) or np.nan, horizons_for(typical)
        known = history.until(origin)
        last = known.cycle[-1] if len(known.cycle) else origin
        return cls(known, horizons, floored_soh(history, life, last + horizons), life)

    @property
    def true_rul(self) -> float:
        return self.life - float(self.known.cycle[-1])


@dataclass(frozen=True)
class Answer:
    soh: Reals
    """[P10, P50, P90] by horizon."""
    rul: Reals
    """[P10, P50, P90]. What lies beyond the forecast's reach is given as that reach."""


Forecaster = Callable[[Sequence[Question]], list[Answer]]
"""Answers the questions of one look: about different cells, on the same day of their test."""


def one_by_one(answer: Callable[[Question], Answer]) -> Forecaster:
    return lambda questions: [answer(question) for question in questions]


def typical_life(histories: Iterable[CellHistory]) -> float:
    return float(np.median([life for life in map(true_life, histories) if life and life > 1]))


def horizons_for(typical: float) -> Reals:
    return np.array([max(round(typical * share), 1) for share in HORIZONS_IN_LIVES], float)


def look_ages(histories: Iterable[CellHistory], typical: float) -> range:
    """Returns each eighth of a typical life, for as long as one of the cells lives."""
    step = max(10, round(typical / ORIGINS_PER_LIFE))
    return range(step, int(max(true_life(history) or 0 for history in histories)), step)


def questions_at(histories: Iterable[CellHistory], age: int, typical: float) -> list[Question]:
    """Returns a question about every cell that is known to live on from `age`, and has three readings by then."""
    questions = [Question.at(history, age, typical) for history in histories]
    return [question for question in questions if question.life > age and len(question.known.cycle) >= MIN_READINGS]


def floored_soh(history: CellHistory, life: float | None, cycles: Reals) -> Reals:
    """Measured SOH, held at the threshold once the cell is dead. NaN beyond the record of a running cell."""
    soh = np.maximum(np.interp(cycles, history.cycle, history.soh, right=np.nan), history.threshold)
    return soh if life is None else np.where(cycles >= life, history.threshold, soh)


def mark(question: Question, answer: Answer) -> dict[str, float]:
    low, middle, high = np.maximum(answer.soh, question.known.threshold)
    early, median, late = answer.rul
    truth, left = question.true_soh, question.true_rul
    inside = ((low <= truth) & (truth <= high))[middle > question.known.threshold]
    outside = max(early - left, left - late, 0)
    return {
        "soh_error": 100 * float(np.abs(middle - truth).mean()),
        "life_error": 100 * abs(median - left) / question.life,
        "squared_cycles": (median - left) ** 2,
        "rul_band": 100 * (late - early + MISS_PENALTY * outside) / question.life,
        "soh_cover": float(inside.mean()) if len(inside) else np.nan,
        "rul_cover": float(early <= left <= late),
    }


def marks(questions: Sequence[Question], forecaster: Forecaster) -> pd.DataFrame:
    """Returns a row for each question of one look, under the id of its cell."""
    answers = forecaster(questions) if questions else []
    rows = [mark(question, answer) for question, answer in zip(questions, answers, strict=True)]
    return pd.DataFrame(rows, index=[question.known.cell_id for question in questions])
