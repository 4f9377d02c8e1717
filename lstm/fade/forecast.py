"""Cells' published forecasts: their curves, their remaining lives, and their statuses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fadecast.lstm.fade.correction import SignalCorrection
from fadecast.lstm.fade.evidence import life_change, rests_on
from fadecast.lstm.fade.history import MIN_READINGS, CellHistory
from fadecast.lstm.fade.life import end_of_life_cycle, oddity, starts_healthy
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.pool import Observation, SiblingPool
from fadecast.schemas.arrays import Integers, Reals

Status = Literal[
    "ok",
    "wide_bands",
    "unlike_training",
    "no_crossing",
    "past_end_of_life",
    "below_threshold_from_start",
    "too_little_history",
]

# A forecast whose P90 of life is over this many times its P10 is called wide.
WIDE_RATIO = 2.5
# The network reads this many cells in one call.
BATCH_CELLS = 128
# Up to this many siblings are named, if each has this share of the attention.
MOST_LEANED_ON, LEAST_ATTENTION = 5, 0.02
# The P90 of a logistic distribution, in scales.
LOGISTIC_P90 = float(np.log(9))


@dataclass(frozen=True)
class CellForecast:
    """Quantile axes run P10, P50, P90. For a cell in storage, every cycle is a day."""

    cell_id: str
    status: Status
    reason: str | None
    origin_cycle: int | None = None
    present_soh: float | None = None
    end_of_life_cycle: int | None = None
    """Where the cell's own readings show that its life has ended."""
    cycles: Integers = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    soh: Reals = field(default_factory=lambda: np.empty((3, 0)))
    rul_cycles: tuple[int | None, ...] = (None, None, None)
    """None lies beyond the curve."""
    leaned_on: tuple[str, ...] = ()
    """The siblings that had most of the attention, the greatest first."""
    signals_change: float | None = None
    """The share by which signals changed the median life. None if the lab has taught none for this cell."""
    rests_on: str | None = None
    ends_by: str = "capacity"
    """The limit that ended its life, or is expected to."""
    bands: Mapping[str, Reals] = field(default_factory=dict)
    """The forecast of each other measure that has a limit, as [quantiles, cycles], by its column of `cycles`."""

    @property
    def has_ended(self) -> bool:
        return self.status == "past_end_of_life"

    @property
    def has_life_ahead(self) -> bool:
        return self.status in ("ok", "wide_bands", "unlike_training", "no_crossing")

    def ended_by(self, cycles: Reals) -> Reals:
        """The probability that life has ended by each cycle. It passes through the three RUL quantiles."""
        cycles = np.asarray(cycles, dtype=np.float64)
        if not self.has_life_ahead or self.origin_cycle is None:
            return np.full(cycles.shape, np.nan)
        beyond = (self.cycles[-1] - self.origin_cycle) * np.array([1, 2, 4])
        early, middle, late = np.log([rul or far for rul, far in zip(self.rul_cycles, beyond, strict=True)])
        lateness = np.log(np.maximum(cycles - self.origin_cycle, 1e-9)) - middle
        side = np.maximum(np.where(lateness < 0, middle - early, late - middle), 1e-3)
        return np.where(cycles > self.origin_cycle, (1 + np.tanh(LOGISTIC_P90 * lateness / side / 2)) / 2, 0)


def forecast(model: Model, histories: Sequence[CellHistory], pool: SiblingPool) -> list[CellForecast]:
    """One for each history. A cell that is unlike those which the model was tuned on is forecast by the prior."""
    answers = {h.cell_id: answer for h in histories if (answer := without_model(h))}
    living = [history for history in histories if history.cell_id not in answers]
    unlike = {h.cell_id: why for h in living if model.is_tuned and (why := model.design.how_unlike(h))}
    for own_model, is_unlike in ((model, False), (Model(), True)):
        cells = [history for history in living if (history.cell_id in unlike) == is_unlike]
        # Cells of one age share a regression on their signals, so they share a batch too.
        cells.sort(key=lambda history: history.cycle[-1] - history.cycle[0])
        correction = SignalCorrection(own_model, pool)
        for first in range(0, len(cells), BATCH_CELLS):
            seen = Observation.latest(cells[first : first + BATCH_CELLS], pool)
            answers |= {answer.cell_id: answer for answer in _with_model(own_model, correction, seen, unlike)}
    return [answers[history.cell_id] for history in histories]


