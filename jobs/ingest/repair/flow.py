"""Analyses a log's current: where its steps lie, the charge of each row, and what the rows leave unknown."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.quantities import STEP_TIME
from fadecast.jobs.ingest.repair.direction import directions
from fadecast.jobs.ingest.repair.dropouts import is_logger_dropout
from fadecast.jobs.ingest.repair.sampling import changes, mask_of, rows_after_gaps, usual_interval
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import CURRENT, STEP, TIME
from fadecast.schemas.units import HOUR_S

# An interval is an ordinary one if it is at most this many times as long as those beside it.
ORDINARY_INTERVAL = 1.5
# A current has a new set point if it jumps by this share, and then holds still.
SET_POINT_JUMP = 0.05
# It holds still if its next change is under this share of the jump.
HOLDS_STILL_SHARE = 0.1
# A smaller change of current than this share is noise.
NOISE_SHARE = 0.002
# Rows this close are simply added up. Smoothing a drive profile's slow rises but not its sudden drops would lose 2 %.
DENSE_S = 5
# Step times are often rounded to the second.
STEP_TIME_SLACK_S = 1.0
# A step time is believed if it falls out of pace with the test time, at no new step, in at most this share of the rows.
MAX_OUT_OF_PACE_SHARE = 0.1
# A cycler logs the end of each step if, in this share of the steps, the last interval is shorter than the one before.
SHORT_LAST_INTERVAL_SHARE = 0.4
# An interval is shorter if it is under this share of the one before. A step needs three rows to have two intervals.
SHORTER_INTERVAL = 0.95
ROWS_FOR_TWO_INTERVALS = 3
# A step's own logging interval is the longest of those before these of its rows.
EARLY_ROW_OFFSETS = np.arange(1, 4)


class StepEnds(NamedTuple):
    """The rows that follow a charge or a discharge, and what may have flowed between the two."""

    rows: Array
    tail_ah: Array
    """What the step time shows to have flowed after the step's last row."""
    uncertainty_s: Array
    """How much longer still the step may have run."""


