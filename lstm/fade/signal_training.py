"""Sets up the regression of life on signals, from the reference cells as they were at the age of a forecast.

A *grid age* is one of `signals.GRID_AGES`. A cell's *life* here is the age at which it has lost the amount of SOH at
which its family is compared, `References.compared_loss`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.references import MIN_REFERENCES, References
from fadecast.lstm.fade.signal_regression import BAND_WIDTH_STDS, LogLives, SignalRegression
from fadecast.lstm.fade.signals import CURVE_SHIFT, GRID_AGES, Signal, grid_index
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.schemas.arrays import Booleans, Integers, Reals

# A running cell joins the fit once the variance of its life has fallen to this share of what it was at the query age.
MAX_VARIANCE_LEFT = 0.5
# No forecast of the log of a life is surer than this standard deviation.
MIN_LOG_LIFE_STD = 0.005
# A lot's levels are taken to be offset from the references' once their means differ by this many standard errors.
OFFSET_STANDARD_ERRORS = 2
# A signal whose range is below this share of its size is constant but for rounding.
MIN_RELATIVE_RANGE = 1e-9

SignalIndices = tuple[tuple[str, int], ...]
"""Signals by name, each with the index in `GRID_AGES` of the age at which it is read."""


class FittedRegression(NamedTuple):
    """The regression on one set of signals at one age, with what is needed to apply it."""

    references: References
    signals: SignalIndices
    regression: SignalRegression
    lots: Collection[str | None]
    """The lots of the cells that the regression is fitted to."""
    offsets: Mapping[str | None, Reals]
    """By lot of running cells: what to take off each signal before it is set against the references'."""

    @property
    def cell_count(self) -> int:
        """The number of cells that the regression is fitted to."""
        return len(self.regression.signals)


