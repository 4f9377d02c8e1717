"""The charge that each row moved: by the cycler's counters where the current bears them out, else by the current."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jobs.ingest.cycling.direction import directions
from jobs.ingest.cycling.sampling import changes, filled_forward, gap_rows, resolution, thinned, usual_interval
from schemas.frames import Array, Frame, run_starts
from schemas.logs import BALANCE, CHARGED, CURRENT, CYCLE, DISCHARGED, MOVED, TIME, Reading

HOUR_S = 3600.0
AGREEMENT = 0.002
TOLERANCE = 0.005


class Flow:
    """A log's charges and discharges. Each owns the rest after it, in which a counter may still catch up."""

    def __init__(self, samples: Frame) -> None:
        self.samples = samples
        self.direction, self.amps = directions(samples), np.abs(samples[CURRENT])
        self.intervals = changes(samples[TIME])
        self.gaps = gap_rows(self.intervals)
        edges = run_starts(self.direction)
        active = self.direction[edges] != 0
        self.starts, self.stops = edges[active], np.append(edges[1:], len(self.amps))[active]

    @cached_property
    def owner(self) -> Array:
        """The direction of the step that each row belongs to."""
        return self.per_row(self.direction[self.starts])

    def per_row(self, per_step: Array) -> Array:
        lengths = np.diff(np.append(self.starts, len(self.amps)), prepend=0)
        return np.repeat(np.concatenate([np.zeros(1, per_step.dtype), per_step]), lengths)

    def per_step(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self.starts)

    @cached_property
    def integrated(self) -> Array:
        """Ah by row. The interval before a step's first row carries the new current, and a gap carries none."""
        amps, intervals = self.amps, self.intervals
        moved = changes(amps)
        charge = amps - moved / 2
        jumps = np.flatnonzero(np.abs(moved) > 0.05 * amps)
        jumps = jumps[np.abs(moved.take(jumps + 1, mode="clip")) < 0.1 * np.abs(moved[jumps])]
        charge[jumps], charge[self.starts] = amps[jumps], amps[self.starts]
        charge *= intervals
        # A rest that was logged more sparsely than the step after it has hidden when that step began.
        following = intervals.take(self.starts[:, None] + np.arange(1, 4), mode="clip").max(axis=1)
        late = intervals[self.starts] > 1.5 * following
        charge[self.starts[late]] = amps[self.starts[late]] * following[late]
        charge[self.gaps] = 0
        charge[0] = amps[0] * lead_in_s(self.samples[TIME][0], usual_interval(self.samples[TIME]))
        charge *= self.direction != 0
        charge /= HOUR_S
        return np.asarray(charge)


@dataclass(frozen=True)
class Counter:
    """Whichever of a log's counters applies to each row, turned so that it rises."""

    names: tuple[str, ...]
    level: Array
    rise: Array


def lead_in_s(first_time_s: float, interval_s: float) -> float:
    """A test's first row comes a little after its start."""
    return first_time_s if first_time_s <= 1.5 * interval_s else 0.0


def counter_of(flow: Flow) -> Counter | None:
    counters = {
        name: filled_forward(flow.samples[name])
        for name in (CHARGED, DISCHARGED, MOVED, BALANCE)
        if name in flow.samples and np.fmax.reduce(np.abs(thinned(flow.samples[name])), initial=0) > 0
    }
    if DISCHARGED in counters or (CHARGED in counters and not counters.keys() & {MOVED, BALANCE}):
        absent = np.full(len(flow.amps), np.nan)
        charged, discharged = (np.abs(counters.get(name, absent)) for name in (CHARGED, DISCHARGED))
        charging = flow.owner > 0
        rise = np.where(charging, changes(charged), changes(discharged))
        return Counter((CHARGED, DISCHARGED), np.where(charging, charged, discharged), rise)
    for name in (name for name in (MOVED, BALANCE) if name in counters):
        level = counters[name]
        rise = changes(level)
        trends = [np.sign(np.sign(rise[flow.direction == way]).sum()) or way for way in (1, -1)]
        turn = np.where(flow.owner > 0, *trends)
        return Counter((name,), level * turn, rise * turn)
    return None