class Flow:
    """A log's steps, which are its unbroken charges and discharges.

    Each step owns the rest after it, in which a counter may catch up. Arrays have a value for each row, unless they
    are indices of rows.

    Attributes:
        direction: 1 while charging, -1 while discharging and 0 at rest.
        amps: The size of the current.
        intervals: The seconds since the row before.
        starts, stops: The index of each step's first row, and of the row after its last.
        timed_starts: The indices of the rows that the step time shows to open a step of the cycler's schedule.
        gaps: The indices of the rows that follow an unusually long interval, in which the current is unknown.
        dropouts: The same, for such intervals through which the current evidently flowed on.
    """

    def __init__(self, samples: Frame) -> None:
        """Find the steps, gaps and dropouts in a log's samples."""
        self.samples = samples
        self.direction = directions(samples)
        self.amps = np.abs(samples[CURRENT])
        self.intervals = changes(samples[TIME])

        edges = run_starts(self.direction)
        is_step = self.direction[edges] != 0
        self.starts = edges[is_step]
        self.stops = np.append(edges[1:], len(self.amps))[is_step]

        self.timed_starts = self._find_timed_starts()
        step_time = samples.get(STEP_TIME, self.intervals)
        self._time_in_step_s = np.minimum(step_time[self.timed_starts], self.intervals[self.timed_starts])
        gaps = rows_after_gaps(self.intervals)
        if len(self.timed_starts):
            is_explained = self._time_in_step_s >= self.intervals[self.timed_starts] - STEP_TIME_SLACK_S
            gaps = np.setdiff1d(gaps, self.timed_starts[is_explained])
        is_dropout = is_logger_dropout(samples, self.direction, gaps)
        self.gaps = gaps[~is_dropout]
        self.dropouts = gaps[is_dropout]
        self.intervals[0] = lead_in_s(samples[TIME][0], usual_interval(samples[TIME]))

    @cached_property
    def step_direction(self) -> Array:
        """The direction of the step that each row belongs to, in the rest after it too."""
        return self.spread_to_rows(self.direction[self.starts])

    def spread_to_rows(self, per_step: Array) -> Array:
        """Give each row the value of its step. Rows before the first step get zero."""
        lengths = np.diff(np.append(self.starts, len(self.amps)), prepend=0)
        return np.repeat(np.concatenate([np.zeros(1, per_step.dtype), per_step]), lengths)

    def sum_per_step(self, per_row: Array) -> Array:
        """Sum the values over each step, with the rest after it."""
        return np.add.reduceat(per_row, self.starts)

    def sum_within_steps(self, per_row: Array) -> Array:
        """Sum the values from each step's first row to its last, which leaves out the intervals at its edges."""
        total = np.cumsum(per_row)
        return np.asarray(total[self.stops - 1] - total[self.starts])

    @cached_property
    def integrated(self) -> Array:
        """The charge in Ah since the previous row, integrated from the current.

        An interval takes the current at its end, or the mean current on a ramp. A gap takes none.
        """
        amps, intervals, starts = self.amps, self.intervals, self.starts
        charge = amps * intervals
        charge[self.ramps] -= (amps[self.ramps] - amps[self.ramps - 1]) * intervals[self.ramps] / 2
        # A rest that was logged more sparsely than the step after it has hidden when that step began.
        following_s = intervals.take(starts[:, None] + EARLY_ROW_OFFSETS, mode="clip").max(axis=1)
        is_late = intervals[starts] > ORDINARY_INTERVAL * following_s
        charge[starts[is_late]] = amps[starts[is_late]] * following_s[is_late]
        charge[self.gaps] = 0
        charge[self.timed_starts] = amps[self.timed_starts] * self._time_in_step_s
        charge[self.direction == 0] = 0
        charge *= 1 / HOUR_S
        return charge

    @cached_property
    def ramps(self) -> Array:
        """The indices of the rows, far apart, between which the current drifts, as in a constant-voltage hold."""
        amps = self.amps
        moved = changes(amps)
        np.abs(moved, out=moved)
        rows = np.flatnonzero(moved > NOISE_SHARE * amps)
        rows = rows[(self.intervals[rows] > DENSE_S) & (self.direction[rows] == self.direction[rows - 1])]
        then_holds = moved.take(rows + 1, mode="clip") < HOLDS_STILL_SHARE * moved[rows]
        is_set_point = then_holds & (moved[rows] > SET_POINT_JUMP * amps[rows])
        return np.asarray(rows[~is_set_point])

    @cached_property
    def ends(self) -> StepEnds:
        """The row after each step, the charge that flowed after the step's last row, and how uncertain its end is."""
        rows = self.stops[self.stops < len(self.amps)]
        if len(self.timed_starts):
            rows = np.union1d(rows, self.timed_starts[self.direction[self.timed_starts - 1] != 0])
        unexplained_s = self.unexplained_s(rows)
        is_timed = np.isin(rows, self.timed_starts, kind="sort")
        # A step of one row may have been logged at its start, its end or anywhere between.
        is_single_row = mask_of(np.append(self.starts, self.timed_starts), len(self.amps))[rows - 1]
        if self._logs_step_ends():
            unexplained_s *= is_single_row
        is_tail = is_timed & ~is_single_row & (unexplained_s <= ORDINARY_INTERVAL * self.intervals[rows - 1])
        # Between two steps of current, the unexplained time may as well have been a rest that no row shows.
        is_certain = is_tail & (self.direction[rows] == 0)
        return StepEnds(rows, self.amps[rows - 1] * unexplained_s * is_tail / HOUR_S, unexplained_s * ~is_certain)

    def unexplained_s(self, rows: Array) -> Array:
        """Return the seconds before each of these rows in which the previous step may still have been running.

        That is the interval since the row before, less the row's step time if it is one of the `timed_starts`.
        """
        seconds = self.intervals[rows]
        if len(self.timed_starts):
            is_timed = np.isin(rows, self.timed_starts)
            seconds[is_timed] -= self.samples[STEP_TIME][rows[is_timed]]
        return np.asarray(np.maximum(seconds, 0))

    def _logs_step_ends(self) -> bool:
        """Return whether the cycler wrote a row as each step ended, which shows as a shorter last interval."""
        last_rows = self.stops[self.stops - self.starts >= ROWS_FOR_TWO_INTERVALS] - 1
        is_shorter = self.intervals[last_rows] < SHORTER_INTERVAL * self.intervals[last_rows - 1]
        return bool(len(last_rows) and is_shorter.mean() >= SHORT_LAST_INTERVAL_SHARE)

    def _find_timed_starts(self) -> Array:
        """Return the rows at which the step time starts again, provided that it keeps pace with the test time."""
        if STEP_TIME not in self.samples:
            return np.zeros(0, int)
        step_time = self.samples[STEP_TIME]
        ticks = changes(step_time)
        breaks = np.flatnonzero(~(np.abs(ticks - self.intervals) <= STEP_TIME_SLACK_S))
        is_new_step = (ticks[breaks] < 0) | (self.direction[breaks] != self.direction[breaks - 1])
        if STEP in self.samples:
            is_new_step |= np.abs(self.samples[STEP][breaks] - self.samples[STEP][breaks - 1]) > 0
        is_new_step &= (step_time[breaks] >= 0) & (step_time[breaks] <= self.intervals[breaks] + STEP_TIME_SLACK_S)
        keeps_pace = np.sum(~is_new_step) <= MAX_OUT_OF_PACE_SHARE * len(step_time)
        return np.asarray(breaks[is_new_step & (breaks > 0) & keeps_pace])


def lead_in_s(first_time_s: float, interval_s: float) -> float:
    """Return the time from a test's start to the file's first row, or zero if the file begins later in the test."""
    return first_time_s if first_time_s <= ORDINARY_INTERVAL * interval_s else 0.0
