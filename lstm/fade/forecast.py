"""Cells' published forecasts: their curves, their remaining lives, and their statuses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.correction import SignalCorrection
from fadecast.lstm.fade.evidence import describe_evidence, life_change
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.life import end_of_life_cycle, has_been_above_threshold, why_implausible
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.summary import CellSummary
from fadecast.lstm.fade.targets import P50, QUANTILES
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
# Up to this many siblings are named to users, if each has this share of the attention.
MAX_NAMED_SIBLINGS, MIN_NAMED_ATTENTION = 5, 0.02
# The P90 of the standard logistic distribution.
LOGISTIC_P90 = float(np.log(9))
# Where P10, P50 or P90 of the remaining life lies beyond the curve, it is taken as this multiple of the curve's length.
BEYOND_CURVE_FACTORS = np.array([1, 2, 4])


@dataclass(frozen=True)
class CellForecast:
    """The model's forecast for one cell.

    Quantile axes run P10, P50, P90. For a cell that is counted in days, every cycle is a day.
    """

    cell_id: str
    status: Status
    reason: str | None
    """Why the status is not "ok"."""
    origin_cycle: int | None = None
    """The cycle of the last reading."""
    present_soh: float | None = None
    end_of_life_cycle: int | None = None
    """Set only where the cell's readings show that its life has ended."""
    cycles: Integers = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    """The points of the forecast curves, from the origin on."""
    soh: Reals = field(default_factory=lambda: np.empty((len(QUANTILES), 0)))
    """[quantiles, cycles]"""
    rul_cycles: tuple[int | None, ...] = (None, None, None)
    """The quantiles of the remaining useful life. None where one lies beyond the curve."""
    leaned_on: tuple[str, ...] = ()
    """The siblings that had most of the attention, the greatest first."""
    signals_change: float | None = None
    """The share by which signals changed the median life. None if no regression on signals applies to this cell."""
    rests_on: str | None = None
    """Sentences for users on the siblings and signals behind the forecast."""
    ends_by: str = "capacity"
    """The limit that ended its life, or is expected to."""
    bands: Mapping[str, Reals] = field(default_factory=dict)
    """The forecast of each other measure that has a limit, as [quantiles, cycles], by the name of its column."""

    @property
    def has_ended(self) -> bool:
        """Whether the cell has reached end of life."""
        return self.status == "past_end_of_life"

    @property
    def has_life_ahead(self) -> bool:
        """Whether the cell has a forecast of life still to come."""
        return self.status in ("ok", "wide_bands", "unlike_training", "no_crossing")

    def probability_ended_by(self, cycles: Reals) -> Reals:
        """Return the probability that life has ended by each cycle, or NaN if the cell has no life ahead.

        The log of the remaining life is taken to be logistic, with a scale on each side of the median such that the
        distribution passes through the three quantiles.
        """
        cycles = np.asarray(cycles, dtype=np.float64)
        if not self.has_life_ahead or self.origin_cycle is None:
            return np.full(cycles.shape, np.nan)
        fallbacks = (self.cycles[-1] - self.origin_cycle) * BEYOND_CURVE_FACTORS
        rul_cycles = [rul or fallback for rul, fallback in zip(self.rul_cycles, fallbacks, strict=True)]
        low, median, high = np.log(rul_cycles)
        from_median = np.log(np.maximum(cycles - self.origin_cycle, 1e-9)) - median
        half_width = np.maximum(np.where(from_median < 0, median - low, high - median), 1e-3)
        # This form of the logistic function cannot overflow.
        probability = (1 + np.tanh(LOGISTIC_P90 * from_median / half_width / 2)) / 2
        return np.where(cycles > self.origin_cycle, probability, 0)


def forecast(model: FadeModel, histories: Sequence[CellHistory], pool: SiblingPool) -> list[CellForecast]:
    """Return a forecast for each cell from its last reading, with siblings from `pool`.

    A cell that is unlike all those which the model was tuned on is forecast by the prior instead.
    """
    forecasts: dict[str, CellForecast] = {}
    why_unlike: dict[str, str] = {}
    for_model: list[CellHistory] = []
    for_prior: list[CellHistory] = []
    for history in histories:
        if cell_forecast := _forecast_without_network(history):
            forecasts[history.cell_id] = cell_forecast
        elif model.is_tuned and (reason := model.spec.why_out_of_distribution(history)):
            why_unlike[history.cell_id] = reason
            for_prior.append(history)
        else:
            for_model.append(history)

    for chosen_model, cells in ((model, for_model), (FadeModel(), for_prior)):
        # Cells of one age share a regression on their signals, so they share a batch too.
        cells.sort(key=lambda history: history.cycle[-1] - history.cycle[0])
        correction = SignalCorrection(chosen_model, pool)
        for first in range(0, len(cells), BATCH_CELLS):
            batch = OriginBatch.latest(cells[first : first + BATCH_CELLS], pool)
            for cell_forecast in _forecast_batch(chosen_model, correction, batch, why_unlike):
                forecasts[cell_forecast.cell_id] = cell_forecast
    return [forecasts[history.cell_id] for history in histories]


