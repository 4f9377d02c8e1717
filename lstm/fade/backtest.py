"""Out-of-fold forecasts from cells' pasts, scored against what then happened. Every method gets the same origins."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.batch import MIN_ORIGIN_SOH, OriginBatch
from fadecast.lstm.fade.calibration import Calibration, StandardisedErrors, calibrate, standardise_errors
from fadecast.lstm.fade.cell_arrays import Origins, is_finished
from fadecast.lstm.fade.correction import SignalCorrection
from fadecast.lstm.fade.curves import SohCurves
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.life import known_life
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.spec import ModelSpec
from fadecast.lstm.fade.summary import evenly_spaced_indices
from fadecast.lstm.fade.targets import (
    ANCHOR,
    FADES,
    LOSSES,
    MIN_FADE_RATE,
    P50,
    QUANTILES,
    TIMES,
    recorded_outcomes,
    unscale_fade,
)
from fadecast.lstm.fade.tuning import continued_outcomes
from fadecast.lstm.training.model_selection import CURRENT_METHOD
from fadecast.schemas.arrays import Booleans, Integers, Reals

ORIGINS_PER_CELL = 12
# More cells than this would tell the models apart no better.
MAX_BACKTEST_CELLS = 1000
# SOH is scored this far ahead, as shares of the typical length of a record.
HORIZON_SHARES = (0.03, 0.1, 0.3)
# Straight lines through these last shares of the history show what a model adds.
BASELINES = {"recent_line": 0.25, "whole_life_line": 1.0}
# The indices in `tuning.CONTINUATIONS` of the two that lie nearest the prior's median.
CENTRAL_CONTINUATIONS = np.array([1, 2])
# For this much SOH below a finished cell's last reading, its continuation is as good as measured.
TRUSTED_CONTINUATION_SOH = 0.03
# A finished cell's SOH is scored down to the usual end of life, or until it has lost this much if that comes later.
MIN_SCORED_SOH, LOW_START_SCORED_LOSS = 0.8, 0.1
# The columns of `Metrics`: one for SOH at each horizon, and then one for life.
SOH_COLUMNS, LIFE_COLUMN = slice(0, -1), -1


class Metrics(NamedTuple):
    """One method's mean scores over one cell's origins. Each array is [SOH horizons + 1], and NaN where unknown."""

    error: Reals
    """The absolute error of the median: in points of SOH, and for life in per cent of the whole life."""
    bias: Reals
    """The same with its sign, which is positive for a forecast that is too high."""
    coverage: Reals
    """The share of outcomes between P10 and P90."""


class CellScores(NamedTuple):
    """One cell's scores in the backtest."""

    chemistry: str | None
    by_method: dict[str, Metrics]


class CellErrors(NamedTuple):
    """One cell's out-of-fold errors, from which the bands are calibrated."""

    fold: int
    by_method: dict[str, StandardisedErrors]


