"""Settles units that a header omits or gets wrong, from the counters, the clock and the nominal capacity."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.mending.capacity import ROWS_TO_REFUTE
from fadecast.jobs.ingest.mending.counters import Counter, counter_over_current
from fadecast.jobs.ingest.mending.flow import Flow
from fadecast.jobs.ingest.mending.sampling import median, quantile, thinned
from fadecast.schemas.frames import run_starts
from fadecast.schemas.logs import COUNTERS, CURRENT, TIME, VOLTAGE, Reading, RefusalError

Nominal = Callable[[], float | None]
"""Looks up the cell's nominal capacity, so that a file depends on `cells.csv` only if it has to."""

# Beyond these a step or a cell is absurd, and a unit must be wrong.
LONGEST_STEP_H, LARGEST_CELL_AH = 500, 1500
# Larger cells than this are built for storage, and are not cycled at such a rate.
LARGEST_FAST_CELL_AH, FAST_C_RATE = 600, 1.1
# Above this, a capacity is checked against the nominal one.
COMMON_CELL_AH = 20
# The shares of its nominal capacity that a cell may give.
NOMINAL_RANGE = (0.45, 1.35)
# Sparse rows of a changing load can be this factor from the counter, and no mistake in a unit is so small.
SPARSE_ROWS_ERROR = 8
# Counter and current are in matching units if the one is within these multiples of the other.
MATCHING = (0.6, 1.6)
# A voltage with no unit is in volts up to a module's, and in millivolts from a cell's. Between, it could be either.
LARGEST_MODULE_V, CELL_MV = 100, (1000, 6000)
# How near to a whole number the logarithm of a ratio must be, for that to be a power of ten.
NEAR_DECADE = 0.05
UNIT_FIX = 'Name the unit in the header or in the setting `ingest.columns`, as current = "Current (mA)"'


class Scales(NamedTuple):
    """What to multiply each kind of column by, to get seconds, amperes and ampere-hours."""

    time: float = 1
    current: float = 1
    counter: float = 1


def settle_voltage(reading: Reading) -> None:
    """Converts a voltage that can only be in millivolts, and refuses one whose unit cannot be told."""
    sample = np.abs(thinned(reading.columns[VOLTAGE]))
    typical = quantile(sample[np.isfinite(sample)], 0.5)
    header, unitless = reading.headers[VOLTAGE], VOLTAGE in reading.unitless
    least_mv = CELL_MV[0] if unitless else 2 * CELL_MV[0]  # A pack may truly have 1,500 V.
    if least_mv < typical < CELL_MV[1]:
        reading.columns[VOLTAGE] = reading.columns[VOLTAGE] / 1000
        reading.note("voltage_unit", f"`{header}` is about {typical:.0f}, so it is read as millivolts.")
    elif unitless and typical > LARGEST_MODULE_V:
        raise RefusalError(f"`{header}` names no unit, and {typical:.4g} could be volts or millivolts. {UNIT_FIX}.")


def settle_ranges(reading: Reading, flow: Flow, counter: Counter) -> bool:
    """Corrects the current of steps in which it is a power of ten off, as the counter and the other steps show."""
    integrated, counted = (np.log10(flow.per_step(ah)) for ah in (flow.integrated, np.fmax(counter.rise, 0)))
    offset = counted - integrated
    is_known = np.isfinite(offset) & (flow.stops - flow.starts >= ROWS_TO_REFUTE)
    if not is_known.any():
        return False
    offset -= quantile(offset[is_known], 0.5)
    decades = np.where(is_known & (np.abs(offset - np.round(offset)) < NEAR_DECADE), np.round(offset), 0)
    if not decades.any():
        return False
    usual = median(integrated[is_known & (decades == 0)])
    decades[np.abs(integrated + decades - usual) > np.abs(integrated - usual)] = 0  # There the counter is wrong.
    if steps := np.count_nonzero(decades):
        reading.columns[CURRENT] = reading.columns[CURRENT] * 10.0 ** flow.per_row(decades)
        detail = f"`{reading.headers.get(CURRENT)}` changes its unit in some steps, as the counter shows; it is mended."
        reading.note("current_range", detail, "Check the channel's current ranges and the export.", int(steps))
    return bool(steps)


