"""Reads the charge of each row from a log's capacity counters, however and whenever they reset.

A log has one counter for both directions, or one for each. A step's *tail* is the charge that flowed after its last
row, which a counter shows only in the next row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import CHARGE_COUNTER, COUNTERS, DISCHARGE_COUNTER, NET_COUNTER, SHARED_COUNTER
from fadecast.jobs.ingest.repair.direction import counter_rises
from fadecast.jobs.ingest.repair.flow import Flow
from fadecast.jobs.ingest.repair.sampling import changes, fill_forward, mask_of, resolution, subsample
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import CURRENT, CYCLE, TIME
from fadecast.schemas.units import HOUR_S

# A rise within this share of what the current gives needs no second look.
AS_EXPECTED = 0.2
# The most that may have flowed between two rows, over what the log's highest current gives. A long interval can hide a
# whole constant-current step, of which the log shows only the small current at the end of the hold.
HEADROOM = 1.5
LONG_INTERVAL_S = 600
HEADROOM_IF_LONG = 30
# Charge against a step's direction is braking up to this share of the largest step, and beyond it a hidden step.
HIDDEN_STEP_SHARE = 0.2
# Under this share of that, it is noise.
NOISE_SHARE = 0.001
# A counter that keeps falling in this share of the rows is not being reset.
BOTH_WAYS_SHARE = 0.1
# Steps under this share of the largest are too small to compare counter and current in, or to be worth a finding.
MINOR_STEP_SHARE = 0.1


@dataclass(frozen=True)
class CapacityCounter:
    """Whichever of a log's counters applies to each row, with its sign turned so that it rises."""

    names: tuple[str, ...]
    level: Array
    """Its value in each row."""
    rise: Array
    """Its change since the row before."""
    opposite_rise: Array | None = None
    """The rise of the other direction's counter, if each direction has its own."""
    runs_both_ways: bool = False
    """Whether it is a single counter that runs up in one direction and down in the other."""


class CountedCharge(NamedTuple):
    """A log's charge according to its counter."""

    charge: Array
    """The Ah since the row before, in the direction of the row's step."""
    covers_end: Array
    """For each of `Flow.ends`, whether the counter includes what flowed after the step's last row."""
    braking: Array
    """The indices of the rows in whose interval charge also flowed the other way."""
    hidden: Array
    """The indices of the rows before which the counters show a whole step that no row does."""


def recognise_net_counter(log: RawTable) -> RawTable:
    """Relabel a lone discharge counter as the net charge if it both rises and falls, as a simulator's does."""
    if DISCHARGE_COUNTER not in log.columns or log.columns.keys() & {CHARGE_COUNTER, NET_COUNTER}:
        return log
    level = log.columns[DISCHARGE_COUNTER]
    signs = np.sign(changes(level))
    repeated_signs = (signs[1:] == signs[:-1]) * signs[1:]  # A reset falls only once, and so gives zero.
    rising_share = np.mean(repeated_signs > 0)
    falling_share = np.mean(repeated_signs < 0)
    if not min(rising_share, falling_share) > BOTH_WAYS_SHARE:
        return log
    log = log.with_column(NET_COUNTER, -level, log.headers[DISCHARGE_COUNTER], DISCHARGE_COUNTER in log.unitless)
    return log.without_columns(DISCHARGE_COUNTER)


def derive_current(log: RawTable) -> RawTable:
    """Give a log with no current column the mean current of each interval, from its counters."""
    if NET_COUNTER in log.columns:
        moved_ah = changes(fill_forward(log.columns[NET_COUNTER]))
    else:
        put_in, taken_out = (log.columns.get(name, np.zeros(log.rows)) for name in (CHARGE_COUNTER, DISCHARGE_COUNTER))
        moved_ah = counter_rises(put_in) - counter_rises(taken_out)
    hours = changes(log.columns[TIME]) / HOUR_S
    current = np.nan_to_num(fill_forward(moved_ah / np.where(hours > 0, hours, np.nan)), posinf=0, neginf=0)
    detail = "There is no current column; the current is derived from the capacity counters."
    return log.with_columns({CURRENT: current}).with_findings(Finding.info("current_derived", detail))


