"""What a log's capacity counters say: the charge of each row, however and whenever they reset."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.mending.flow import HOUR_S, Flow
from fadecast.jobs.ingest.mending.sampling import changes, filled_forward, marked, resolution, thinned
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import BALANCE, CHARGED, CURRENT, CYCLE, DISCHARGED, MOVED, TIME, Reading

# A rise within this share of what the current gives needs no second look.
AS_EXPECTED = 0.2
# The most that may have flowed between two rows, over the log's highest current. A long interval can hide a whole
# constant-current step, of which the log shows only the small current at the end of the hold.
HEADROOM, LONG_INTERVAL_S, HEADROOM_IF_LONG = 1.5, 600, 30
# Charge against a step's direction is braking up to this share of the largest step, and beyond it a hidden step.
HIDDEN_STEP = 0.2
# Under this share of that, it is noise.
NOISE = 0.001
# A counter that keeps falling in this share of the rows is not being reset.
BOTH_WAYS = 0.1


@dataclass(frozen=True)
class Counter:
    """Whichever of a log's counters applies to each row, turned so that it rises."""

    names: tuple[str, ...]
    level: Array
    rise: Array
    opposite_rise: Array | None = None
    """The rise of the other direction's counter, if each has its own."""
    runs_both_ways: bool = False


class Counted(NamedTuple):
    charge: Array
    """Ah since the row before, in the direction of the row's step."""
    braking: Array
    """The rows in whose interval charge also flowed the other way."""
    covers_end: Array
    """For each of `Flow.ends`, whether the counter has told what flowed after the step's last row."""
    hidden: Array
    """The rows before which the counters show a whole step that no row does."""


def recognise_net_counter(reading: Reading) -> None:
    """Takes a lone discharge counter that runs down as well as up, as a simulator's does, for the net charge."""
    if DISCHARGED not in reading.columns or reading.columns.keys() & {CHARGED, BALANCE}:
        return
    level = reading.columns[DISCHARGED]
    way = np.sign(changes(level))
    runs_on = (way[1:] == way[:-1]) * way[1:]
    if min(np.mean(runs_on > 0), np.mean(runs_on < 0)) > BOTH_WAYS:
        reading.columns[BALANCE], reading.headers[BALANCE] = -level, reading.headers.pop(DISCHARGED)
        reading.unitless |= {BALANCE} if DISCHARGED in reading.unitless else set()
        del reading.columns[DISCHARGED]


def counter_of(flow: Flow) -> Counter | None:
    """The log's counter, or None if it has none that ever moves."""
    counters = {
        name: filled_forward(flow.samples[name])
        for name in (CHARGED, DISCHARGED, MOVED, BALANCE)
        if name in flow.samples and np.fmax.reduce(np.abs(thinned(flow.samples[name])), initial=0) > 0
    }
    if DISCHARGED in counters or (CHARGED in counters and not counters.keys() & {MOVED, BALANCE}):
        absent = np.full(len(flow.amps), np.nan)
        charged, discharged = (np.abs(counters.get(name, absent)) for name in (CHARGED, DISCHARGED))
        charging, put_in, taken_out = flow.owner > 0, changes(charged), changes(discharged)
        level = np.where(charging, charged, discharged)
        rise, opposite_rise = np.where(charging, put_in, taken_out), np.where(charging, taken_out, put_in)
        return Counter((CHARGED, DISCHARGED), level, rise, opposite_rise)
    for name in (name for name in (MOVED, BALANCE) if name in counters):
        level = counters[name]
        rise = changes(level)
        in_charge, in_discharge = (np.sign(np.sign(rise[flow.direction == way]).sum()) or way for way in (1, -1))
        turn = np.where(flow.owner > 0, in_charge, in_discharge)
        return Counter((name,), level * turn, rise * turn, runs_both_ways=in_charge != in_discharge)
    return None


