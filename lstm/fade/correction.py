"""Corrects the network's SOH curves by what the signals say of each cell's life.

The reference cells' records are truncated at the cell's age. The network forecasts each of them from there, and a
regression learns what their signals add to those forecasts. The cell's curves are then stretched in time, so that
they lose `References.compared_loss` of SOH when the regression expects them to. "Life" here is the age at that loss.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.curves import SohCurves
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.signal_regression import LogLives, SignalEstimate
from fadecast.lstm.fade.signal_training import FittedRegression, SignalTrainer, log_lives
from fadecast.lstm.fade.signals import Signal, signals_of
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.arrays import Booleans, Reals

# A regression knows only its reference cells. This share of the network's variance stays for what they cannot show:
# for a cell of one of their lots, and for a cell of another lot.
VARIANCE_KEPT, VARIANCE_KEPT_IN_NEW_LOT = 0.03, 0.25
# The network overrules the signals as its precision for a cell passes this multiple of that for a typical reference.
# So they do not move a cell whose end is in plain sight.
OVERRULING_PRECISION = 2.0
# The signals change the time that a cell has left by at most this factor, either way.
MAX_STRETCH = 6.0


class SignalEffects(NamedTuple):
    """How the signals moved one forecast."""

    log_changes: Mapping[str, float]
    """By signal: the change in the log of the median life."""
    reference_count: int
    """The number of reference cells that the regression was fitted to."""


class QueryCell(NamedTuple):
    """A cell whose forecast is to be corrected, at one origin: the reading from which that forecast starts."""

    origin: int
    """The index of that origin in `OriginBatch.origins`."""
    history: CellHistory
    signals: Mapping[str, Signal]


class SignalCorrection:
    """Corrects the curves of one model. It caches its forecasts of the reference cells, so use one for many batches."""

    def __init__(self, model: FadeModel, pool: SiblingPool) -> None:
        """Prepare a regression of life on signals for each family (similar cells) that has older cells to fit it to."""
        self._pool = pool
        self._trainers = {family: SignalTrainer(model, pool, cells) for family, cells in pool.references.items()}

    def apply(
        self, curves: SohCurves, batch: OriginBatch, excluded: Collection[str] = ()
    ) -> tuple[SohCurves, dict[int, SignalEffects]]:
        """Return the curves as the signals move them, and the effects by the index of each origin that has any.

        Nothing is learnt from the reference cells whose ids are in `excluded`.
        """
        moved = SohCurves(curves.ahead.copy(), curves.soh.copy())
        effects: dict[int, SignalEffects] = {}
        for trainer, cells in self._cells_by_trainer(batch).items():
            ages = batch.origins.elapsed[[cell.origin for cell in cells]]
            for fitted, indices in trainer.fit_regressions([cell.signals for cell in cells], ages, excluded):
                effects.update(_apply_regression(moved, fitted, [cells[index] for index in indices], ages[indices]))
        return moved, effects

    def _cells_by_trainer(self, batch: OriginBatch) -> dict[SignalTrainer, list[QueryCell]]:
        """Group the batch's forecast origins by the `SignalTrainer` that fits the regression of life for their cells.

        There is one for each family, which is the cells of one chemistry, size and kind of test. A cell is left out if
        it has no signals, such as discharge curves or resistance, or if its family has no reference cells to fit to.
        """
        queries: dict[SignalTrainer, list[QueryCell]] = defaultdict(list)
        if not self._trainers:
            return queries
        for history, origins in zip(batch.histories, batch.origin_indices, strict=True):
            trainer = self._trainers.get(self._pool.family_of(history))
            if trainer and (signals := signals_of(history)):
                queries[trainer] += [QueryCell(origin, history, signals) for origin in origins.tolist()]
        return queries


def _apply_regression(
    curves: SohCurves, fitted: FittedRegression, cells: Sequence[QueryCell], ages: Reals
) -> Iterator[tuple[int, SignalEffects]]:
    """Stretch these cells' curves in time, in place, so that they show the lives that the regression estimates.

    `ages` has the cycles elapsed at each cell's origin. For each origin whose curves were changed, this yields its
    index and how much each signal moved its life.
    """
    origins = [cell.origin for cell in cells]
    compared_soh = np.array([fitted.references.compared_soh(cell.history) for cell in cells])
    cycles_left = curves.select(origins).capped_cycles_until(compared_soh)  # [cells, quantiles]
    forecasts = log_lives(ages, cycles_left)
    signals = np.array([[cell.signals[name].values[index] for name, index in fitted.signals] for cell in cells])
    lots = [cell.history.labels.get("lot") for cell in cells]
    signals -= [fitted.offsets.get(lot, np.zeros(len(fitted.signals))) for lot in lots]
    estimate = fitted.regression.estimate(signals, forecasts)
    is_new_lot = np.array([lot not in fitted.lots for lot in lots])
    combined = _combine_with_network(estimate, forecasts, fitted.regression.forecasts, is_new_lot)

    # The band keeps the network's skew: each side is scaled alike.
    network_lives = np.log(ages[:, None] + cycles_left)
    scale = np.sqrt(combined.variance / forecasts.variance)
    lives = np.exp(combined.median[:, None] + scale[:, None] * (network_lives - forecasts.median[:, None]))
    stretches = np.clip((lives - ages[:, None]) / cycles_left, 1 / MAX_STRETCH, MAX_STRETCH)

    # The signals' effects are scaled to add up to the move that is really made.
    moves = np.log(ages + stretches[:, P50] * cycles_left[:, P50]) - forecasts.median
    wanted_moves = estimate.log_lives.median - forecasts.median
    share_made = np.divide(moves, wanted_moves, np.zeros_like(moves), where=wanted_moves != 0)
    effects = estimate.effects * share_made[:, None]  # [cells, signals]

    names = [name for name, _ in fitted.signals]
    for index, origin in enumerate(origins):
        if curves.soh[origin, P50, 0] > compared_soh[index]:
            _stretch(curves.ahead[origin], curves.soh[origin], cycles_left[index], stretches[index])
            yield origin, SignalEffects(dict(zip(names, effects[index].tolist(), strict=True)), fitted.cell_count)


def _combine_with_network(
    estimate: SignalEstimate, forecasts: LogLives, reference_forecasts: LogLives, is_new_lot: Booleans
) -> LogLives:
    """Return each cell's log life: the regression's estimate, blended with the network's forecast.

    The network's median gets weight only where its forecast is far narrower than those of the reference cells, as it
    is shortly before end of life.

    Args:
        estimate: The regression's estimate for these cells.
        forecasts: The network's forecasts for these cells.
        reference_forecasts: The network's forecasts for the reference cells, from the same age.
        is_new_lot: Whether each cell's lot is absent from the reference cells. Its variance then stays nearer the
            network's.
    """
    median, variance = estimate.log_lives
    network_share = np.where(is_new_lot, VARIANCE_KEPT_IN_NEW_LOT, VARIANCE_KEPT)
    variance = (1 - network_share) * variance + network_share * forecasts.variance
    extra_precision = np.maximum(1 / forecasts.variance - OVERRULING_PRECISION / reference_forecasts.variance.mean(), 0)
    weight = 1 / (1 + extra_precision * variance)
    return LogLives(
        median=weight * median + (1 - weight) * forecasts.median,
        variance=weight * variance + (1 - weight) * np.minimum(forecasts.variance, variance),
    )


def _stretch(ahead: Reals, soh: Reals, cycles_left: Reals, stretches: Reals) -> None:
    """Stretch one origin's curves in time, so that each quantile's remaining life is multiplied by its own factor.

    `cycles_left` has the remaining lives and `stretches` the factors, both [quantiles]. The curves are `soh`
    [quantiles, points] against the cycles `ahead` [points], and both are changed in place.
    The stretch sets in gradually, since the next few cycles follow the present trend whatever the cell's fate.
    """
    progress = np.sqrt(np.minimum(ahead / cycles_left[:, None], 1))  # [quantiles, points]
    stretched = np.maximum.accumulate(ahead * stretches[:, None] ** progress, axis=1)
    ahead[:] = np.ceil(stretched[P50])
    soh[:] = np.sort([np.interp(ahead, cycles, curve) for cycles, curve in zip(stretched, soh, strict=True)], axis=0)
