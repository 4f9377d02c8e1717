"""The forecasters that the accuracy benchmark compares. Each is fitted to the same cells."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks.accuracy_fleets import THRESHOLD, true_life
from benchmarks.accuracy_scoring import Answer, Forecaster, Question, floored_soh
from lstm.fade.forecast import forecast
from lstm.fade.history import CellHistory, Reals
from schemas.settings.model import ModelSettings
from schemas.settings.train import TrainSettings

QUANTILES = (0.1, 0.5, 0.9)
SLOPE_SHARES = (0.05, 0.1, 0.25, 0.5, 1.0)
FEWEST_FOR_SLOPE = 5
ORIGINS_PER_CELL = 60
# No simple forecaster says that a cell outlives the longest training record by more than this factor.
REACH = 3
SCREENING_CYCLE = 100
# With one origin for each cell there is little to learn from, so training is short and the weights stay small.
SCREENING_TRAINING = TrainSettings(steps=300, batch=32, weight_decay=1)

Contender = Callable[[Sequence[CellHistory], Reals, int], Forecaster]


def network(
    settings: ModelSettings, training: TrainSettings, cells: Sequence[CellHistory], horizons: Reals, seed: int
) -> Forecaster:
    """Whatever a night with these settings would publish."""
    from lstm.fade.fit import fit

    model = fit(cells, settings, training.model_copy(update={"seed": seed})).model

    def answer(question: Question) -> Answer:
        (told,) = forecast(model, [question.known])
        if not len(told.cycles):
            return Answer(np.full((3, len(question.horizons)), THRESHOLD), np.zeros(3))
        ahead = told.cycles - question.known.cycle[-1]
        soh = np.array([np.interp(question.horizons, ahead, curve) for curve in told.soh])
        rul = np.array([ahead[-1] if cycles is None else cycles for cycles in told.rul_cycles], dtype=float)
        return Answer(soh, rul, is_open=told.rul_cycles[-1] is None)

    return answer


def straight_line(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Through the last quarter of the readings. It has no bands."""
    reach = REACH * max(cell.cycle[-1] for cell in cells)

    def answer(question: Question) -> Answer:
        slope, level = _line(question.known, 0.25)
        rul = np.clip((THRESHOLD - level) / slope, 0, reach) if slope < 0 else reach
        return Answer(np.tile(level + slope * question.horizons, (3, 1)), np.full(3, rul))

    return answer


def lightgbm(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Quantile trees on slopes. Every cell teaches SOH as far as it is on record, and the finished ones teach life."""
    import lightgbm as trees

    rows, targets = [], []
    for cell in cells:
        life = true_life(cell)
        alive = cell.cycle[2:][cell.cycle[2:] < (life or cell.cycle[-1])]
        for origin in alive[:: max(1, len(alive) // ORIGINS_PER_CELL)]:
            rows.append(_slopes(cell.until(origin)))
            changes = floored_soh(cell, life, origin + horizons) - rows[-1][0]
            targets.append([*changes, np.log(life - origin) if life else np.nan])
    features = np.array(rows)

    def grown(target: Reals, quantile: float) -> "trees.Booster":
        known = np.isfinite(target)
        tuning = {"learning_rate": 0.05, "num_leaves": 15, "bagging_fraction": 0.8, "bagging_freq": 1}
        task = {"objective": "quantile", "alpha": quantile, "seed": seed, "num_threads": 1, "verbose": -1}
        return trees.train(tuning | task, trees.Dataset(features[known], target[known]), num_boost_round=300)

    forest = [[grown(target, quantile) for target in np.array(targets).T] for quantile in QUANTILES]

    def answer(question: Question) -> Answer:
        row = _slopes(question.known)
        said = np.sort([[np.asarray(tree.predict(row[None], num_threads=1))[0] for tree in part] for part in forest], 0)
        return Answer(row[0] + said[:, :-1], np.exp(said[:, -1]))

    return answer


def _line(known: CellHistory, share: float) -> tuple[float, float]:
    """The slope, and the value at the last reading."""
    last = max(FEWEST_FOR_SLOPE, round(share * len(known.cycle)))
    slope, level = np.polyfit(known.cycle[-last:] - known.cycle[-1], known.soh[-last:], 1)
    return float(slope), float(level)


def _slopes(known: CellHistory) -> Reals:
    level, start = np.median(known.soh[-5:]), np.median(known.soh[:5])
    slopes = [_line(known, share)[0] for share in SLOPE_SHARES]
    return np.array([level, level - start, known.cycle[-1], *slopes, known.conditions.get("temperature_c", np.nan)])


CONTENDERS: dict[str, Contender] = {
    "lstm": partial(network, ModelSettings(), TrainSettings()),
    "mlp": partial(network, ModelSettings(network="mlp"), TrainSettings()),
    "pyramid": partial(network, ModelSettings(network="pyramid", screening_cycle=SCREENING_CYCLE), SCREENING_TRAINING),
    "lightgbm": lightgbm,
    "line": straight_line,
}
