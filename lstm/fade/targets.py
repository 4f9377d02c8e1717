"""What the network learns to say, and what each cell's later readings show of it.

Tests stop at end of life, so only survivors have far-future readings. Two kinds of target avoid that trap:
the ladder is the time until a cell has used each share of its headroom, known at least as a lower bound;
the drops are the SOH lost at set horizons, with a dead cell held at its threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lstm.fade.features import Present, channel_level, features_at, squash
from lstm.fade.history import MIN_READINGS, CellHistory, Integers, Reals
from lstm.fade.level import end_of_life_cycle, settled, smoothed, trailing_level
from lstm.fade.trend import Trend

QUANTILES = np.array([0.1, 0.5, 0.9])
# Shares of the headroom. The last rung is end of life.
RUNGS = np.array([0.02, 0.05, 0.1, 0.17, 0.26, 0.37, 0.5, 0.65, 0.82, 1.0])
# In ages.
HORIZONS = 2.0 ** np.arange(-6, 2.1, 2 / 3)
# Many labs stop a test just short of the threshold. Its trend is trusted for this share of its age more.
RUN_OUT = 0.02


@dataclass(frozen=True)
class Future:
    """What followed each of some origins."""

    log_ages: Reals
    """[origins, rungs]: log of the ages until each rung, or until the record ends if it was not reached."""
    reached: Reals
    guessed_log_ages: Reals
    """The same, with the cell's last trend carried on to the rungs that it has not reached."""
    drops: Reals
    """[origins, 1 + further targets, horizons], squashed. NaN beyond the record."""
    guessed_drops: Reals
    """[origins, horizons]: those of SOH, had the last trend gone on."""


class Record:
    """A cell's whole history, read with hindsight."""

    def __init__(self, history: CellHistory) -> None:
        self.history = history
        level = trailing_level(history.cycle, history.soh)
        self.present_soh = float(level[-1])
        self.end_of_life_cycle = end_of_life_cycle(history, level)
        self.cycle = history.cycle.astype(np.float64)
        self.soh, self.floor = smoothed(history.soh), settled(history.soh)
        last = features_at(CellHistory("", history.cycle, history.soh), np.array([len(level) - 1])).present
        self.age, self.trend = float(last.age[0]), Trend.of(last)
        self.life = float(self.end_of_life_cycle) if self.end_of_life_cycle is not None else self.run_out(last)

    def run_out(self, last: Present) -> float | None:
        """End of life for a cell whose record stops just before it, which then joins the record."""
        threshold = self.history.threshold
        headroom = self.present_soh - threshold
        if headroom > RUN_OUT * last.recent_fade[0]:
            # A fall in the last few readings that the level has not followed may be a dip.
            self.floor = np.maximum(self.floor, min(self.present_soh, threshold + 1e-6))
            return None
        life = self.cycle[-1] + max(1.0, self.age * max(headroom, 0) / max(last.recent_fade[0], 1e-9))
        self.cycle = np.append(self.cycle, life)
        self.soh, self.floor = np.append(self.soh, threshold), np.append(self.floor, threshold)
        return float(life)

    def origins(self, most: int, between: tuple[float, float]) -> Integers:
        """Up to `most` readings `between` two cycles, evenly spread over those with a living future on record."""
        history = self.history
        alive = (self.floor[: len(history.cycle)] > history.threshold) & (history.cycle < (self.life or self.cycle[-1]))
        alive &= (between[0] <= history.cycle) & (history.cycle <= between[1])
        places = np.flatnonzero(alive[MIN_READINGS - 1 :]) + MIN_READINGS - 1
        if len(places) <= most:
            return places
        return places.take(((np.arange(most) + 0.5) * len(places) / most).astype(np.int64))

    def true_soh(self, cycles: Reals) -> Reals:
        """SOH held at the threshold after end of life. NaN beyond the record of a cell that still runs."""
        threshold = self.history.threshold
        soh = np.maximum(np.interp(cycles, self.cycle, self.soh, right=np.nan), threshold)
        return soh if self.life is None else np.where(cycles >= self.life, threshold, soh)

    def future(self, origins: Integers, present: Present, further: Sequence[str] = ()) -> Future:
        start, age = self.cycle[origins, None], present.age[:, None]
        marks = present.level[:, None] - RUNGS * present.headroom[:, None]
        ends = np.array([self.first_passage(origin, row) for origin, row in zip(origins, marks, strict=True)])
        if self.life is not None:
            ends = np.fmin(ends, self.life)
            ends[:, -1] = self.life
        reached = np.isfinite(ends)
        guessed = self.cycle[-1] + self.trend.cycles_to_lose(np.maximum(self.present_soh - marks, 0))
        log_ages, guessed_log_ages = (
            np.log(np.maximum(np.where(reached, ends, otherwise) - start, 0.5) / age)
            for otherwise in (self.cycle[-1], guessed)
        )
        ahead = start + HORIZONS * age
        drops = [
            present.level[:, None] - self.true_soh(ahead),
            *(self.loss_of(name, origins, ahead) for name in further),
        ]
        carried_on = self.present_soh - self.trend.loss_after(ahead - self.cycle[-1])
        guessed_drops = present.level[:, None] - np.maximum(carried_on, self.history.threshold)
        return Future(
            log_ages, reached.astype(np.float64), guessed_log_ages, squash(np.stack(drops, 1)), squash(guessed_drops)
        )

    def first_passage(self, origin: int, marks: Reals) -> Reals:
        """The cycle at which the cell first fell to each mark after the origin, or NaN."""
        lowest = np.minimum.accumulate(self.floor[origin:])
        after = np.searchsorted(-lowest, -marks)
        late = np.clip(after, 1, len(lowest) - 1)
        share = np.clip((lowest[late - 1] - marks) / np.maximum(lowest[late - 1] - lowest[late], 1e-12), 0.25, 1)
        cycle = self.cycle[origin:]
        return np.where(after < len(lowest), cycle[late - 1] + share * (cycle[late] - cycle[late - 1]), np.nan)

    def loss_of(self, channel: str, origins: Integers, ahead: Reals) -> Reals:
        """The log of a channel's value at each origin over its value on the cycles `ahead`."""
        values = self.history.channels.get(channel, np.full(len(self.history.cycle), np.nan))
        known = values > 0
        if not known.any():
            return np.full(ahead.shape, np.nan)
        later = np.interp(ahead, self.history.cycle[known], smoothed(values[known]), left=np.nan, right=np.nan)
        return np.log(positive_level(values)[origins, None] / later)


def positive_level(values: Reals) -> Reals:
    """The level of a further target. Cyclers write zero where they did not measure."""
    return channel_level(np.where(values > 0, values, np.nan))
