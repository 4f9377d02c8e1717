"""The accuracy benchmark's strongest peer: quantile trees on trends, conditions and signals, with conformal bands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.accuracy_fleets import true_life
from benchmarks.accuracy_scoring import Answer, Forecaster, Question, floored_soh, one_by_one
from fadecast.lstm.fade.cell_arrays import CONDITIONS
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.signals import Signal, signals_of
from fadecast.schemas.arrays import Reals

QUANTILES = (0.1, 0.5, 0.9)
SLOPE_SHARES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
ORIGINS_PER_CELL = 50
FOLDS = 4
SMALL_GROUP = 5
TUNING = {
    "objective": "quantile", "learning_rate": 0.06, "num_leaves": 15, "min_data_in_leaf": 10, "feature_fraction": 0.7,
    "bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 127, "num_threads": 1, "verbose": -1,
}  # fmt: skip


def lightgbm(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Forecaster:
    """Every cell teaches SOH as far as it is on record, and the finished ones teach life."""
    lives = {cell.cell_id: true_life(cell) for cell in cells}

    def replicates_life(cell: CellHistory) -> float:
        """The median life in the cell's protocol. Left out of a large group, its own would show in how that moves."""
        group = [c.cell_id for c in cells if c.labels.get("protocol") == cell.labels.get("protocol")]
        others = group if len(group) > SMALL_GROUP else [name for name in group if name != cell.cell_id]
        return float(np.median([life for name in others if (life := lives[name])] or [np.nan]))

    signals = {cell.cell_id: signals_of(cell) for cell in cells}
    names = sorted(set().union(*signals.values()))

    def features(known: CellHistory, mates_life: float, cell_signals: Mapping[str, Signal]) -> Reals:
        age = known.cycle[-1] - known.cycle[0]
        return np.append(_features(known, mates_life), [_value_at(cell_signals.get(name), age) for name in names])

    rows, targets, folds = [], [], []
    for number, cell in enumerate(cells):
        life, mates_life = lives[cell.cell_id], replicates_life(cell)
        alive = cell.cycle[2:][cell.cycle[2:] < (life or cell.cycle[-1])]
        for origin in alive[:: max(1, len(alive) // ORIGINS_PER_CELL)]:
            rows.append(features(cell.until(origin), mates_life, signals[cell.cell_id]))
            changes = floored_soh(cell, life, origin + horizons) - rows[-1][0]
            targets.append([*changes, np.log(life - origin) if life else np.nan])
            folds.append(number % FOLDS)
    forests = [_Forest(np.array(rows), target, np.array(folds), seed) for target in np.array(targets).T]

    def answer(question: Question) -> Answer:
        row = features(question.known, replicates_life(question.known), signals_of(question.known))
        said = np.column_stack([forest.predict(row) for forest in forests])
        return Answer(row[0] + said[:, :-1], np.exp(said[:, -1]))

    return one_by_one(answer)


def trailing_line(known: CellHistory, share: float) -> tuple[float, float]:
    """The slope of the last `share` of the readings, and that line's value at the last one."""
    is_dense = known.cycle[-1] - known.cycle[-2] < 5
    last = max(5 if is_dense else 2, round(share * len(known.cycle)))
    slope, level = np.polyfit(known.cycle[-last:] - known.cycle[-1], known.soh[-last:], 1)
    return float(slope), float(level)


class _Forest:
    """Trees for one target, grown on all cells. Those grown without each fold of the cells set the band's margin."""

    def __init__(self, rows: Reals, target: Reals, folds: np.ndarray, seed: int) -> None:
        known = np.isfinite(target)
        self._rows, self._target, self._seed = rows[known], target[known], seed
        folds, misses = folds[known], [np.zeros(1)]
        for fold in np.unique(folds) if len(np.unique(folds)) > 1 else ():
            held_out = folds == fold
            low, high = (self._grown(~held_out, q).predict(self._rows[held_out], num_threads=1) for q in QUANTILES[::2])
            misses.append(np.maximum(low - self._target[held_out], self._target[held_out] - high))
        self._margin = np.quantile(np.concatenate(misses), 0.8) * np.array([-1, 0, 1])
        self._trees = [self._grown(folds >= 0, quantile) for quantile in QUANTILES]

    def predict(self, row: Reals) -> Reals:
        return np.sort(np.sort([trees.predict(row[None], num_threads=1)[0] for trees in self._trees]) + self._margin)

    def _grown(self, chosen: np.ndarray, quantile: float) -> Any:
        import lightgbm as trees

        data = trees.Dataset(self._rows[chosen], self._target[chosen])
        return trees.train(TUNING | {"alpha": quantile, "seed": self._seed}, data, num_boost_round=250)


def _features(known: CellHistory, replicates_life: float) -> Reals:
    slopes = np.array([trailing_line(known, share)[0] for share in SLOPE_SHARES])
    level, age = trailing_line(known, SLOPE_SHARES[0])[1], known.cycle[-1]
    start = np.median(known.soh[known.cycle < known.cycle[0] + 5])
    headroom = max(level - known.threshold, 1e-4)
    straight_lives = np.log(headroom / np.maximum(-slopes[[2, 5]], 1e-7))
    bends = slopes[[1, 3]] - slopes[[4, 7]]
    place = [level, level - start, level - np.quantile(known.soh, 0.98), headroom, age, replicates_life - age]
    conditions = [known.conditions.get(name, np.nan) for name in CONDITIONS]
    return np.array([*place, *slopes, *bends, *straight_lives, *conditions])


def _value_at(signal: Signal | None, age: float) -> float:
    """Returns the newest value of a signal that was known at that age, or NaN."""
    index = signal.newest_index(age) if signal else -1
    return float(signal.values[index]) if signal and index >= 0 else np.nan
