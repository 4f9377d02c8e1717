"""What a log's current says by itself: where its steps lie, the charge of each row, and what the rows leave untold."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.mending.direction import directions
from fadecast.jobs.ingest.mending.sampling import changes, gap_rows, marked, usual_interval
from fadecast.schemas.frames import Array, Frame, run_starts
from fadecast.schemas.logs import CURRENT, STEP, STEP_TIME, TIME

HOUR_S = 3600.0
# An interval is one of the ordinary ones if it is at most this many times as long as those beside it.
ORDINARY_INTERVAL = 1.5
# A change of current by this share, after which it holds still, is a new set point and no ramp.
JUMP, HOLDS_STILL = 0.05, 0.1
# A smaller change than this is noise.
STEADY = 0.002
# Rows this close are simply added up. Smoothing a drive profile's slow rises but not its sudden drops would lose 2 %.
DENSE_S = 5
# Step times are often rounded to the second.
STEP_TIME_SLACK_S = 1.0


class Ends(NamedTuple):
    """The rows that follow a charge or a discharge, and what may have flowed between the two."""

    rows: Array
    tail_ah: Array
    """What the step time shows to have flowed after the step's last row."""
    doubt_s: Array
    """How much longer still the step may have run."""


class Flow:
    """A log's steps: unbroken charges and discharges. Each owns the rest after it, in which a counter may catch up."""

    def __init__(self, samples: Frame) -> None:
        self.samples = samples
        self.direction, self.amps = directions(samples), np.abs(samples[CURRENT])
        self.intervals = changes(samples[TIME])
        edges = run_starts(self.direction)
        active = self.direction[edges] != 0
        self.starts, self.stops = edges[active], np.append(edges[1:], len(self.amps))[active]
        self.timed_starts = self._timed_starts(edges)
        """The rows that the step time shows to be the first of a step in the cycler's schedule."""
        self._head_s = np.minimum(
            samples.get(STEP_TIME, self.intervals)[self.timed_starts], self.intervals[self.timed_starts]
        )
        self.gaps = gap_rows(self.intervals)
        if len(self.timed_starts):
            is_accounted_for = self._head_s >= self.intervals[self.timed_starts] - STEP_TIME_SLACK_S
            self.gaps = np.setdiff1d(self.gaps, self.timed_starts[is_accounted_for])
        self.intervals[0] = lead_in_s(samples[TIME][0], usual_interval(samples[TIME]))

    @cached_property
    def owner(self) -> Array:
        """The direction of the step that each row belongs to."""
        return self.per_row(self.direction[self.starts])

    def per_row(self, per_step: Array) -> Array:
        lengths = np.diff(np.append(self.starts, len(self.amps)), prepend=0)
        return np.repeat(np.concatenate([np.zeros(1, per_step.dtype), per_step]), lengths)

    def per_step(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self.starts)

    def between_rows(self, per_row: Array) -> Array:
        """Each step's sum from its first row to its last, which leaves out the intervals at its edges."""
        total = np.cumsum(per_row)
        return np.asarray(total[self.stops - 1] - total[self.starts])

    @cached_property
    def integrated(self) -> Array:
        """Ah since the row before. An interval carries the current at its end, or its mean on a ramp; a gap none."""
        amps, intervals, starts = self.amps, self.intervals, self.starts
        charge = amps * intervals
        charge[self.ramps] -= (amps[self.ramps] - amps[self.ramps - 1]) * intervals[self.ramps] / 2
        # A rest that was logged more sparsely than the step after it has hidden when that step began.
        following = intervals.take(starts[:, None] + np.arange(1, 4), mode="clip").max(axis=1)
        late = intervals[starts] > ORDINARY_INTERVAL * following
        charge[starts[late]] = amps[starts[late]] * following[late]
        charge[self.gaps] = 0
        charge[self.timed_starts] = amps[self.timed_starts] * self._head_s
        charge *= self.direction != 0
        charge *= 1 / HOUR_S
        return charge

    @cached_property
    def ramps(self) -> Array:
        """The rows, far apart, between which the current drifts, as it does in a constant-voltage hold."""
        amps = self.amps
        moved = changes(amps)
        np.abs(moved, out=moved)
        rows = np.flatnonzero(moved > STEADY * amps)
        rows = rows[(self.intervals[rows] > DENSE_S) & (self.direction[rows] == self.direction[rows - 1])]
        then_holds = moved.take(rows + 1, mode="clip") < HOLDS_STILL * moved[rows]
        return np.asarray(rows[~(then_holds & (moved[rows] > JUMP * amps[rows]))])

    @cached_property
    def ends(self) -> Ends:
        rows = self.stops[self.stops < len(self.amps)]
        if len(self.timed_starts):
            rows = np.union1d(rows, self.timed_starts[self.direction[self.timed_starts - 1] != 0])
        untold_s, is_timed = self.untold_s(rows), np.isin(rows, self.timed_starts, kind="sort")
        # A step of one row may have been logged at its start, its end or anywhere between.
        is_lone_row = marked(np.append(self.starts, self.timed_starts), len(self.amps))[rows - 1]
        untold_s *= is_lone_row | (not self._logs_step_ends())
        is_tail = is_timed & ~is_lone_row & (untold_s <= ORDINARY_INTERVAL * self.intervals[rows - 1])
        # Between two steps of current, the untold time may as well have been a rest that no row shows.
        is_sure = is_tail & (self.direction[rows] == 0)
        return Ends(rows, self.amps[rows - 1] * untold_s * is_tail / HOUR_S, untold_s * ~is_sure)

    def untold_s(self, rows: Array) -> Array:
        """The part of the interval before each of `rows` that the step time does not give to the row's own step."""
        untold_s = self.intervals[rows]
        if len(self.timed_starts):
            is_timed = np.isin(rows, self.timed_starts)
            untold_s[is_timed] -= self.samples[STEP_TIME][rows[is_timed]]
        return np.asarray(np.maximum(untold_s, 0))

    def _logs_step_ends(self) -> bool:
        """Whether the cycler wrote a row as each step ended, which shows as a last interval shorter than the rest."""
        last = self.stops[self.stops - self.starts >= 3] - 1
        is_shorter = self.intervals[last] < 0.95 * self.intervals[last - 1]
        return bool(len(last) and is_shorter.mean() >= 0.4)

    def _timed_starts(self, edges: Array) -> Array:
        """No rows, unless there is a step time and it keeps pace with the test time."""
        if STEP_TIME not in self.samples:
            return edges[:0]
        step_time = self.samples[STEP_TIME]
        ticks = changes(step_time)
        breaks = np.flatnonzero(~(np.abs(ticks - self.intervals) <= STEP_TIME_SLACK_S))
        is_new_step = (ticks[breaks] < 0) | (self.direction[breaks] != self.direction[breaks - 1])
        if STEP in self.samples:
            is_new_step |= np.abs(self.samples[STEP][breaks] - self.samples[STEP][breaks - 1]) > 0
        is_new_step &= (step_time[breaks] >= 0) & (step_time[breaks] <= self.intervals[breaks] + STEP_TIME_SLACK_S)
        keeps_pace = np.sum(~is_new_step) <= 0.1 * len(step_time)
        return np.asarray(breaks[is_new_step & (breaks > 0) & keeps_pace])


def lead_in_s(first_time_s: float, interval_s: float) -> float:
    """The time from a test's start to the file's first row, or zero if the file begins later in the test."""
    return first_time_s if first_time_s <= ORDINARY_INTERVAL * interval_s else 0.0
