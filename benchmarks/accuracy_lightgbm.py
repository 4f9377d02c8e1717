"""The accuracy benchmark's strongest peer: quantile trees on trends, conditions and signals, with conformal bands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.accuracy_fleets import true_life
from benchmarks.accuracy_scoring import Case, CaseForecast, Predictor, floored_soh, one_by_one
from fadecast.lstm.fade.cell_arrays import CONDITIONS
from fadecast.lstm.fade.cleaning import CHECKUP_GAP
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.signals import Signal, signals_of
from fadecast.schemas.ages import EARLY_CYCLES
from fadecast.schemas.arrays import Booleans, Integers, Reals

QUANTILES = (0.1, 0.5, 0.9)
# Slopes are fitted to these last shares of the readings.
SLOPE_SHARES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# A slope is fitted to at least this many readings, if the cell is read at each cycle, or else this many check-ups.
MIN_SLOPE_READINGS = 5
MIN_SLOPE_CHECKUPS = 2
# Floors that keep the logarithm of a straight-line life finite.
MIN_HEADROOM_SOH = 1e-4
MIN_FADE_PER_CYCLE = 1e-7
ORIGINS_PER_CELL = 50
FOLDS = 4
BOOSTING_ROUNDS = 250
COVERAGE = 0.8
MAX_SMALL_PROTOCOL = 5
# The index of the present SOH among the features. The trees predict the change from it.
PRESENT_SOH = 0
PARAMETERS = {
    "objective": "quantile", "learning_rate": 0.06, "num_leaves": 15, "min_data_in_leaf": 10, "feature_fraction": 0.7,
    "bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 127, "num_threads": 1, "verbose": -1,
}  # fmt: skip


def lightgbm(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Train quantile trees on these cells, and return their predictor.

    SOH at each horizon is learnt from every cell, as far as it is on record, and life from the finished ones.
    """
    lives = {cell.cell_id: true_life(cell) for cell in cells}

    def protocol_life_of(cell: CellHistory) -> float:
        """Return the median life of the training cells of this cell's protocol, or NaN.

        The cell itself is left out only if the protocol has at most `MAX_SMALL_PROTOCOL` cells. In a larger one,
        leaving it out would shift the median slightly away from its own life, which the trees could learn to read.
        """
        group = [other.cell_id for other in cells if other.labels.get("protocol") == cell.labels.get("protocol")]
        others = group if len(group) > MAX_SMALL_PROTOCOL else [name for name in group if name != cell.cell_id]
        known_lives = [life for name in others if (life := lives[name])]
        return float(np.median(known_lives)) if known_lives else np.nan

    signals = {cell.cell_id: signals_of(cell) for cell in cells}
    signal_names = sorted(set().union(*signals.values()))

    def features(known: CellHistory, protocol_life: float, cell_signals: Mapping[str, Signal]) -> Reals:
        """Return the trees' inputs for a cell at its last reading: its trends and conditions, and then its signals."""
        age = known.cycle[-1] - known.cycle[0]
        signal_values = [_value_at(cell_signals.get(name), age) for name in signal_names]
        return np.append(_trend_features(known, protocol_life), signal_values)

    rows = []
    targets = []
    folds = []
    for number, cell in enumerate(cells):
        life = lives[cell.cell_id]
        protocol_life = protocol_life_of(cell)
        from_third_reading = cell.cycle[2:]
        origins = from_third_reading[from_third_reading < (life or cell.cycle[-1])]
        stride = max(1, len(origins) // ORIGINS_PER_CELL)
        for origin in origins[::stride]:
            rows.append(features(cell.until(origin), protocol_life, signals[cell.cell_id]))
            changes = floored_soh(cell, life, origin + horizons) - rows[-1][PRESENT_SOH]
            targets.append([*changes, np.log(life - origin) if life else np.nan])
            folds.append(number % FOLDS)
    models = [_QuantileTrees(np.array(rows), target, np.array(folds), seed) for target in np.array(targets).T]

    def forecast_case(case: Case) -> CaseForecast:
        """Forecast one case's SOH at each horizon, and its remaining life."""
        row = features(case.known, protocol_life_of(case.known), signals_of(case.known))
        quantiles = np.column_stack([model.predict(row) for model in models])  # [quantiles, horizons + 1]
        return CaseForecast(row[PRESENT_SOH] + quantiles[:, :-1], np.exp(quantiles[:, -1]))

    return one_by_one(forecast_case)


def trailing_line(known: CellHistory, share: float) -> tuple[float, float]:
    """Return the slope of a line through the last `share` of the readings, and its value at the last one."""
    is_dense = known.cycle[-1] - known.cycle[-2] < CHECKUP_GAP
    min_readings = MIN_SLOPE_READINGS if is_dense else MIN_SLOPE_CHECKUPS
    last = max(min_readings, round(share * len(known.cycle)))
    slope, level = np.polyfit(known.cycle[-last:] - known.cycle[-1], known.soh[-last:], 1)
    return float(slope), float(level)


class _QuantileTrees:
    """Gradient-boosted trees for the three quantiles of one target, with a conformal margin on the band."""

    def __init__(self, rows: Reals, target: Reals, folds: Integers, seed: int) -> None:
        """Train on the `rows` of features whose `target` is known. Cross-validation over `folds` sets the margin."""
        is_known = np.isfinite(target)
        self._rows = rows[is_known]
        self._target = target[is_known]
        self._seed = seed
        folds = folds[is_known]
        misses = [np.zeros(1)]
        if len(np.unique(folds)) > 1:
            for fold in np.unique(folds):
                held_out = folds == fold
                low = self._train(~held_out, QUANTILES[0]).predict(self._rows[held_out], num_threads=1)
                high = self._train(~held_out, QUANTILES[-1]).predict(self._rows[held_out], num_threads=1)
                misses.append(np.maximum(low - self._target[held_out], self._target[held_out] - high))
        self._margin = np.quantile(np.concatenate(misses), COVERAGE) * np.array([-1, 0, 1])
        self._trees = [self._train(np.ones(len(folds), bool), quantile) for quantile in QUANTILES]

    def predict(self, row: Reals) -> Reals:
        """Return P10, P50 and P90 of the target for one row of features."""
        quantiles = np.sort([trees.predict(row[None], num_threads=1)[0] for trees in self._trees])
        return np.sort(quantiles + self._margin)

    def _train(self, chosen: Booleans, quantile: float) -> Any:
        """Return a LightGBM booster for one quantile, trained on the `chosen` rows."""
        import lightgbm as trees

        data = trees.Dataset(self._rows[chosen], self._target[chosen])
        return trees.train(PARAMETERS | {"alpha": quantile, "seed": self._seed}, data, num_boost_round=BOOSTING_ROUNDS)


def _trend_features(known: CellHistory, protocol_life: float) -> Reals:
    """Return features of the cell's present SOH, its trailing slopes and its conditions, with the SOH first."""
    slopes = {share: trailing_line(known, share)[0] for share in SLOPE_SHARES}
    _, level = trailing_line(known, SLOPE_SHARES[0])
    age = known.cycle[-1]
    start = np.median(known.soh[known.cycle < known.cycle[0] + EARLY_CYCLES])
    peak = np.quantile(known.soh, 0.98)  # Not the maximum, which may be a spike.
    headroom = max(level - known.threshold, MIN_HEADROOM_SOH)
    position = [level, level - start, level - peak, headroom, age, protocol_life - age]
    bends = [slopes[0.05] - slopes[0.35], slopes[0.2] - slopes[1.0]]
    log_straight_lives = np.log(headroom / np.maximum([-slopes[0.1], -slopes[0.5]], MIN_FADE_PER_CYCLE))
    conditions = [known.conditions.get(name, np.nan) for name in CONDITIONS]
    return np.array([*position, *slopes.values(), *bends, *log_straight_lives, *conditions])


def _value_at(signal: Signal | None, age: float) -> float:
    """Return the newest value that a per-cycle feature, or `Signal`, had at that age, or NaN if it had none."""
    if not signal:
        return np.nan
    index = signal.newest_index(age)
    return float(signal.values[index]) if index >= 0 else np.nan