class SignalTrainer:
    """Fits the regression of life on signals to one family's reference cells, at any age."""

    def __init__(self, model: FadeModel, pool: SiblingPool, references: References) -> None:
        """Prepare to fit on `references`, which `model` forecasts with siblings from `pool`."""
        self._model = model
        self._pool = pool
        self._references = references
        self._compared_soh = np.array([references.compared_soh(history) for history in references.histories])
        self._forecasts_by_age: dict[int, LogLives] = {}

    def fit_regressions(
        self, signals: Sequence[Mapping[str, Signal]], ages: Reals, excluded: Collection[str]
    ) -> Iterator[tuple[FittedRegression, list[int]]]:
        """Yield the regressions for cells with these signals and ages, each with the indices of its cells.

        Cells of one grid age with the same signals share one. The reference cells with ids in `excluded` are not used.
        """
        groups: dict[tuple[int, SignalIndices], list[int]] = defaultdict(list)
        for index, age_index in enumerate(grid_index(ages).tolist()):
            if available := self._available_signals(signals[index], ages[index]):
                groups[age_index, available].append(index)
        self._cache_forecasts({age_index for age_index, _ in groups})
        is_allowed = np.array([history.cell_id not in excluded for history in self._references.histories])
        for (age_index, available), indices in groups.items():
            if fitted := self._fit_regression(age_index, available, is_allowed):
                yield fitted, indices

    @cached_property
    def _signal_table(self) -> dict[str, Reals]:
        """By name, each signal as [references, grid ages], with NaN where a cell lacks it."""
        table = {}
        for name in self._references.signal_names:
            table[name] = np.full((len(self._references.signals), len(GRID_AGES)), np.nan)
            for row, signals in zip(table[name], self._references.signals, strict=True):
                if name in signals:
                    row[: len(signals[name].values)] = signals[name].values
        return table

    @cached_property
    def _last_age_indices(self) -> dict[str, int]:
        """By signal, the index of the last grid age at which enough reference cells have it, or -1 if there is none."""
        counts = {name: np.isfinite(values).sum(axis=0) for name, values in self._signal_table.items()}
        return {name: int(np.flatnonzero(count >= MIN_REFERENCES).max(initial=-1)) for name, count in counts.items()}

    def _available_signals(self, signals: Mapping[str, Signal], age: float) -> SignalIndices:
        """Return the name of each signal that the cell had by `age`, with the index of the grid age to read it at.

        That is the latest grid age at which both the cell and enough reference cells have the signal.
        """
        available = []
        for name, last_index in self._last_age_indices.items():
            if name in signals:
                index = min(signals[name].newest_index(age), last_index)
                if index >= 0 and np.isfinite(signals[name].values[index]):
                    available.append((name, index))
        return tuple(available)

    def _fit_regression(
        self, age_index: int, available: SignalIndices, is_allowed: Booleans
    ) -> FittedRegression | None:
        """Return the regression at one grid age, fitted to those of the reference cells that `is_allowed` marks.

        It uses the `available` signals that vary among enough of them. If there are none, the result is None.
        """
        forecasts = self._forecasts_by_age[age_index]
        outcomes = self._outcomes
        # [references, signals]
        all_signals = np.column_stack([self._signal_table[name][:, index] for name, index in available])
        names = [name for name, _ in available]
        is_training = is_allowed & np.isfinite(all_signals).any(axis=1)
        is_training &= outcomes.variance <= MAX_VARIANCE_LEFT * forecasts.variance
        if CURVE_SHIFT in names:
            with_curves = is_training & np.isfinite(all_signals[:, names.index(CURVE_SHIFT)])
            if with_curves.sum() >= MIN_REFERENCES:
                is_training = with_curves
        if is_training.sum() < MIN_REFERENCES:
            return None

        signals = all_signals[is_training]
        ranges = np.fmax.reduce(signals) - np.fmin.reduce(signals)
        varies = ranges > MIN_RELATIVE_RANGE * np.fmax.reduce(np.abs(signals))
        is_usable = varies & (np.isfinite(signals).sum(axis=0) >= MIN_REFERENCES)
        if not is_usable.any():
            return None
        usable = tuple(signal for signal, is_used in zip(available, is_usable, strict=True) if is_used)
        names = [name for name, _ in usable]
        forecasts = LogLives(forecasts.median[is_training], forecasts.variance[is_training])
        outcomes = LogLives(outcomes.median[is_training], outcomes.variance[is_training])
        regression = SignalRegression(
            signals[:, is_usable],
            shift_index=names.index(CURVE_SHIFT) if CURVE_SHIFT in names else None,
            forecasts=forecasts,
            outcomes=_implied_measurements(forecasts, outcomes),
        )
        lots = np.array([history.labels.get("lot") for history in self._references.histories], object)
        is_level = np.array([name in self._references.level_names for name in names])
        is_young = ~is_training & (self._outcomes.variance > 0)
        offsets = {}
        for lot in set(lots[is_young]):
            lot_signals = all_signals[is_young & (lots == lot)][:, is_usable]
            offsets[lot] = is_level * _lot_offsets(lot_signals, regression.signals)
        return FittedRegression(self._references, usable, regression, set(lots[is_training]), offsets)

    @cached_property
    def _outcomes(self) -> LogLives:
        """Each reference cell's log life as it is known today: measured, or else forecast from its last reading."""
        histories = self._references.histories
        traces = Traces([Trace((cell.cycle - cell.cycle[0]).astype(np.float64), cell.clean_soh) for cell in histories])
        measured = traces.passage_ages(np.arange(len(histories)), self._compared_soh[:, None])[:, 0]
        outcomes = LogLives(np.log(np.maximum(measured, 1)), np.zeros(len(histories)))
        running = np.flatnonzero(np.isinf(measured)).tolist()
        last_readings = [np.array([len(histories[cell].cycle) - 1]) for cell in running]
        for cell, forecast in zip(running, self._forecast_log_lives(running, last_readings), strict=True):
            outcomes.median[cell], outcomes.variance[cell] = forecast[:, 0]
        return outcomes

    def _cache_forecasts(self, age_indices: Collection[int]) -> None:
        """Compute and keep the network's forecast of each reference cell from each of these grid ages.

        It is NaN if the cell then had too few readings, had no later one, or had already reached the end of its life.
        """
        wanted = np.array(sorted(set(age_indices) - set(self._forecasts_by_age)), np.int64)
        if not len(wanted):
            return
        ages = GRID_AGES[wanted]
        histories = self._references.histories
        cells = []
        readings = []
        is_alive = []
        for cell, history in enumerate(histories):
            # Between check-ups this is the next one, which the signals have read too.
            reading = np.searchsorted(history.cycle - history.cycle[0], ages)
            alive = (reading >= MIN_READINGS - 1) & (reading < len(history.cycle) - 1)
            alive &= history.clean_soh.take(reading, mode="clip") > self._compared_soh[cell]
            if alive.any():
                cells.append(cell)
                readings.append(reading[alive])
                is_alive.append(alive)
        table = np.full((len(LogLives._fields), len(ages), len(histories)), np.nan)
        for cell, alive, forecast in zip(cells, is_alive, self._forecast_log_lives(cells, readings), strict=True):
            table[:, alive, cell] = forecast
        for row, age_index in enumerate(wanted.tolist()):
            self._forecasts_by_age[age_index] = LogLives(*table[:, row])

    def _forecast_log_lives(self, cells: Sequence[int] | Integers, readings: Sequence[Integers]) -> list[Reals]:
        """Return, for each cell, the mean and variance of its log life from each reading, as [2, readings].

        A cell that the model was tuned on is forecast by the member that never saw it.
        """
        histories = [self._references.histories[cell] for cell in cells]
        by_fold = defaultdict(list)
        for index, history in enumerate(histories):
            fold = self._model.spec.folds.get(history.cell_id) if self._model.is_tuned else None
            by_fold[fold].append(index)
        forecasts: dict[int, Reals] = {}
        for fold, indices in by_fold.items():
            batch = OriginBatch([histories[i] for i in indices], [readings[i] for i in indices], self._pool)
            compared_soh = self._compared_soh[np.take(cells, indices)][batch.origins.cells]
            curves = self._model.curves(batch, self._model.predict(batch, fold))
            cycles_left = curves.capped_cycles_until(compared_soh)
            lives = np.column_stack(log_lives(batch.origins.elapsed, cycles_left))
            forecasts.update(zip(indices, batch.split_by_cell(lives), strict=True))
        return [forecasts[index].T for index in range(len(histories))]


