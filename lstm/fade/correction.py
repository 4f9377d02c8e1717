"""Corrects the network's SOH curves by what the signals say of each cell's life.

The reference cells are wound back to the asked cell's age. The network forecasts each of them from there, and a
regression learns what their signals add to those forecasts. The asked cell's curves are then stretched in time, so that
they reach the compared loss of SOH when the regression expects them to.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.curves import Curves
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.pool import Observation, SiblingPool
from fadecast.lstm.fade.signal_regression import LogLives, SignalEstimate
from fadecast.lstm.fade.signal_training import Lesson, SignalTrainer, cycles_to_soh, log_lives
from fadecast.lstm.fade.signals import Signal, signals_of
from fadecast.schemas.arrays import Reals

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
    references: int
    """The number of reference cells that the regression was fitted to."""


class AskedCell(NamedTuple):
    """A cell whose forecast is to be corrected, at one origin: the reading from which that forecast starts."""

    origin: int
    """The index of that origin in `Observation.origins`."""
    history: CellHistory
    signals: Mapping[str, Signal]


class SignalCorrection:
    """Corrects the curves of one model. It keeps what it learns, so use one for many observations."""

    def __init__(self, model: Model, pool: SiblingPool) -> None:
        self._pool = pool
        self._trainers = {family: SignalTrainer(model, pool, cells) for family, cells in pool.references.items()}

    def apply(
        self, curves: Curves, seen: Observation, left_out: Collection[str] = ()
    ) -> tuple[Curves, dict[int, SignalEffects]]:
        """Returns the curves as the signals move them, and the effects by the index of each origin that has any.

        Nothing is learnt from the reference cells whose ids are in `left_out`.
        """
        moved = Curves(curves.ahead.copy(), curves.soh.copy())
        effects: dict[int, SignalEffects] = {}
        for trainer, cells in self._by_family(seen).items():
            ages = seen.origins.elapsed[[cell.origin for cell in cells]]
            for lesson, indices in trainer.lessons([cell.signals for cell in cells], ages, left_out):
                effects.update(_apply_lesson(moved, lesson, [cells[index] for index in indices], ages[indices]))
        return moved, effects

    def _by_family(self, seen: Observation) -> dict[SignalTrainer, list[AskedCell]]:
        """Returns the cells that have signals, by the trainer of their family."""
        asked: dict[SignalTrainer, list[AskedCell]] = defaultdict(list)
        origins_by_cell = seen.by_cell(np.arange(len(seen.origins.cells))) if self._trainers else []
        for history, origins in zip(seen.histories, origins_by_cell, strict=False):
            trainer = self._trainers.get(self._pool.family_of(history))
            if trainer and (signals := signals_of(history)):
                asked[trainer] += [AskedCell(origin, history, signals) for origin in origins.tolist()]
        return asked


def _apply_lesson(
    curves: Curves, lesson: Lesson, cells: Sequence[AskedCell], ages: Reals
) -> Iterator[tuple[int, SignalEffects]]:
    """Stretches these cells' curves in place, and yields the effects of the signals at each origin."""
    origins = [cell.origin for cell in cells]
    compared_soh = np.array([lesson.references.compared_soh(cell.history) for cell in cells])
    cycles_left = cycles_to_soh(Curves(curves.ahead[origins], curves.soh[origins]), compared_soh)
    forecasts = log_lives(ages, cycles_left)
    signals = np.array([[cell.signals[name].values[index] for name, index in lesson.signals] for cell in cells])
    signals -= [lesson.offsets.get(cell.history.labels.get("lot"), np.zeros(len(lesson.signals))) for cell in cells]
    estimate = lesson.regression.estimate(signals, forecasts)
    is_new_lot = np.array([cell.history.labels.get("lot") not in lesson.lots for cell in cells])
    combined = _combined(estimate, forecasts, lesson.regression.forecasts, is_new_lot)

    # The band keeps the network's skew: each side is scaled alike.
    network_lives = np.log(ages[:, None] + cycles_left)
    scale = np.sqrt(combined.variance / forecasts.variance)
    lives = np.exp(combined.median[:, None] + scale[:, None] * (network_lives - forecasts.median[:, None]))
    stretches = np.clip((lives - ages[:, None]) / cycles_left, 1 / MAX_STRETCH, MAX_STRETCH)
    moves = np.log(ages + stretches[:, 1] * cycles_left[:, 1]) - forecasts.median
    wanted_moves = estimate.log_lives.median - forecasts.median
    effects = estimate.effects * np.divide(moves, wanted_moves, np.zeros_like(moves), where=wanted_moves != 0)[:, None]

    names = [name for name, _ in lesson.signals]
    for index, origin in enumerate(origins):
        if curves.soh[origin, 1, 0] > compared_soh[index]:
            _stretch(curves.ahead[origin], curves.soh[origin], cycles_left[index], stretches[index])
            yield origin, SignalEffects(dict(zip(names, effects[index].tolist(), strict=True)), lesson.cell_count)


def _combined(estimate: SignalEstimate, forecasts: LogLives, of_references: LogLives, is_new_lot: Reals) -> LogLives:
    """Returns the regression's estimate, weighed against whatever more the network knows of these cells."""
    median, variance = estimate.log_lives
    kept = np.where(is_new_lot, VARIANCE_KEPT_IN_NEW_LOT, VARIANCE_KEPT)
    variance = (1 - kept) * variance + kept * forecasts.variance
    extra_precision = np.maximum(1 / forecasts.variance - OVERRULING_PRECISION / of_references.variance.mean(), 0)
    weight = 1 / (1 + extra_precision * variance)
    return LogLives(
        median=weight * median + (1 - weight) * forecasts.median,
        variance=weight * variance + (1 - weight) * np.minimum(forecasts.variance, variance),
    )


def _stretch(ahead: Reals, soh: Reals, cycles_left: Reals, stretches: Reals) -> None:
    """Stretches one origin's curves in place, so that each quantile's `cycles_left` becomes `stretches` times as long.

    The stretch sets in gradually, since the next few cycles follow the present trend whatever the cell's fate.
    """
    progress = np.sqrt(np.minimum(ahead / cycles_left[:, None], 1))  # [quantiles, points]
    stretched = np.maximum.accumulate(ahead * stretches[:, None] ** progress, axis=1)
    ahead[:] = np.ceil(stretched[1])
    soh[:] = np.sort([np.interp(ahead, cycles, curve) for cycles, curve in zip(stretched, soh, strict=True)], axis=0)