def counter_over_current(flow: Flow, counter: Counter) -> float | None:
    """About 1 if their units agree."""
    last = flow.stops - 1
    integrated = flow.per_step(flow.integrated) - flow.integrated[flow.starts]
    counted = counter.level[last] - counter.level[flow.starts]
    telling = (integrated > 0.1 * integrated.max()) & (counted > 0)
    return float(np.median(counted[telling] / integrated[telling])) if telling.any() else None


def current_from_counters(reading: Reading) -> None:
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


def net_capacity(reading: Reading, flow: Flow, counter: Counter | None) -> Array:
    if not len(flow.starts):
        return np.zeros(reading.rows)
    charge = flow.integrated if counter is None else _best_supported(reading, flow, counter)
    inside = flow.gaps[(flow.direction[flow.gaps] != 0) & (flow.direction[flow.gaps - 1] != 0)]
    if uncounted := int(np.sum(charge[inside] == 0)):
        reading.note("gap", "Rows are missing while current flows; no charge is counted there.", rows=uncounted)
    return np.cumsum(charge * flow.owner)


def _best_supported(reading: Reading, flow: Flow, counter: Counter) -> Array:
    counted = _counted(flow, counter)
    integrated = flow.integrated.copy()
    integrated[flow.gaps] = counted[flow.gaps]
    by_counter, by_current = flow.per_step(counted), flow.per_step(integrated)
    if np.all(np.abs(by_counter - by_current) <= AGREEMENT * by_current):
        return counted
    counter_step = resolution(counter.level)
    current_share = resolution(flow.amps) / 2 / np.maximum.reduceat(flow.amps, flow.starts)
    large = by_current >= 0.1 * by_current.max()
    # Rounding the current shifts every step alike, by no more than half its last digit.
    bias = np.clip(
        np.median(by_counter[large] / np.maximum(by_current[large], 1e-30)), 1 - current_share, 1 + current_share
    )
    blur = np.abs(changes(flow.amps)) * flow.intervals / HOUR_S
    blur[flow.gaps] = 0
    allowed = TOLERANCE * by_current + flow.per_step(blur) + counter_step
    wrong = np.abs(by_counter - bias * by_current) > allowed
    too_coarse = counter_step > np.maximum(AGREEMENT, current_share) * by_current
    if count := int(np.sum(wrong & large)):
        worst = np.argmax(np.abs(by_counter - by_current) * (wrong & large))
        detail = (
            f"In {count} step(s) the capacity counter disagrees with the current, at worst {by_counter[worst]:.5g} Ah "
            f"against {by_current[worst]:.5g} Ah; there the current is integrated."
        )
        reading.note("counter_disagrees", detail, "Check the channel's calibration and the export.", count)
    return np.where(flow.per_row(wrong | too_coarse), integrated, counted)


def _counted(flow: Flow, counter: Counter) -> Array:
    """The counter's rise by row, however and whenever it resets."""
    counted, expected = counter.rise.copy(), flow.integrated
    counted[0] = expected[0]
    odd = np.flatnonzero(~(np.abs(counted - expected) <= 0.2 * expected))
    rise, level, step = counted[odd], counter.level[odd], resolution(counter.level)
    most = 1.5 * np.maximum(flow.amps[odd], flow.amps[odd - 1]) * (flow.intervals[odd] + 1) / HOUR_S + 1.5 * step
    opens_step = flow.direction[odd] != flow.direction[odd - 1]
    plausible = (rise >= 0) & (rise <= most)
    from_zero = opens_step & (level >= 0) & (level <= most)
    from_zero &= ~plausible | (np.abs(level - expected[odd]) < np.abs(rise - expected[odd]))
    counted[odd] = np.where(from_zero, level, np.where(plausible, rise, expected[odd]))
    # Across a gap, a counter is believed only within one step of one cycle.
    crosses = flow.direction[flow.gaps] * flow.direction[flow.gaps - 1] < 0
    if CYCLE in flow.samples:
        crosses |= np.abs(flow.samples[CYCLE][flow.gaps] - flow.samples[CYCLE][flow.gaps - 1]) > 0
    counted[flow.gaps[crosses]] = 0
    return counted
