"""One cell's published forecast, from its own history and the model alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from lstm.fade.calibration import Bands, apply_calibration
from lstm.fade.curves import along, remaining_cycles, soh_ahead
from lstm.fade.design import Design
from lstm.fade.features import Features, features_at, unsquash
from lstm.fade.history import MIN_READINGS, CellHistory, Integers, Reals
from lstm.fade.level import end_of_life_cycle, starts_healthy, trailing_level
from lstm.fade.model import Model
from lstm.fade.outlook import LOGISTIC_P90
from lstm.fade.targets import HORIZONS, positive_level

Status = Literal[
    "ok",
    "wide_bands",
    "unlike_training",
    "no_crossing",
    "past_end_of_life",
    "below_threshold_from_start",
    "too_little_history",
]

MOST_POINTS = 100
# A curve reaches this many times as far as the longest record, the cell's own included.
REACH = 3.0
# With fewer finished cells, bands are set more by caution than by measured errors.
ENOUGH_FINISHED = 8
UNLIKE_DOUBT = 0.3
# However wide the band, its top stays within this much SOH of the cell's best level or of the median.
MOST_GAIN = 0.03
# The facts by which a cell is judged unlike the training cells, with the least excess that counts.
FAMILIAR_FACTS = {
    "start_soh": ("starting SOH", 0.05),
    "log_age": ("age", 0.7),
    "log_headroom": ("distance to its threshold", 0.25),
    "fade_whole": ("rate of fade", 1.5),
    "condition:temperature_c": ("temperature", 8.0),
}


@dataclass(frozen=True)
class CellForecast:
    """Quantile axes run P10, P50, P90."""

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
    further: Mapping[str, Reals] = field(default_factory=dict)
    """[quantiles, cycles] in the channel's own unit, NaN beyond four times the cell's age."""
    unbounded_rul_cycles: Reals | None = None

    def ended_by(self, cycles: Reals) -> Reals:
        """The probability that life has ended by each cycle. It passes through the three RUL quantiles."""
        cycles = np.asarray(cycles, dtype=np.float64)
        if self.status == "past_end_of_life":
            return (cycles >= (self.end_of_life_cycle or self.origin_cycle or 0)).astype(np.float64)
        if self.unbounded_rul_cycles is None or self.origin_cycle is None:
            return np.full(cycles.shape, np.nan)
        early, middle, late = np.log(self.unbounded_rul_cycles)
        lateness = np.log(np.maximum(cycles - self.origin_cycle, 1e-9)) - middle
        side = np.maximum(np.where(lateness < 0, middle - early, late - middle), 1e-3)
        return np.where(cycles > self.origin_cycle, (1 + np.tanh(LOGISTIC_P90 * lateness / side / 2)) / 2, 0)


def forecast(model: Model, histories: Iterable[CellHistory]) -> list[CellForecast]:
    return [without_model(history) or with_model(model, history) for history in histories]


def without_model(history: CellHistory) -> CellForecast | None:
    """The answer for a cell that has no fade left to forecast, or too little to go on."""
    cell_id, count = history.cell_id, len(history.cycle)
    origin = int(history.cycle[-1]) if count else None
    if count < MIN_READINGS or origin is None:
        reason = f"A forecast needs {MIN_READINGS} capacity readings, and this cell has {count}."
        return CellForecast(cell_id, "too_little_history", reason, origin, float(history.soh[-1]) if count else None)
    level = trailing_level(history.cycle, history.soh)
    soh, threshold = float(level[-1]), f"{history.threshold:.3g}"
    if not starts_healthy(history):
        reason = (
            f"SOH has never been above the threshold of {threshold}, which says nothing of wear. "
            "Check the nominal capacity, or set end of life against initial capacity."
        )
        return CellForecast(cell_id, "below_threshold_from_start", reason, origin, soh)
    if (ended := end_of_life_cycle(history, level)) is not None:
        reason = f"SOH reached the threshold of {threshold} at cycle {ended}."
        return CellForecast(cell_id, "past_end_of_life", reason, origin, soh, ended, rul_cycles=(0, 0, 0))
    if soh <= history.threshold:
        reason = f"SOH has just reached the threshold of {threshold}; the next readings will confirm it."
        cycles, flat = np.array([origin, origin + 1]), np.full((3, 2), soh)
        return CellForecast(cell_id, "past_end_of_life", reason, origin, soh, None, cycles, flat, (0, 0, 0))
    return None


def with_model(model: Model, history: CellHistory) -> CellForecast:
    features = features_at(history, np.array([len(history.cycle) - 1]), model.reads_curves)
    present, origin = features.present, int(history.cycle[-1])
    unlike = how_unlike(model.design, history, features)
    bands = apply_calibration(model.calibration, model.outlook(history, features), UNLIKE_DOUBT if unlike else 0)
    remaining = remaining_cycles(bands, present)[0]
    reach = int(REACH * max(model.design.longest_cycles, present.age[0]))
    ahead = curve_points(remaining, reach)
    # The network is told of a little headroom even when there is less.
    used = (present.level[0] - soh_ahead(bands, present, ahead[None].astype(np.float64))[0]) / present.headroom[0]
    soh = np.where(used > 1 - 1e-9, history.threshold, present.level[0] - used * (present.level[0] - history.threshold))
    best = trailing_level(history.cycle, history.soh).max()
    soh[2] = np.minimum(soh[2], np.maximum(soh[1], best) + MOST_GAIN)
    status, reason = verdict(model.design, unlike, reach if remaining[1] > reach else None)
    return CellForecast(
        history.cell_id,
        status,
        reason,
        origin,
        float(present.level[0]),
        cycles=origin + ahead,
        soh=soh,
        rul_cycles=tuple(int(cycles) if cycles <= reach else None for cycles in remaining),
        further=further_curves(model, history, bands, ahead / present.age[0]),
        unbounded_rul_cycles=remaining,
    )


def curve_points(remaining: Reals, reach: int) -> Integers:
    """Cycles ahead: the origin, every crossing within reach, and the rest packed towards the present."""
    crossings = remaining[remaining <= reach]
    spread = min(remaining[-1], reach) * np.linspace(0, 1, MOST_POINTS - len(crossings)) ** 2
    return np.unique(np.round(np.concatenate([spread, crossings])).astype(np.int64))


def further_curves(model: Model, history: CellHistory, bands: Bands, ages: Reals) -> dict[str, Reals]:
    curves: dict[str, Reals] = {}
    for target, name in enumerate(model.design.settings.further_targets, start=1):
        if bands.drops is None or name not in history.channels or f"channel:{name}:now" not in model.design.ranges:
            continue
        now = positive_level(history.channels[name])[-1]
        losses = along(HORIZONS, unsquash(bands.drops[0, target]), ages[None])
        if np.isfinite(now):
            curves[name] = np.where(ages <= HORIZONS[-1], np.sort(now * np.exp(-losses), axis=0), np.nan)
    return curves


def how_unlike(design: Design, history: CellHistory, features: Features) -> str | None:
    chemistry = history.labels.get("chemistry")
    if chemistry and design.chemistries and chemistry not in design.chemistries:
        return f"No training cell has the chemistry {chemistry}"
    first, last = design.settings.origin_cycles
    if not first <= history.cycle[-1] <= last:
        return f"The model judges cells at cycles {first:.0f} to {last:.0f} (model.screening_cycle), unlike this one"
    for fact, (words, allowance) in FAMILIAR_FACTS.items():
        if fact in design.ranges and fact in features.facts:
            (low, high), value = design.ranges[fact], features.facts[fact][0]
            # Every cell is once young, and once close to its threshold.
            too_low = value < low - allowance and fact not in ("log_age", "log_headroom")
            if too_low or value > high + allowance:
                return f"This cell's {words} lies well outside that of every training cell"
    return None


def verdict(design: Design, unlike: str | None, beyond_cycles: int | None) -> tuple[Status, str | None]:
    """The gravest status that applies, with the reasons of all that do."""
    reasons: dict[Status, str] = {}
    if beyond_cycles is not None:
        reasons["no_crossing"] = f"The median curve does not reach the threshold within {beyond_cycles} cycles."
    if unlike:
        reasons["unlike_training"] = f"{unlike}, so its bands are widened."
    if design.finished_cells < ENOUGH_FINISHED:
        finished = f"Only {design.finished_cells}" if design.finished_cells else "None"
        reasons["wide_bands"] = (
            f"{finished} of the {len(design.folds)} training cells reached end of life, so the bands are wide."
        )
    return next(iter(reasons), "ok"), " ".join(reasons.values()) or None
