"""The forecasters that the accuracy benchmark compares. Each is fitted to the same cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

import fadecast
from benchmarks.accuracy_fleets import as_tables, capacity_only, true_life
from benchmarks.accuracy_lightgbm import lightgbm, trailing_line
from benchmarks.accuracy_scoring import Answer, Forecaster, Question, one_by_one
from fadecast.jobs.api.in_memory_forecast import forecast_tables
from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.log_input import read_input_tables
from fadecast.jobs.api.output import to_frame
from fadecast.jobs.fade.cells import Cutoff, build_cells
from fadecast.jobs.fade.forecaster import Forecaster as NightForecaster
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.lstm.fade.fit import Cells, fit
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.arrays import Reals

# No simple forecaster says that a cell has more than this many times its age left.
REACH = 10
EXPONENTS = np.geomspace(0.3, 4, 24)
# The logs have no dates, so any day will do.
DAY = date(2026, 1, 1)

Contender = Callable[[Sequence[CellHistory], Reals, int], Forecaster]


def forecast(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """`fadecast.forecast`, given these cells together with the asked ones."""

    def answers(questions: Sequence[Question]) -> list[Answer]:
        cycles, declared, curves = as_tables([*cells, *(question.known for question in questions)])
        told = fadecast.forecast(cycles, declared, curves=curves)
        return _answers(questions, told.forecast, told.cell_status)

    return answers


def forecast_on_capacity(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """The same, with no curves or further columns."""
    answers = forecast([capacity_only(cell) for cell in cells], horizons, seed)
    return lambda questions: answers([replace(question, known=capacity_only(question.known)) for question in questions])


def night(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """The training of a night on these cells and then `fadecast predict`, with default settings and in this process."""
    settings = settings_from({})

    def read(histories: Sequence[CellHistory]) -> FolderTables:
        cycles, declared, curves = as_tables(histories)
        return read_input_tables(cycles, declared, settings, curves=curves)

    logs = read(cells)
    built = build_cells(logs.cells, logs.cycles, logs.discharge_curves, settings.life, Cutoff())
    histories = [cell.history for cell in built]
    model = fit(Cells.in_memory(histories), settings.model, settings.train.model_copy(update={"seed": seed})).model
    forecaster = NightForecaster("benchmark", DAY, settings.life, model, None, {"capacity": SiblingPool.of(histories)})

    def answers(questions: Sequence[Question]) -> list[Answer]:
        tables = forecast_tables(read([question.known for question in questions]), DAY, settings.life, forecaster)
        return _answers(questions, to_frame(tables["forecast"]), to_frame(tables["cell_status"]))

    return answers


def _answers(questions: Sequence[Question], curves: pd.DataFrame, statuses: pd.DataFrame) -> list[Answer]:
    """Reads the answers off the tables `forecast` and `cell_status`. A cell with no curve is said to have ended."""
    by_cell, answers = dict(list(curves.groupby("cell_id"))), []
    for question in questions:
        known = question.known
        if known.cell_id not in by_cell:
            answers.append(Answer(np.full((3, len(question.horizons)), known.threshold), np.zeros(3)))
            continue
        curve, status = by_cell[known.cell_id], statuses[statuses["cell_id"] == known.cell_id]
        ahead = curve["cycle"].to_numpy() - known.cycle[-1]
        soh = [np.interp(question.horizons, ahead, curve[f"soh_p{level}"]) for level in (10, 50, 90)]
        rul = status[[f"rul_{known.unit}s_p{level}" for level in (10, 50, 90)]].to_numpy(float)[0]
        # The forecast starts from the last good reading, which may be an earlier one.
        answers.append(Answer(np.array(soh), np.where(np.isnan(rul), ahead[-1], rul + ahead[0])))
    return answers


def variance_line(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Severson et al.'s line of log life on the log variance of Q(V) at the asked age less Q(V) at a tenth of it."""

    def log_variance(cell: CellHistory, age: float) -> float:
        assert cell.curves is not None
        late, early = (cell.curves.soh[np.abs(cell.curves.cycle - cycle).argmin()] for cycle in (age, age / 10))
        return float(np.log(np.var(late - early)))

    def answer(question: Question) -> Answer:
        age = question.known.cycle[-1]
        points = [(log_variance(cell, age), np.log(life)) for cell in cells if (life := true_life(cell) or 0) > age]
        log_variances, log_lives = np.transpose(points)
        slope, intercept = np.polyfit(log_variances, log_lives, 1)
        return _straight_to(question, np.exp(intercept + slope * log_variance(question.known, age)))

    return one_by_one(answer)


def as_last_time(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """The median life of the finished cells of the same protocol, else of all, reached along a straight line."""
    lives = [(cell.labels.get("protocol"), life) for cell in cells if (life := true_life(cell))]

    def answer(question: Question) -> Answer:
        known = question.known
        alike = [life for protocol, life in lives if protocol == known.labels.get("protocol")]
        return _straight_to(question, float(np.median(alike or [life for _, life in lives])))

    return one_by_one(answer)


def straight_line(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Through the last quarter of the readings. It has no bands."""

    def answer(question: Question) -> Answer:
        slope, level = trailing_line(question.known, 0.25)
        return _along(question, lambda ahead: level + slope * ahead)

    return one_by_one(answer)


def power_law(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """SOH = a - b x age^c, by least squares on all readings, moved to pass through the present level."""

    def answer(question: Question) -> Answer:
        known = question.known
        age = known.cycle[-1] - known.cycle[0]
        fits = [np.polyfit(((known.cycle - known.cycle[0]) / age) ** c, known.soh, 1, full=True) for c in EXPONENTS]
        best = int(np.argmin([fitted[1].sum() for fitted in fits]))
        level, slope = trailing_line(known, 0.05)[1], fits[best][0][0]
        return _along(question, lambda ahead: level + slope * ((1 + ahead / age) ** EXPONENTS[best] - 1))

    return one_by_one(answer)


def _along(question: Question, soh_after: Callable[[Reals], Reals]) -> Answer:
    ahead = np.linspace(0, REACH * question.known.cycle[-1], 5000)
    has_ended = soh_after(ahead) <= question.known.threshold
    rul = ahead[has_ended][0] if has_ended.any() else ahead[-1]
    return Answer(np.tile(soh_after(question.horizons), (3, 1)), np.full(3, rul))


def _straight_to(question: Question, life: float) -> Answer:
    """Returns a straight line from the last reading to the threshold at `life`. It has no bands."""
    known = question.known
    left = max(life - known.cycle[-1], 1)
    soh = np.interp(question.horizons, [0, left], [known.soh[-1], known.threshold])
    return Answer(np.tile(soh, (3, 1)), np.full(3, left))


CONTENDERS: dict[str, Contender] = {
    "night": night,
    "forecast": forecast,
    "on capacity": forecast_on_capacity,
    "lightgbm": lightgbm,
    "variance line": variance_line,
    "as last time": as_last_time,
    "power law": power_law,
    "line": straight_line,
}
WITH_BANDS = ("night", "forecast", "on capacity", "lightgbm")