def log_lives(ages: Reals, cycles_left: Reals) -> LogLives:
    """Return the normal distributions of log life that fit P10, P50 and P90 of the cycles left [cells, quantiles]."""
    early, median, late = np.log(ages[:, None] + cycles_left).T
    return LogLives(median, np.maximum((late - early) / BAND_WIDTH_STDS, MIN_LOG_LIFE_STD) ** 2)


def _lot_offsets(lot_signals: Reals, reference_signals: Reals) -> Reals:
    """Return how far one lot's mean of each signal lies from the reference cells', less what chance would explain.

    Both arrays are [cells, signals]. The lot's rows are its running cells that the regression is not fitted to.
    Absolute values differ from lot to lot for reasons that have no bearing on life, such as another cycler or months on
    a shelf, so this offset is subtracted from them.
    """
    counts = np.isfinite(lot_signals).sum(axis=0)
    difference = np.nansum(lot_signals - np.nanmean(reference_signals, axis=0), axis=0) / np.maximum(counts, 1)
    chance_variance = np.nanvar(reference_signals, axis=0) * (1 / np.maximum(counts, 1) + 1 / len(reference_signals))
    beyond_chance = np.maximum(difference**2 - OFFSET_STANDARD_ERRORS**2 * chance_variance, 0)
    offsets: Reals = np.divide(beyond_chance, difference, np.zeros_like(difference), where=difference != 0)
    return offsets


def _implied_measurements(then: LogLives, now: LogLives) -> LogLives:
    """Return what has been learnt of each log life between the forecasts `then` and `now`, as a noisy measurement.

    This undoes a Bayesian update: with `then` as the prior belief, the measurement gives `now` as the posterior. A life
    that has since been measured comes back unchanged. A running cell's forecast `now` cannot serve as its outcome,
    since it still leans towards `then`, and would make the network look more accurate than it is.
    """
    gain = then.variance / (then.variance - now.variance)
    return LogLives(then.median + gain * (now.median - then.median), gain * now.variance)
