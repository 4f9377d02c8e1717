"""Out-of-fold forecasts from cells' pasts, beside what then happened. Every method gets the same origins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.calibration import Calibration, Residuals, calibrate, standardised
from fadecast.lstm.fade.correction import SignalCorrection
from fadecast.lstm.fade.curves import Curves
from fadecast.lstm.fade.design import LOWEST_ORIGIN_SOH, Design
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.lab import Origins, is_finished
from fadecast.lstm.fade.life import known_life
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.pool import Observation, SiblingPool, spread_evenly
from fadecast.lstm.fade.targets import ANCHOR, FADES, LOSSES, SLOWEST_FADE, TIMES, unscale_fade
from fadecast.lstm.fade.tuning import continued_outcomes, has_finished, observe_past, recorded_outcomes
from fadecast.lstm.training.model_selection import CURRENT_METHOD
from fadecast.schemas.arrays import Reals

ORIGINS_PER_CELL = 12
# More cells than this would tell the models apart no better.
MOST_CELLS = 1000
HORIZONS_IN_RECORDS = (0.03, 0.1, 0.3)
# Straight lines through these shares of the history show what a model adds.
BASELINES = {"recent_line": 0.25, "whole_life_line": 1.0}
# For this much SOH below a finished cell's last reading, its continuation is as good as measured.
SHORT_RUN_OUT = 0.03


class CellScores(NamedTuple):
    chemistry: str | None
    misses: dict[str, Reals]
    """By method, the means over its origins: [error, bias, coverage] by [SOH horizons..., life]. NaN where unknown."""


@dataclass(frozen=True)
class Backtest:
    """Takes two passes over the cells: `residuals` sets the bands, and `score` then tests them on other folds."""

    design: Design
    pool: SiblingPool
    contenders: Mapping[str, Model]
    """Tonight's models, by method."""
    current: Model | None = None
    calibrations: Mapping[tuple[str, int], Calibration] | None = None
    """By method and fold, from the other folds."""

    @property
    def cell_ids(self) -> list[str]:
        cell_ids = list(self.design.folds)
        return [cell_ids[place] for place in spread_evenly(len(cell_ids), MOST_CELLS)]

    @property
    def reads_curves(self) -> bool:
        return any(model.reads_curves for model in (*self.contenders.values(), self.current) if model)

    @property
    def horizons(self) -> Reals:
        cycles: Reals = np.maximum(np.round(self.design.typical_cycles * np.array(HORIZONS_IN_RECORDS)), 1)
        return cycles

    def residuals(self, histories: Sequence[CellHistory]) -> list[tuple[int, dict[str, Residuals]]]:
        """For each cell, its fold and its residuals by method."""
        found = []
        for fold, _, seen in self._by_fold(histories):
            truth, exact = _truth(seen)
            by_method = {}
            for method, model in self.contenders.items():
                quantiles = model.predict(seen, fold).quantiles
                values = standardised(quantiles, truth)
                is_dead = seen.origins.soh[:, None] - unscale_fade(quantiles[:, 1, FADES]) <= LOWEST_ORIGIN_SOH
                values[:, FADES][is_dead] = np.nan
                by_method[method] = list(map(Residuals, seen.by_cell(values), seen.by_cell(exact)))
            found += [(fold, dict(zip(by_method, own, strict=True))) for own in zip(*by_method.values(), strict=True)]
        return found

    def calibrated(self, residuals: Sequence[tuple[int, Mapping[str, Residuals]]]) -> "Backtest":
        """With the bands that these residuals call for."""

        def without(method: str, left_out: int | None) -> Calibration:
            return calibrate([own[method] for fold, own in residuals if fold != left_out])

        contenders = {name: replace(m, calibration=without(name, None)) for name, m in self.contenders.items()}
        folds = set(self.design.folds.values())
        calibrations = {(name, fold): without(name, fold) for name in contenders for fold in folds}
        return replace(self, contenders=contenders, calibrations=calibrations)

    def score(self, histories: Sequence[CellHistory]) -> list[CellScores]:
        assert self.calibrations is not None
        models = {**self.contenders, CURRENT_METHOD: self.current} if self.current else self.contenders
        corrections = {method: SignalCorrection(model, self.pool) for method, model in models.items()}
        scores = []
        for fold, current_fold, seen in self._by_fold(histories):
            curves, left_out = {}, self._unseen_references(fold)
            for method, model in models.items():
                calibrated = (
                    model if method == CURRENT_METHOD else replace(model, calibration=self.calibrations[method, fold])
                )
                uncorrected = calibrated.curves(
                    seen, model.predict(seen, current_fold if method == CURRENT_METHOD else fold)
                )
                curves[method], _ = corrections[method].apply(uncorrected, seen, left_out)
                if self.pool.references and method != CURRENT_METHOD:
                    curves[without_signals(method)] = uncorrected
            curves |= {name: straight_line(seen.origins, span) for name, span in BASELINES.items()}
            for history, readings, rows in zip(
                seen.histories, seen.readings, seen.by_cell(np.arange(len(seen.origins.cells))), strict=True
            ):
                own = {method: Curves(whole.ahead[rows], whole.soh[rows]) for method, whole in curves.items()}
                misses = {method: _misses(history, readings, part, self.horizons) for method, part in own.items()}
                scores.append(CellScores(history.labels.get("chemistry"), misses))
        return scores

    def _unseen_references(self, fold: int) -> set[str]:
        """Returns the cells whose signals teach nothing in this fold: its own, and those whose future is still open."""
        references = (history for family in self.pool.references.values() for history in family.histories)
        return {
            history.cell_id
            for history in references
            if self.design.folds.get(history.cell_id) == fold or known_life(history) is None
        }

    def _by_fold(self, histories: Sequence[CellHistory]) -> Iterator[tuple[int, int, Observation]]:
        """The cells of each fold of tonight's models and of the current one."""
        tonight, earlier = self.design.folds, self.current.design.folds if self.current else {}
        folds = [(tonight[h.cell_id], earlier.get(h.cell_id, tonight[h.cell_id])) for h in histories]
        for pair in sorted(set(folds)):
            cells = [history for history, own in zip(histories, folds, strict=True) if own == pair]
            yield *pair, observe_past(cells, ORIGINS_PER_CELL, self.pool)


