"""What the network reads. Time is counted in ages, the cycles that the cell has been watched for.

So no input depends on the fleet, and a life of 50 cycles looks like one of 5,000 but for one number.
"""

from dataclasses import dataclass

import numpy as np

from lstm.fade.history import CellHistory, Integers, Reals
from lstm.fade.level import row_medians, trailing_level, windows
from lstm.fade.voltage import voltage_features

STEPS = 12
# Edges of the steps, in ages before the origin: short near the present.
STEP_EDGES = np.linspace(1, 0, STEPS + 1) ** 1.5
STEP_MIDDLES = (STEP_EDGES[:-1] + STEP_EDGES[1:]) / 2
TREND_SPANS = {"sixteenth": 1 / 16, "eighth": 1 / 8, "quarter": 1 / 4, "half": 1 / 2, "whole": 1.0}
# Changes of SOH are read linearly below this size and logarithmically above it.
SMALL_CHANGE = 0.002
# A reading counts as it is up to this far from the level, which lags behind a sudden turn.
BELIEVED_DEVIATION = 0.002
LEAST_HEADROOM = 0.0005


@dataclass(frozen=True)
class Present:
    """Where a cell stands at each of some origins."""

    age: Reals
    """Cycles from the first reading to the origin, both included."""
    level: Reals
    headroom: Reals
    """SOH left above the threshold."""
    recent_fade: Reals
    """SOH lost per age, over the last quarter of the history."""
    earlier_fade: Reals
    """The same over the last three quarters, whose middle lies a quarter of an age further back."""
    average_fade: Reals


@dataclass(frozen=True)
class Features:
    """Named and unscaled, with one row for each origin. NaN marks what is unknown."""

    present: Present
    steps: dict[str, Reals]
    facts: dict[str, Reals]
    curves: Reals | None


def squash(change: Reals) -> Reals:
    return np.arcsinh(change / SMALL_CHANGE)


def unsquash(squashed: Reals) -> Reals:
    return np.sinh(np.clip(squashed, -9, 9)) * SMALL_CHANGE


class Track:
    """A level against cycle number, whose mean over any stretch is cheap to take."""

    def __init__(self, cycle: Integers, level: Reals) -> None:
        self.cycle, self.level = cycle, level
        self.area = np.concatenate([[0], np.cumsum(np.diff(cycle) * (level[1:] + level[:-1]) / 2)])

    def means(self, origins: Integers, edges: Reals) -> Reals:
        """[origins, stretches]: the mean between each two `edges`, given as shares of the history before the origin."""
        last = self.cycle[origins, None]
        at = last - edges * (last - self.cycle[0])
        left = np.clip(np.searchsorted(self.cycle, at) - 1, 0, None)
        area = (
            self.area[left] + (at - self.cycle[left]) * (self.level[left] + np.interp(at, self.cycle, self.level)) / 2
        )
        means: Reals = np.diff(area) / np.diff(at)
        return means

    def fade(self, origins: Integers, span: float) -> Reals:
        """Loss per age over the last `span` ages."""
        older, newer = self.means(origins, np.array([span, span / 2, 0])).T
        fade: Reals = (older - newer) / (span / 2)
        return fade


def features_at(history: CellHistory, origins: Integers, with_curves: bool = False) -> Features:
    """The features at the readings numbered `origins`, each from that reading and earlier ones alone."""
    levels = trailing_level(history.cycle, history.soh)
    track = Track(history.cycle, levels + np.clip(history.soh - levels, -BELIEVED_DEVIATION, BELIEVED_DEVIATION))
    level = levels[origins]
    fades = {name: track.fade(origins, span) for name, span in TREND_SPANS.items()}
    age = (history.cycle[origins] - history.cycle[0] + 1).astype(np.float64)
    headroom = np.maximum(level - history.threshold, LEAST_HEADROOM)
    present = Present(age, level, headroom, fades["quarter"], track.fade(origins, 0.75), fades["whole"])

    means = track.means(origins, STEP_EDGES)
    slopes = np.gradient(means, STEP_MIDDLES, axis=1)
    steps = {
        "above_present": squash(means - level[:, None]),
        "below_start": squash(means[:, :1] - means),
        "fade": squash(slopes),
        "bend": squash(slopes - slopes.mean(axis=1, keepdims=True)),
        "ages_ago": np.broadcast_to(STEP_MIDDLES, means.shape),
    }
    facts = {
        "log_age": np.log(age),
        "start_soh": means[:, 0],
        "log_headroom": np.log(headroom),
        **{f"fade_{name}": squash(fade) for name, fade in fades.items()},
        "rise": squash(np.maximum.accumulate(track.level)[origins] - track.level[0]),
        "speeding_up": squash(present.recent_fade - present.earlier_fade),
        **{f"condition:{name}": np.full(len(origins), value) for name, value in history.conditions.items()},
    }
    for name, values in history.channels.items():
        facts |= channel_facts(name, history.cycle, values, origins)
    curves = None
    if with_curves and history.curves is not None:
        curves, curve_facts = voltage_features(history.curves, history.cycle[origins])
        facts |= curve_facts
    return Features(present, steps, facts, curves)


def channel_level(values: Reals) -> Reals:
    """A trailing median of the last five values that were measured, held through gaps. NaN before the first."""
    known = np.isfinite(values)
    if not known.any():
        return np.full(len(values), np.nan)
    medians = row_medians(windows(values[known].astype(np.float64), 4, 0))
    return np.append(np.nan, medians).take(np.cumsum(known))


def channel_facts(name: str, cycle: Integers, values: Reals, origins: Integers) -> dict[str, Reals]:
    """A channel's recent value, and how far it has moved since the start and of late."""
    level = channel_level(values)
    known = np.isfinite(level)
    filled = np.where(known, level, level[known.argmax()])
    start, _, earlier, recent = Track(cycle, filled).means(origins, np.array([1, 0.85, 0.4, 0.15, 0])).T
    facts = {"now": recent, "since_start": recent - start, "of_late": recent - earlier}
    return {f"channel:{name}:{part}": np.where(known[origins], fact, np.nan) for part, fact in facts.items()}