def settle_scales(reading: Reading, flow: Flow, counter: Counter | None, time_is_sure: bool, nominal: Nominal) -> bool:
    """Puts time, current and counters in the units that fit each other and a cell. Returns whether any has changed."""
    if not len(flow.starts):
        _require_units(reading)
        return False
    moved = flow.per_step(flow.integrated)
    longest = int(np.argmax(moved))
    # Pulses in one direction add up to one charge or discharge.
    capacity = float(np.add.reduceat(moved, run_starts(flow.direction[flow.starts])).max())
    hours = moved[longest] / float(np.mean(flow.amps[flow.starts[longest] : flow.stops[longest]]))
    ratio = counter_over_current(flow, counter) if counter else None
    unitless = Scales(
        TIME in reading.unitless, CURRENT in reading.unitless, bool(counter and reading.unitless & set(counter.names))
    )
    options = _options(unitless, time_is_sure, ratio)
    possible = [s for s in options if time_is_sure or hours * s.time <= LONGEST_STEP_H] or options
    capacities = {s: capacity * s.time * s.current for s in possible}
    # A declared unit is overruled only when the result is absurd.
    is_fast = quantile(thinned(flow.amps), 0.8) > FAST_C_RATE * capacity and not unitless.time
    largest: float = LARGEST_FAST_CELL_AH if is_fast else LARGEST_CELL_AH
    if capacity > COMMON_CELL_AH and (nominal_ah := nominal()):
        largest = 100 * nominal_ah
    possible = [s for s in possible if capacities[s] <= largest] or possible
    if all(_overruled(s, unitless) for s in possible) and (nominal_ah := nominal()):  # It says which unit is wrong.
        possible = _near_nominal(possible, capacities, nominal_ah)
    fewest = min(_overruled(s, unitless) for s in possible)
    best = [s for s in possible if _overruled(s, unitless) == fewest]
    if not _alike([capacities[s] for s in best]) and (nominal_ah := nominal()):
        best = _near_nominal(best, capacities, nominal_ah)
    if not _alike([capacities[s] for s in best]):
        raise _ambiguous(reading, sorted(capacities[s] for s in best))
    return _apply(reading, best[0], unitless)


def _near_nominal(options: list[Scales], capacities: dict[Scales, float], nominal_ah: float) -> list[Scales]:
    return [s for s in options if NOMINAL_RANGE[0] < capacities[s] / nominal_ah < NOMINAL_RANGE[1]] or options


def _options(unitless: Scales, time_is_sure: bool, ratio: float | None) -> list[Scales]:
    """The scales that would make the counter match the current, or all if none does. The likelier come first."""
    times: tuple[float, ...] = (1,) if time_is_sure else (1, 60, 3600, 1e-3)
    currents = (1, 1e-3, 1e-6) if unitless.current else (1, 1e-3, 1e3)
    if ratio is not None:
        ratio = 1 if not any(unitless) and 1 / SPARSE_ROWS_ERROR < ratio < SPARSE_ROWS_ERROR else ratio
        everything = (Scales(*s) for s in product(times, currents, (1, 1e-3) if unitless.counter else (1, 1e-3, 1e3)))
        if consistent := [
            s for s in everything if MATCHING[0] < ratio * s.counter / (s.time * s.current) < MATCHING[1]
        ]:
            return consistent
    times = times if unitless.time or time_is_sure else (1, 1e-3)
    return [Scales(time, current) for time, current in product(times, currents) if current <= 1]


def _overruled(scales: Scales, unitless: Scales) -> float:
    """How many named units the scales contradict. Milli-units under a plain label are the commoner mistake."""
    return sum(
        (1.5 if scale == 1e3 else 1) for scale, free in zip(scales, unitless, strict=True) if scale != 1 and not free
    )


def _alike(capacities: list[float]) -> bool:
    return max(capacities) <= 1.01 * min(capacities)


def _require_units(reading: Reading) -> None:
    if reading.unitless & {TIME, CURRENT}:
        raise _ambiguous(reading, [])


def _ambiguous(reading: Reading, capacities: list[float]) -> RefusalError:
    names = [f"`{reading.headers[name]}`" for name in (TIME, CURRENT) if name in reading.unitless]
    cause = f"No unit is given for {' and '.join(names)}" if names else "Its counters and its current differ in unit"
    spread = f", so a step could hold {capacities[0]:.3g} Ah or {capacities[-1]:.3g} Ah" if capacities else ""
    return RefusalError(f"{cause}{spread}. {UNIT_FIX}, or give the cell's nominal capacity in cells.csv.")


def _apply(reading: Reading, scales: Scales, unitless: Scales) -> bool:
    groups = ((TIME,), (CURRENT,), COUNTERS)
    for names, scale, was_unitless, unit in zip(groups, scales, unitless, ("s", "A", "Ah"), strict=True):
        for name in (name for name in names if name in reading.columns and (scale != 1 or was_unitless)):
            reading.columns[name] = reading.columns[name] * scale
            header = reading.headers.get(name, name)
            if was_unitless:
                detail = f"`{header}` is read in units of {scale:g} {unit}, which alone fit the file and the cell."
                reading.note("unit_inferred", detail)
            else:
                detail = f"The unit of `{header}` cannot be right; its values are multiplied by {scale:g}."
                reading.note("unit_corrected", detail, "Correct the export's units.")
    return scales != Scales()