def find_counter(flow: Flow) -> CapacityCounter | None:
    """Return the log's best counter, or None if it has none that ever moves."""
    levels = {
        name: fill_forward(flow.samples[name])
        for name in COUNTERS
        if name in flow.samples and np.fmax.reduce(np.abs(subsample(flow.samples[name])), initial=0) > 0
    }
    single_name = next((name for name in (SHARED_COUNTER, NET_COUNTER) if name in levels), None)
    if DISCHARGE_COUNTER in levels or (CHARGE_COUNTER in levels and not single_name):
        absent = np.full(len(flow.amps), np.nan)
        charged, discharged = (np.abs(levels.get(name, absent)) for name in (CHARGE_COUNTER, DISCHARGE_COUNTER))
        is_charging = flow.step_direction > 0
        put_in, taken_out = changes(charged), changes(discharged)
        return CapacityCounter(
            names=(CHARGE_COUNTER, DISCHARGE_COUNTER),
            level=np.where(is_charging, charged, discharged),
            rise=np.where(is_charging, put_in, taken_out),
            opposite_rise=np.where(is_charging, taken_out, put_in),
        )
    if single_name is None:
        return None
    level = levels[single_name]
    rise = changes(level)
    # The counter's usual direction in charge and in discharge. If it does not move, that of the current.
    sign_in_charge = np.sign(np.sign(rise[flow.direction == 1]).sum()) or 1
    sign_in_discharge = np.sign(np.sign(rise[flow.direction == -1]).sum()) or -1
    sign = np.where(flow.step_direction > 0, sign_in_charge, sign_in_discharge)
    return CapacityCounter(
        (single_name,), level * sign, rise * sign, runs_both_ways=sign_in_charge != sign_in_discharge
    )


def counter_over_current(flow: Flow, counter: CapacityCounter) -> float | None:
    """Return the counter's rise over the integrated current in the larger steps: about 1 if their units agree."""
    is_comparable = ~mask_of(np.append(flow.timed_starts, flow.gaps), len(flow.amps))
    integrated = flow.sum_within_steps(np.where(is_comparable, flow.integrated, 0))
    counted = flow.sum_within_steps(np.where(is_comparable, np.fmax(counter.rise, 0), 0))
    is_informative = (integrated > MINOR_STEP_SHARE * integrated.max()) & (counted > 0)
    return float(np.median(counted[is_informative] / integrated[is_informative])) if is_informative.any() else None


def count_charge(flow: Flow, counter: CapacityCounter) -> CountedCharge:
    """Return the charge of each row by the counter. Where the counter cannot be right, the current stands in."""
    charge, was_reset = _charge_per_row(flow, counter)
    if counter.opposite_rise is None:
        return _count_with_one_counter(flow, counter, charge, was_reset)
    return _count_with_two_counters(flow, counter.level, counter.opposite_rise, charge, was_reset)


def _count_with_one_counter(flow: Flow, counter: CapacityCounter, charge: Array, was_reset: Array) -> CountedCharge:
    """Return the charge of each row for a log that has one counter for both directions.

    `charge` and `was_reset` come from `_charge_per_row`. Where the direction reverses between two rows, the counter's
    rise mixes two steps. The integrated current is used there instead, or nothing if the interval is a gap.
    """
    ends = flow.ends.rows
    reverses = flow.step_direction[ends] != flow.step_direction[ends - 1]
    adds_both_up = (flow.ends.uncertainty_s > 0) & ~was_reset[ends] & (not counter.runs_both_ways)
    adds_both_up &= flow.intervals[ends] <= LONG_INTERVAL_S
    mixed_ends = ends[reverses & ((flow.ends.tail_ah > 0) | adds_both_up)]

    gaps = flow.gaps
    gap_reverses = flow.direction[gaps] * flow.direction[gaps - 1] < 0
    follows_single_row = np.isin(gaps - 1, flow.starts)
    uncounted = np.union1d(_gaps_over_cycles(flow), gaps[gap_reverses & ~was_reset[gaps] & ~follows_single_row])

    charge = charge.copy()
    charge[mixed_ends] = flow.integrated[mixed_ends]
    charge[uncounted] = 0
    covers_end = ~was_reset[ends] & ~reverses & ~np.isin(ends, uncounted)
    return CountedCharge(charge, covers_end, braking=ends[:0], hidden=ends[:0])