def counter_over_current(flow: Flow, counter: Counter) -> float | None:
    """The counter's rise over the integrated current in the larger steps: about 1 if their units agree."""
    is_followed = ~marked(np.append(flow.timed_starts, flow.gaps), len(flow.amps))
    integrated, counted = (
        flow.between_rows(np.where(is_followed, ah, 0)) for ah in (flow.integrated, np.fmax(counter.rise, 0))
    )
    telling = (integrated > 0.1 * integrated.max()) & (counted > 0)
    return float(np.median(counted[telling] / integrated[telling])) if telling.any() else None


def current_from_counters(reading: Reading) -> None:
    """Gives a log with no current column the mean current of each interval."""
    columns = reading.columns
    if BALANCE in columns:
        moved = changes(filled_forward(columns[BALANCE]))
    else:
        levels = [np.abs(filled_forward(columns.get(name, np.zeros(reading.rows)))) for name in (CHARGED, DISCHARGED)]
        charged, discharged = (np.where(changes(level) < 0, level, changes(level)) for level in levels)
        moved = charged - discharged
    hours = changes(columns[TIME]) / HOUR_S
    columns[CURRENT] = np.nan_to_num(filled_forward(moved / np.where(hours > 0, hours, np.nan)), posinf=0, neginf=0)
    reading.note("current_derived", "There is no current column; the current is derived from the capacity counters.")


def count(flow: Flow, counter: Counter) -> Counted:
    """The charge of each row by the counter. Where the counter cannot be right, the current stands in."""
    charge, was_reset = _rises(flow, counter)
    ends = flow.ends.rows
    reverses = flow.owner[ends] != flow.owner[ends - 1]
    covers_end = ~was_reset[ends] & ~reverses
    if counter.opposite_rise is None:
        # One counter cannot tell a step's tail from the next one's head, so the current stands in.
        adds_both_up = (flow.ends.doubt_s > 0) & ~was_reset[ends] & (not counter.runs_both_ways)
        adds_both_up &= flow.intervals[ends] <= LONG_INTERVAL_S
        mixed = ends[reverses & ((flow.ends.tail_ah > 0) | adds_both_up)]
        charge[mixed] = flow.integrated[mixed]
        unsure = _gaps_over_steps(flow, was_reset)
        charge[unsure] = 0
        return Counted(charge, ends[:0], covers_end & ~np.isin(ends, unsure), ends[:0])
    hidden, braking, unsure = _book_opposite(flow, counter.opposite_rise, charge)
    covers_end |= reverses & (counter.opposite_rise[ends] >= 0)
    covers_end &= ~np.isin(ends, unsure) & ~np.isnan(counter.level[ends - 1])
    return Counted(charge, braking, covers_end, hidden)


def _book_opposite(flow: Flow, opposite_rise: Array, charge: Array) -> tuple[Array, Array, Array]:
    """Adds to `charge` what flowed against each row's direction.

    Returns the rows that follow a hidden step, those that follow braking, and the gaps over which nothing is counted.
    """
    rows = np.flatnonzero(opposite_rise > 0)
    rows = rows[opposite_rise[rows] <= _most_ah(flow, rows)]
    amounts, large_ah = opposite_rise[rows], HIDDEN_STEP * flow.per_step(charge).max()
    longest_tail_ah = HEADROOM * flow.amps[rows - 1] * (flow.untold_s(rows) + 1) / HOUR_S
    is_tail = (flow.direction[rows - 1] == -flow.owner[rows]) & (amounts <= longest_tail_ah)
    is_large = amounts > large_ah
    is_mixed = is_large & np.isin(rows, flow.gaps) & ((charge[rows] > large_ah) | ~is_tail)
    unsure = np.union1d(_gaps_over_cycles(flow), rows[is_mixed])
    charge[unsure] = 0
    is_used = ~np.isin(rows, unsure) & (is_tail | ~is_large)
    # A step's tail is booked on its last row; braking between two rows comes off the later one.
    np.add.at(charge, (rows - is_tail)[is_used], np.where(is_tail, amounts, -amounts)[is_used])
    is_braking = ~is_tail & (amounts > NOISE * large_ah)
    is_hidden = is_large & (~is_used | np.isin(rows - 1, flow.starts))
    return rows[is_hidden], rows[is_braking], unsure