def without_signals(method: str) -> str:
    """Returns the name under which a method is scored as it would do on capacity alone."""
    return f"{method}_without_signals"


def straight_line(origins: Origins, span: float = BASELINES["recent_line"]) -> Curves:
    """From the present SOH down to nothing, at the pace of the last `span` of the history. It has no bands."""
    ahead = np.outer(origins.soh / np.maximum(origins.fade(span), SLOWEST_FADE) * origins.age, [0, 1])
    return Curves(ahead, np.repeat(np.outer(origins.soh, [1, 0])[:, None], 3, axis=1))


def known_mean(values: Reals) -> Reals:
    """Down the first axis, leaving NaN out."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)


def _truth(seen: Observation) -> tuple[Reals, np.ndarray]:
    """The targets at each origin, and which are exact. The others are lower bounds, or NaN."""
    origins, traces, finished = seen.origins, seen.origins.lab.traces, has_finished(seen)[:, None]
    truth, exact = continued_outcomes(seen, np.arange(len(origins.cells)) % 2 + 1), recorded_outcomes(seen).is_measured
    last_soh = traces.soh[traces.last[origins.cells], None]
    exact[:, TIMES] |= finished & (origins.soh[:, None] - LOSSES >= last_soh - SHORT_RUN_OUT)
    exact[:, FADES] |= finished
    # Beyond a finished cell's record nothing is known, not even a bound: its test stopped because it had faded.
    bounds = np.full_like(truth, np.nan)
    watched = np.log((traces.span[origins.cells] - origins.elapsed) / origins.age)
    bounds[:, TIMES] = np.where(finished, np.nan, watched[:, None])
    return np.where(exact, truth + ANCHOR, bounds), exact


def _misses(history: CellHistory, readings: np.ndarray, curves: Curves, horizons: Reals) -> Reals:
    soh, origins = history.clean_soh, history.cycle[readings]
    # A finished cell counts at every horizon, with truth and forecast both held where its record ends.
    floor = max(soh[-1], min(soh.max() - 0.1, 0.8)) if is_finished(soh.max(), soh[-1]) else 0.0
    true_soh = np.maximum(np.interp(origins[:, None] + horizons, history.cycle, soh, right=floor or np.nan), floor)
    true_soh[soh[readings] <= floor] = np.nan
    life = known_life(history) or np.nan
    rul = np.minimum(curves.cycles_until(np.full(len(origins), history.threshold)), curves.ahead[:, -1:])
    low, middle, high = np.concatenate([np.maximum(curves.at(horizons), floor), rul[..., None]], 2).transpose(1, 0, 2)
    truth = np.column_stack([true_soh, np.where(life > origins, life - origins, np.nan)])
    miss = 100 * (middle - truth)
    miss[:, -1] /= life - history.cycle[0] + 1
    # A forecast that is held at the floor would cover a dead cell for free.
    covered = np.where(np.isnan(miss) | (middle == floor), np.nan, (low <= truth) & (truth <= high))
    return np.array([known_mean(values) for values in (np.abs(miss), miss, covered)])