def without_model(history: CellHistory) -> CellForecast | None:
    """The answer for a cell that has no fade left to forecast, or too little to go on."""
    cell_id, count = history.cell_id, len(history.cycle)
    origin = int(history.cycle[-1]) if count else None
    if count < MIN_READINGS or origin is None:
        reason = f"A forecast needs {MIN_READINGS} capacity readings, and this cell has {count}."
        return CellForecast(cell_id, "too_little_history", reason, origin, float(history.soh[-1]) if count else None)
    soh, threshold = float(history.clean_soh[-1]), f"{history.threshold:.3g}"
    if not starts_healthy(history):
        reason = (
            f"SOH has never been above the threshold of {threshold}, which says nothing of wear. "
            "Check the nominal capacity, or set end of life against initial capacity."
        )
        return CellForecast(cell_id, "below_threshold_from_start", reason, origin, soh)
    if soh > history.threshold:
        return None
    if (ended := end_of_life_cycle(history)) is not None:
        reason = f"SOH reached the threshold of {threshold} at {history.unit} {ended}."
        return CellForecast(cell_id, "past_end_of_life", reason, origin, soh, ended, rul_cycles=(0, 0, 0))
    reason = f"SOH has just reached the threshold of {threshold}; the next readings will confirm it."
    cycles, flat = np.array([origin, origin + 1]), np.full((3, 2), soh)
    return CellForecast(cell_id, "past_end_of_life", reason, origin, soh, None, cycles, flat, (0, 0, 0))


def _with_model(
    model: Model, correction: SignalCorrection, seen: Observation, unlike: Mapping[str, str]
) -> Iterator[CellForecast]:
    prediction, siblings = model.predict(seen), seen.siblings
    curves, effects = correction.apply(model.curves(seen, prediction), seen)
    lives_left = curves.cycles_until(np.array([history.threshold for history in seen.histories]))
    in_place = np.zeros(prediction.attention.shape, np.int64)
    in_place[siblings.origin, siblings.place] = siblings.cell
    for cell, (history, remaining) in enumerate(zip(seen.histories, lives_left, strict=True)):
        ahead, first = np.unique(curves.ahead[cell], return_index=True)
        origin, attention = int(history.cycle[-1]), prediction.attention[cell]
        places = [place for place in np.argsort(-attention)[:MOST_LEANED_ON] if attention[place] >= LEAST_ATTENTION]
        leaned_on = [seen.pool.cells[in_place[cell, place]] for place in places]
        reasons = _reasons(history, remaining, ahead[-1], unlike.get(history.cell_id))
        yield CellForecast(
            history.cell_id,
            next(iter(reasons), "ok"),
            " ".join(reasons.values()) or None,
            origin,
            float(history.clean_soh[-1]),
            cycles=origin + ahead.astype(np.int64),
            soh=curves.soh[cell][:, first],
            rul_cycles=tuple(int(cycles) if np.isfinite(cycles) else None for cycles in remaining),
            leaned_on=tuple(sibling.cell_id for sibling in leaned_on),
            signals_change=life_change(effects[cell]) if cell in effects else None,
            rests_on=rests_on(leaned_on, effects.get(cell), model.is_tuned),
        )


def _reasons(history: CellHistory, remaining: Reals, reach: float, unlike: str | None) -> dict[Status, str]:
    """Why a forecast is qualified, the gravest first."""
    reasons: dict[Status, str] = {}
    if np.isinf(remaining[1]):
        reasons["no_crossing"] = f"The median curve stays above the threshold for {reach:,.0f} {history.unit}s more."
    if odd := oddity(history):
        reasons["unlike_training"] = f"{odd}. Until then its forecast means little, and no other cell learns from it."
    elif unlike:
        reasons["unlike_training"] = f"{unlike}, so it is forecast by the prior alone."
    early, _, late = history.cycle[-1] - history.cycle[0] + 1 + remaining
    if late > WIDE_RATIO * early:
        reasons["wide_bands"] = (
            "Its life is still very uncertain. The band narrows as it ages, or as similar cells end."
        )
    return reasons