def _count_with_two_counters(
    flow: Flow, level: Array, opposite_rise: Array, charge: Array, was_reset: Array
) -> CountedCharge:
    """Return the charge of each row for a log that has a counter for each direction.

    `charge` and `was_reset` come from `_charge_per_row`, and `level` is the counter of each row's own direction. A rise
    of the other counter, `opposite_rise`, is the previous step's tail and is added to that step, or is braking and is
    subtracted, or shows a whole step that has no rows.
    """
    rows = np.flatnonzero(opposite_rise > 0)
    rows = rows[opposite_rise[rows] <= _max_possible_ah(flow, rows)]
    amounts = opposite_rise[rows]
    large_ah = HIDDEN_STEP_SHARE * flow.sum_per_step(charge).max()
    longest_tail_ah = HEADROOM * flow.amps[rows - 1] * (flow.unexplained_s(rows) + 1) / HOUR_S
    is_tail = (flow.direction[rows - 1] == -flow.step_direction[rows]) & (amounts <= longest_tail_ah)
    is_large = amounts > large_ah
    is_mixed = is_large & np.isin(rows, flow.gaps) & ((charge[rows] > large_ah) | ~is_tail)
    uncounted = np.union1d(_gaps_over_cycles(flow), rows[is_mixed])
    is_used = ~np.isin(rows, uncounted) & (is_tail | ~is_large)

    charge = charge.copy()
    charge[uncounted] = 0
    # A step's tail is booked on its last row. Braking between two rows comes off the later one.
    booked_rows = np.where(is_tail, rows - 1, rows)
    booked_ah = np.where(is_tail, amounts, -amounts)
    np.add.at(charge, booked_rows[is_used], booked_ah[is_used])

    ends = flow.ends.rows
    reverses = flow.step_direction[ends] != flow.step_direction[ends - 1]
    covers_end = np.where(reverses, opposite_rise[ends] >= 0, ~was_reset[ends])
    covers_end &= ~np.isin(ends, uncounted) & ~np.isnan(level[ends - 1])
    is_braking = ~is_tail & (amounts > NOISE_SHARE * large_ah)
    is_hidden = is_large & (~is_used | np.isin(rows - 1, flow.starts))
    return CountedCharge(charge, covers_end, rows[is_braking], rows[is_hidden])


def _max_possible_ah(flow: Flow, rows: Array) -> Array:
    """Return the most charge that can have flowed in the intervals before these rows."""
    intervals = flow.intervals[rows]
    headroom = np.where(intervals > LONG_INTERVAL_S, HEADROOM_IF_LONG, HEADROOM)
    return np.asarray(headroom * flow.amps.max() * (intervals + 1) / HOUR_S)


def _charge_per_row(flow: Flow, counter: CapacityCounter) -> tuple[Array, Array]:
    """Return the counter's rise in each row, allowing for resets, and a mask of the rows at which it was reset."""
    charge = counter.rise.copy()
    charge[0] = counter.level[0] if flow.intervals[0] else 0
    is_as_expected = np.abs(charge - flow.integrated) <= AS_EXPECTED * flow.integrated
    is_as_expected[flow.starts] = False
    is_as_expected[flow.timed_starts] = False

    # Each of the other rows has a true rise, a counter that started again from zero, or a value that cannot be right.
    rows = np.flatnonzero(~is_as_expected)
    rise, level, expected = charge[rows], counter.level[rows], flow.integrated[rows]
    last_digit = resolution(counter.level)
    max_ah = _max_possible_ah(flow, rows) + HEADROOM * last_digit
    falls = rise < 0
    if counter.runs_both_ways:  # It also falls in braking that no row shows.
        falls &= (np.abs(level) <= HEADROOM * expected + last_digit) | (-rise > max_ah)
    can_have_risen = ~falls & (rise <= max_ah)
    level_fits_better = np.abs(np.log(level / expected)) < np.abs(np.log(np.abs(rise) / expected))
    ever_resets = falls.any() or (counter.opposite_rise is not None and np.any(counter.opposite_rise < 0))
    is_from_zero = ~can_have_risen | (level_fits_better & ever_resets) | (level == 0)
    if counter.opposite_rise is not None:
        # Over a long interval the current is no guide, but a cycler that clears one counter clears both.
        is_from_zero |= (counter.opposite_rise[rows] < 0) & (flow.intervals[rows] > LONG_INTERVAL_S)
    opens_step = (flow.direction[rows] != flow.direction[rows - 1]) | np.isin(rows, flow.timed_starts)
    is_from_zero &= opens_step & (level >= 0) & (level <= max_ah)

    # At a reset within a step the current stands in, but for no more than the counter had been giving.
    stand_in = np.where(falls, np.fmin(expected, np.abs(level) + HEADROOM * np.abs(counter.rise[rows - 1])), expected)
    charge[rows] = np.select([is_from_zero, can_have_risen], [level, rise], default=stand_in)
    return charge, mask_of(rows[is_from_zero | ~can_have_risen], len(charge))


def _gaps_over_cycles(flow: Flow) -> Array:
    """Return those of `flow.gaps` across which the cycle number changes so much that whole steps are missing."""
    gaps = flow.gaps
    if CYCLE not in flow.samples:
        return gaps[:0]
    cycles_passed = np.abs(flow.samples[CYCLE][gaps] - flow.samples[CYCLE][gaps - 1])
    opens_step = flow.direction[gaps] != flow.direction[gaps - 1]
    max_cycles_passed = np.where(opens_step, 1, 0)  # A new step may begin the next cycle.
    return np.asarray(gaps[cycles_passed > max_cycles_passed])