def _most_ah(flow: Flow, rows: Array) -> Array:
    """The most charge that can have flowed in the intervals before `rows`."""
    intervals = flow.intervals[rows]
    headroom = np.where(intervals > LONG_INTERVAL_S, HEADROOM_IF_LONG, HEADROOM)
    return np.asarray(headroom * flow.amps.max() * (intervals + 1) / HOUR_S)


def _rises(flow: Flow, counter: Counter) -> tuple[Array, Array]:
    """The counter's rise in each row, and whether it started again from zero there."""
    charge = counter.rise.copy()
    charge[0] = counter.level[0] if flow.intervals[0] else 0
    is_as_expected = np.abs(charge - flow.integrated) <= AS_EXPECTED * flow.integrated
    is_as_expected[flow.starts] = is_as_expected[flow.timed_starts] = False
    odd = np.flatnonzero(~is_as_expected)
    rise, level, expected = charge[odd], counter.level[odd], flow.integrated[odd]
    last_digit = resolution(counter.level)
    most = _most_ah(flow, odd) + 1.5 * last_digit
    opens_step = (flow.direction[odd] != flow.direction[odd - 1]) | np.isin(odd, flow.timed_starts)
    falls = rise < 0
    if counter.runs_both_ways:  # It also falls in braking that no row shows.
        falls &= (np.abs(level) <= HEADROOM * expected + last_digit) | (-rise > most)
    can_have_risen = ~falls & (rise <= most)
    level_fits_better = np.abs(np.log(level / expected)) < np.abs(np.log(np.abs(rise) / expected))
    ever_resets = falls.any() or (counter.opposite_rise is not None and np.any(counter.opposite_rise < 0))
    from_zero = ~can_have_risen | (level_fits_better & ever_resets) | (level == 0)
    if counter.opposite_rise is not None:
        # Over a long interval the current is no guide, but a cycler that clears one counter clears both.
        from_zero |= (counter.opposite_rise[odd] < 0) & (flow.intervals[odd] > LONG_INTERVAL_S)
    from_zero &= opens_step & (level >= 0) & (level <= most)
    # Reset within a step: the current stands in, but for no more than the counter had been giving.
    stand_in = np.where(falls, np.fmin(expected, np.abs(level) + HEADROOM * np.abs(counter.rise[odd - 1])), expected)
    charge[odd] = np.where(from_zero, level, np.where(can_have_risen, rise, stand_in))
    return charge, marked(odd[from_zero | ~can_have_risen], len(charge))


def _gaps_over_cycles(flow: Flow) -> Array:
    """The gaps in which a whole step may lie by the cycle number, so that the counter's rise is not one step's."""
    gaps = flow.gaps
    if CYCLE not in flow.samples:
        return gaps[:0]
    cycles_passed = np.abs(flow.samples[CYCLE][gaps] - flow.samples[CYCLE][gaps - 1])
    opens_step = flow.direction[gaps] != flow.direction[gaps - 1]
    return np.asarray(gaps[cycles_passed > opens_step])


def _gaps_over_steps(flow: Flow, was_reset: Array) -> Array:
    """The gaps over which a single counter mixes two steps, or may hold whole cycles."""
    gaps = flow.gaps
    reverses = flow.direction[gaps] * flow.direction[gaps - 1] < 0
    follows_lone_row = np.isin(gaps - 1, flow.starts)
    return np.union1d(_gaps_over_cycles(flow), gaps[reverses & ~was_reset[gaps] & ~follows_lone_row])
