"""Out-of-fold forecasts from a cell's past, beside what then happened. Every method gets the same origins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.baselines import BASELINES, line
from fadecast.lstm.fade.calibration import REPLICATE_TRUSTS, Calibration, Residuals, calibrate, standardised
from fadecast.lstm.fade.curves import Curves
from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.fleet import SiblingPool
from fadecast.lstm.fade.hindsight import hindsight
from fadecast.lstm.fade.history import CellHistory, Reals
from fadecast.lstm.fade.model import FadeModel, Model, curves_of
from fadecast.lstm.fade.observation import Observation
from fadecast.lstm.fade.replicates import towards_replicates
from fadecast.lstm.fade.summary import (
    LOWEST_ORIGIN_SOH,
    WORN_SOH,
    is_worn,
    known_life,
    past_origins,
    spread_evenly,
    trace_of,
)
from fadecast.lstm.fade.targets import unscale_drop

REIGNING = "reigning"
ORIGINS_PER_CELL = 12
# More cells than this would tell the models apart no better.
MOST_CELLS = 1000
HORIZONS_IN_RECORDS = (0.03, 0.1, 0.3)


class Misses(NamedTuple):
    """One cell's means over its origins, NaN where unknown: for each SOH horizon, and last for remaining life."""

    error: Reals
    bias: Reals
    covered: Reals


class CellScores(NamedTuple):
    cell_id: str
    chemistry: str | None
    misses: dict[str, Misses]
    """By method."""


@dataclass(frozen=True)
class Backtest:
    """Takes two passes over the cells: `residuals` sets the bands, and `score` then tests them on other folds."""

    design: Design
    pool: SiblingPool
    contenders: Mapping[str, Model]
    """Tonight's models, by method."""
    reigning: FadeModel | None = None
    calibrations: Mapping[tuple[str, int], Calibration] | None = None
    """By method and fold, from the other folds."""

    @property
    def cell_ids(self) -> list[str]:
        cell_ids = list(self.design.folds)
        return [cell_ids[place] for place in spread_evenly(len(cell_ids), MOST_CELLS)]

    @property
    def reads_curves(self) -> bool:
        return any(model.reads_curves for model in (*self.contenders.values(), self.reigning) if model)

    @property
    def horizons(self) -> Reals:
        cycles: Reals = np.maximum(np.round(self.design.typical_cycles * np.array(HORIZONS_IN_RECORDS)), 1)
        return cycles

    def residuals(self, history: CellHistory) -> dict[str, Residuals]:
        seen, fold = self._observe(history), self.design.folds[history.cell_id]
        past = hindsight(seen, Model())
        # Beyond a worn cell's record nothing is known, not even a bound: its test stopped because it had faded.
        bounds = np.full_like(past.recorded.ladder, np.nan) if past.is_worn else past.recorded.ladder
        ladder = np.where(past.is_near_record, past.continued.ladder, bounds)
        drops = past.continued.drops if past.is_worn else past.recorded.drops
        exact = np.column_stack([past.is_near_record, np.ones(drops.shape, bool)])
        found = {}
        for method, model in self.contenders.items():
            quantiles = model.quantiles(seen, fold)
            expected_soh = seen.origins.level[:, None] - unscale_drop(quantiles.drops[:, 0, 1])
            truth = np.column_stack([ladder, np.where(expected_soh > LOWEST_ORIGIN_SOH, drops, np.nan)])
            curves = curves_of(quantiles, seen)
            drawn = (towards_replicates(curves, seen.origins, seen.siblings, trust) for trust in REPLICATE_TRUSTS)
            soh_errors = tuple(float(known_mean(self._misses(seen, own).error[:-1])) for own in drawn)
            found[method] = Residuals(standardised(quantiles, truth), exact, soh_errors)
        return found

    def calibrated(self, residuals: Mapping[str, Mapping[str, Residuals]]) -> "Backtest":
        """With the bands that these residuals, by cell and method, call for."""
        folds = self.design.folds

        def without(method: str, fold: int | None) -> Calibration:
            return calibrate([found[method] for cell, found in sorted(residuals.items()) if folds[cell] != fold])

        contenders = {name: replace(m, calibration=without(name, None)) for name, m in self.contenders.items()}
        calibrations = {(name, fold): without(name, fold) for name in contenders for fold in set(folds.values())}
        return replace(self, contenders=contenders, calibrations=calibrations)

    def score(self, history: CellHistory) -> CellScores:
        assert self.calibrations is not None
        seen, fold = self._observe(history), self.design.folds[history.cell_id]
        curves = {
            method: replace(model, calibration=self.calibrations[method, fold]).curves(seen, fold)
            for method, model in self.contenders.items()
        }
        if self.reigning:
            curves[REIGNING] = self.reigning.curves(seen, self.reigning.folds.get(history.cell_id, fold))
        curves |= {name: line(seen.origins, name) for name in BASELINES}
        misses = {method: self._misses(seen, forecast) for method, forecast in curves.items()}
        return CellScores(history.cell_id, history.labels.get("chemistry"), misses)

    def _observe(self, history: CellHistory) -> Observation:
        readings = past_origins(history, trace_of(history), ORIGINS_PER_CELL, self.design.settings.origin_cycles)
        return Observation(history, readings, self.pool, rewound=True)

    def _misses(self, seen: Observation, curves: Curves) -> Misses:
        history, trace = seen.history, trace_of(seen.history)
        # A worn cell counts at every horizon, with truth and forecast both held where its record ends.
        floor = max(trace.soh[-1], min(trace.soh.max() - 0.1, WORN_SOH - 0.02)) if is_worn(trace) else 0.0
        later = seen.origins.elapsed[:, None] + self.horizons
        true_soh = np.maximum(np.interp(later, *trace, right=floor or np.nan), floor)
        true_soh[seen.origins.level <= floor] = np.nan
        soh = np.maximum(curves.at(self.horizons), floor)
        life = known_life(history) or np.nan
        true_rul = life - history.cycle[seen.readings]
        rul = np.minimum(curves.cycles_until(history.threshold), curves.ahead[:, -1:])
        low, middle, high = np.concatenate([soh, rul[..., None]], axis=2).transpose(1, 0, 2)
        truth = np.column_stack([true_soh, np.where(true_rul > 0, true_rul, np.nan)])
        miss = 100 * (middle - truth)
        miss[:, -1] /= life - history.cycle[0] + 1
        # A forecast that is held at the floor would cover a dead cell for free.
        covered = np.where(np.isnan(miss) | (middle == floor), np.nan, (low <= truth) & (truth <= high))
        return Misses(*(known_mean(values) for values in (np.abs(miss), miss, covered)))


def known_mean(values: Reals) -> Reals:
    """Down the first axis, leaving NaN out."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)