@dataclass(frozen=True)
class Backtest:
    """A comparison of models on the pasts of held-out cells.

    It takes two passes over the cells, each of which may be shared among workers. First pass the results of
    `standardised_errors` to `with_calibration`. Then call `score`, which tests each fold with bands from the others.
    """

    spec: ModelSpec
    pool: SiblingPool
    candidates: Mapping[str, FadeModel]
    """Tonight's models, by method."""
    current: FadeModel | None = None
    """The model that is in use, which they must match."""
    calibrations: Mapping[tuple[str, int], Calibration] | None = None
    """By method and fold, the calibration that the other folds give."""

    @property
    def cell_ids(self) -> list[str]:
        """The cells to test on: all training cells, or an even sample of a large fleet."""
        cell_ids = list(self.spec.folds)
        return [cell_ids[index] for index in evenly_spaced_indices(len(cell_ids), MAX_BACKTEST_CELLS)]

    @property
    def models(self) -> Mapping[str, FadeModel]:
        """Every model under test, by method: the candidates, and then any current one."""
        return {**self.candidates, CURRENT_METHOD: self.current} if self.current else self.candidates

    @property
    def reads_curves(self) -> bool:
        """Whether any of the networks takes discharge curves as an input."""
        return any(model.reads_curves for model in self.models.values())

    @property
    def horizons(self) -> Reals:
        """The numbers of cycles ahead at which SOH is scored."""
        cycles: Reals = np.maximum(np.round(self.spec.typical_cycles * np.array(HORIZON_SHARES)), 1)
        return cycles

    def standardised_errors(self, histories: Sequence[CellHistory]) -> list[CellErrors]:
        """Return each cell's errors under each uncalibrated candidate, from the member that was not trained on it."""
        cells = []
        for fold, _, batch in self._batches_by_fold(histories):
            truth, is_exact = _true_targets(batch)
            errors = {}
            for method, model in self.candidates.items():
                quantiles = model.predict(batch, fold).quantiles
                errors[method] = standardise_errors(quantiles, truth)
                # A fade that is forecast to end far past end of life is not calibrated on.
                median_soh = batch.origins.soh[:, None] - unscale_fade(quantiles[:, P50, FADES])
                errors[method][:, FADES][median_soh <= MIN_ORIGIN_SOH] = np.nan
            for rows in batch.origin_indices:
                by_method = {method: StandardisedErrors(errors[method][rows], is_exact[rows]) for method in errors}
                cells.append(CellErrors(fold, by_method))
        return cells

    def with_calibration(self, cells: Sequence[CellErrors]) -> "Backtest":
        """Return a copy whose candidates are calibrated on all these errors, and which has `calibrations` by fold."""
        candidates = {}
        calibrations = {}
        for method, model in self.candidates.items():
            candidates[method] = replace(model, calibration=calibrate([cell.by_method[method] for cell in cells]))
            for fold in set(self.spec.folds.values()):
                calibrations[method, fold] = calibrate([cell.by_method[method] for cell in cells if cell.fold != fold])
        return replace(self, candidates=candidates, calibrations=calibrations)

    def score(self, histories: Sequence[CellHistory]) -> list[CellScores]:
        """Return each cell's scores under every model and baseline. The backtest must have been calibrated."""
        corrections = {method: SignalCorrection(model, self.pool) for method, model in self.models.items()}
        scores = []
        for fold, current_fold, batch in self._batches_by_fold(histories):
            curves = self._curves_by_method(batch, fold, current_fold, corrections)
            for history, readings, rows in zip(batch.histories, batch.readings, batch.origin_indices, strict=True):
                by_method = {
                    method: _metrics(history, readings, curves[method].select(rows), self.horizons) for method in curves
                }
                scores.append(CellScores(history.labels.get("chemistry"), by_method))
        return scores

    def _curves_by_method(
        self, batch: OriginBatch, fold: int, current_fold: int, corrections: Mapping[str, SignalCorrection]
    ) -> dict[str, SohCurves]:
        """Return the out-of-fold curves of each model and baseline, and of each candidate without its signals.

        The batch's cells are in `fold` of the candidates, and in `current_fold` of the current model.
        """
        assert self.calibrations is not None
        excluded = self._excluded_references(fold)
        curves = {}
        for method, model in self.models.items():
            if method == CURRENT_METHOD:
                uncorrected = model.curves(batch, model.predict(batch, current_fold))
            else:
                calibrated = replace(model, calibration=self.calibrations[method, fold])
                uncorrected = calibrated.curves(batch, model.predict(batch, fold))
            curves[method], _ = corrections[method].apply(uncorrected, batch, excluded)
            if self.pool.references and method != CURRENT_METHOD:
                curves[name_without_signals(method)] = uncorrected
        return curves | {name: straight_line(batch.origins, span) for name, span in BASELINES.items()}

    def _excluded_references(self, fold: int) -> set[str]:
        """Return the ids of the cells that the regression on signals may not learn from while this fold is tested.

        They are the reference cells that are in the fold, and those whose life has not ended.
        """
        references = (history for of_family in self.pool.references.values() for history in of_family.histories)
        return {
            history.cell_id
            for history in references
            if self.spec.folds.get(history.cell_id) == fold or known_life(history) is None
        }

    def _batches_by_fold(self, histories: Sequence[CellHistory]) -> Iterator[tuple[int, int, OriginBatch]]:
        """Yield a fold of the candidates, a fold of the current model, and the past origins of the cells in both.

        A cell that has no fold in the current model uses its fold of the candidates for both.
        """
        current_folds = self.current.spec.folds if self.current else {}
        cells = defaultdict(list)
        for history in histories:
            fold = self.spec.folds[history.cell_id]
            cells[fold, current_folds.get(history.cell_id, fold)].append(history)
        for fold, current_fold in sorted(cells):
            yield fold, current_fold, OriginBatch.past(cells[fold, current_fold], ORIGINS_PER_CELL, self.pool)