def _forecast_without_network(history: CellHistory) -> CellForecast | None:
    """Return the forecast of a cell that has too few readings or is not above its threshold, and None for any other."""
    cell_id = history.cell_id
    count = len(history.cycle)
    if count < MIN_READINGS:
        reason = f"A forecast needs {MIN_READINGS} capacity readings, and this cell has {count}."
        if not count:
            return CellForecast(cell_id, "too_little_history", reason)
        return CellForecast(cell_id, "too_little_history", reason, int(history.cycle[-1]), float(history.soh[-1]))

    origin = int(history.cycle[-1])
    soh = float(history.clean_soh[-1])
    threshold = f"{history.threshold:.3g}"
    if not has_been_above_threshold(history):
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
    return CellForecast(
        cell_id,
        "past_end_of_life",
        f"SOH has just reached the threshold of {threshold}; the next readings will confirm it.",
        origin_cycle=origin,
        present_soh=soh,
        cycles=np.array([origin, origin + 1]),
        soh=np.full((len(QUANTILES), 2), soh),
        rul_cycles=(0, 0, 0),
    )


def _forecast_batch(
    model: FadeModel, correction: SignalCorrection, batch: OriginBatch, why_unlike: Mapping[str, str]
) -> Iterator[CellForecast]:
    """Yield the network's forecast, corrected by the signals, for each cell of a batch with one origin to a cell.

    `why_unlike` says, by cell id, how a cell differs from the training cells.
    """
    prediction = model.predict(batch)
    curves, effects = correction.apply(model.curves(batch, prediction), batch)
    rul_cycles = curves.cycles_until(np.array([history.threshold for history in batch.histories]))
    main_siblings = _most_attended_siblings(batch, prediction.attention)
    for index, history in enumerate(batch.histories):
        origin = int(history.cycle[-1])
        ahead, distinct_points = np.unique(curves.ahead[index], return_index=True)
        caveats = _caveats(history, rul_cycles[index], ahead[-1], why_unlike.get(history.cell_id))
        yield CellForecast(
            history.cell_id,
            status=next(iter(caveats), "ok"),
            reason=" ".join(caveats.values()) or None,
            origin_cycle=origin,
            present_soh=float(history.clean_soh[-1]),
            cycles=origin + ahead.astype(np.int64),
            soh=curves.soh[index][:, distinct_points],
            rul_cycles=tuple(int(cycles) if np.isfinite(cycles) else None for cycles in rul_cycles[index]),
            leaned_on=tuple(sibling.cell_id for sibling in main_siblings[index]),
            signals_change=life_change(effects[index]) if index in effects else None,
            rests_on=describe_evidence(main_siblings[index], effects.get(index), model.is_tuned),
        )


def _most_attended_siblings(batch: OriginBatch, attention: Reals) -> list[list[CellSummary]]:
    """Return, for each origin, the few siblings that got most of the attention [origins, slots], the greatest first."""
    cell_in_slot = np.zeros(attention.shape, np.int64)
    cell_in_slot[batch.siblings.origin, batch.siblings.slot] = batch.siblings.cell
    by_origin = []
    for shares, cells in zip(attention, cell_in_slot, strict=True):
        slots = np.argsort(-shares)[:MAX_NAMED_SIBLINGS]
        by_origin.append([batch.pool.cells[cells[slot]] for slot in slots if shares[slot] >= MIN_NAMED_ATTENTION])
    return by_origin


def _caveats(history: CellHistory, rul_cycles: Reals, curve_cycles: float, why_unlike: str | None) -> dict[Status, str]:
    """Return each status other than "ok" that applies to a forecast, with its reason, the most serious first."""
    caveats: dict[Status, str] = {}
    if np.isinf(rul_cycles[P50]):
        length = f"{curve_cycles:,.0f} {history.unit}s"
        caveats["no_crossing"] = f"The median curve stays above the threshold for {length} more."
    if fault := why_implausible(history):
        caveats["unlike_training"] = f"{fault}. Until then its forecast means little, and no other cell learns from it."
    elif why_unlike:
        caveats["unlike_training"] = f"{why_unlike}, so it is forecast by the prior alone."
    age = history.cycle[-1] - history.cycle[0] + 1
    life_p10, _, life_p90 = age + rul_cycles
    if life_p90 > WIDE_RATIO * life_p10:
        caveats["wide_bands"] = (
            "Its life is still very uncertain. The band narrows as it ages, or as similar cells end."
        )
    return caveats