def name_without_signals(method: str) -> str:
    """Return the name under which a method is scored as it would do on capacity alone."""
    return f"{method}_without_signals"


def straight_line(origins: Origins, span: float = BASELINES["recent_line"]) -> SohCurves:
    """Return the baseline that falls from the present SOH to zero, at the rate of the last share `span` of the history.

    All three quantiles are the same line.
    """
    cycles_to_zero = origins.soh / np.maximum(origins.fade_rate(span), MIN_FADE_RATE) * origins.age
    soh = np.outer(origins.soh, [1, 0])  # [origins, 2 points]
    return SohCurves(np.outer(cycles_to_zero, [0, 1]), np.repeat(soh[:, None], len(QUANTILES), axis=1))


def mean_ignoring_nan(values: Reals) -> Reals:
    """Return the mean along the first axis, as `np.nanmean` does, but with no warning where all values are NaN."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)


def _true_targets(batch: OriginBatch) -> tuple[Reals, Booleans]:
    """Return the targets that followed each origin and a mask of those that count as exact, both [origins, targets].

    Measured targets are exact. So are some that are extrapolated, by the prior, for a cell that has faded to about end
    of life: all its fades, and the times to losses just below its last reading. Any other target is NaN, except that a
    time to a loss that a running cell has yet to reach is right-censored, and holds its lower bound.
    """
    origins = batch.origins
    traces = origins.arrays.traces
    finished = batch.has_finished[:, None]
    continuation = np.resize(CENTRAL_CONTINUATIONS, len(origins.cells))
    truth = continued_outcomes(batch, continuation) + ANCHOR

    is_exact = recorded_outcomes(origins).is_measured
    last_soh = traces.soh[traces.last[origins.cells], None]
    is_exact[:, TIMES] |= finished & (origins.soh[:, None] - LOSSES >= last_soh - TRUSTED_CONTINUATION_SOH)
    is_exact[:, FADES] |= finished

    # Beyond a finished cell's record nothing is known, not even a bound: its test stopped because it had faded.
    lower_bounds = np.full_like(truth, np.nan)
    log_time_observed = np.log((traces.span[origins.cells] - origins.elapsed) / origins.age)
    lower_bounds[:, TIMES] = np.where(finished, np.nan, log_time_observed[:, None])
    return np.where(is_exact, truth, lower_bounds), is_exact


def _metrics(history: CellHistory, readings: Integers, curves: SohCurves, horizons: Reals) -> Metrics:
    """Score the curves that were forecast from these readings of a cell, for SOH at each horizon and for life."""
    soh = history.clean_soh
    origin_cycles = history.cycle[readings]

    # A finished cell counts at every horizon, with truth and forecast both held at a floor where its record ends.
    floor = 0.0
    if is_finished(soh.max(), soh[-1]):
        floor = max(soh[-1], min(soh.max() - LOW_START_SCORED_LOSS, MIN_SCORED_SOH))
    beyond_record = floor or np.nan
    true_soh = np.interp(origin_cycles[:, None] + horizons, history.cycle, soh, right=beyond_record)
    true_soh = np.maximum(true_soh, floor)
    true_soh[soh[readings] <= floor] = np.nan
    life = known_life(history) or np.nan
    true_rul = np.where(life > origin_cycles, life - origin_cycles, np.nan)
    truth = np.column_stack([true_soh, true_rul])  # [origins, horizons + 1]

    forecast_soh = np.maximum(curves.soh_at(horizons), floor)
    forecast_rul = curves.capped_cycles_until(np.full(len(readings), history.threshold))
    low, median, high = np.concatenate([forecast_soh, forecast_rul[..., None]], axis=2).transpose(1, 0, 2)

    errors = 100 * (median - truth)
    errors[:, LIFE_COLUMN] /= life - history.cycle[0] + 1
    # A forecast that is held at the floor would cover a dead cell for free.
    is_covered = np.where(np.isnan(errors) | (median == floor), np.nan, (low <= truth) & (truth <= high))
    return Metrics(mean_ignoring_nan(np.abs(errors)), mean_ignoring_nan(errors), mean_ignoring_nan(is_covered))
