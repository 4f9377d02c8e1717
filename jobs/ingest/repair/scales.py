"""Finds the units of time, current and counters that fit each other and a real cell, whatever the headers say."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.headers.advice import mapping_setting
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import COUNTERS
from fadecast.jobs.ingest.repair.counters import CapacityCounter, counter_over_current
from fadecast.jobs.ingest.repair.flow import Flow
from fadecast.jobs.ingest.repair.sampling import quantile, subsample
from fadecast.schemas.measurement_columns import CURRENT, TIME
from fadecast.schemas.units import HOUR_S

# Beyond these a step or a cell is absurd, and a unit must be wrong.
MAX_STEP_H = 500
MAX_CELL_AH = 1500
ABSURD_OVER_NOMINAL = 100
# Larger cells than this are built for storage, and are not cycled at such a rate.
MAX_FAST_CELL_AH = 600
FAST_C_RATE = 1.1
# The current that is compared with that rate is this quantile, which lies above the rests.
WORKING_CURRENT_QUANTILE = 0.8
# Above this, a capacity is checked against the nominal one.
COMMON_CELL_AH = 20
# The shares of its nominal capacity that a cell may give.
NOMINAL_RANGE = (0.45, 1.35)
# Sparse rows of a changing load can be this factor from the counter, and no mistake in a unit is so small.
SPARSE_ROWS_ERROR = 8
# Counter and current are in matching units if the one is within these multiples of the other.
MATCHING_RANGE = (0.6, 1.6)
# Two choices of units are the same to the user if their capacities are within this factor.
SAME_CAPACITY = 1.01
# Milli-units under a plain label are a commoner mistake than plain units under a milli-label.
COST_OF_SCALING_UP = 1.5
TIME_UNITS = {1: "s", 60: "min", HOUR_S: "h", 1e-3: "ms"}
CURRENT_UNITS = {1: "A", 1e-3: "mA", 1e-6: "uA"}
MAX_CHOICES_OFFERED = 4


class Scales(NamedTuple):
    """What to multiply each kind of column by, to get seconds, amperes and ampere-hours."""

    time: float = 1
    current: float = 1
    counter: float = 1


class Unitless(NamedTuple):
    """Which kinds of column name no unit."""

    time: bool = False
    current: bool = False
    counter: bool = False


@dataclass(frozen=True)
class ScaleChoice:
    """The unit scales chosen for a log, and which of its columns named no unit."""

    scales: Scales
    unitless: Unitless
    uses_nominal: bool
    """Whether the log alone left the choice open, so that it depended on the nominal capacity."""


def choose_scales(
    log: RawTable, flow: Flow, counter: CapacityCounter | None, is_time_unit_known: bool, nominal_ah: float | None
) -> ScaleChoice:
    """Choose factors that convert a log's time, current and counters to consistent, plausible units.

    Of the choices that fit, the one that overrules the fewest named units wins. Refuse the log if that is still
    ambiguous.
    """
    if not len(flow.starts):
        if log.unitless & {TIME, CURRENT}:
            raise _ambiguous_units(log, {Scales(): 0.0}, nominal_ah)
        return ScaleChoice(Scales(), Unitless(), uses_nominal=False)
    is_counter_unitless = bool(counter and log.unitless & set(counter.names))
    unitless = Unitless(TIME in log.unitless, CURRENT in log.unitless, is_counter_unitless)
    capacity, hours = _largest_charge_and_duration(flow)
    options = _consistent_scales(unitless, is_time_unit_known, counter_over_current(flow, counter) if counter else None)
    options = [scales for scales in options if is_time_unit_known or hours * scales.time <= MAX_STEP_H] or options
    capacities = {scales: capacity * scales.time * scales.current for scales in options}

    # A named unit is overruled only when the result is absurd.
    uses_nominal = capacity > COMMON_CELL_AH
    if uses_nominal and nominal_ah:
        largest_ah = ABSURD_OVER_NOMINAL * nominal_ah
    elif not unitless.time and quantile(subsample(flow.amps), WORKING_CURRENT_QUANTILE) > FAST_C_RATE * capacity:
        largest_ah = MAX_FAST_CELL_AH
    else:
        largest_ah = MAX_CELL_AH
    capacities = {scales: ah for scales, ah in capacities.items() if ah <= largest_ah} or capacities

    if all(_cost_of_overruling(scales, unitless) for scales in capacities):  # The nominal says which unit is wrong.
        uses_nominal = True
        capacities = _near_nominal(capacities, nominal_ah)
    lowest_cost = min(_cost_of_overruling(scales, unitless) for scales in capacities)
    capacities = {
        scales: ah for scales, ah in capacities.items() if _cost_of_overruling(scales, unitless) == lowest_cost
    }
    if not _are_alike(capacities):
        uses_nominal = True
        capacities = _near_nominal(capacities, nominal_ah)
    if not _are_alike(capacities):
        raise _ambiguous_units(log, capacities, nominal_ah)
    return ScaleChoice(next(iter(capacities)), unitless, uses_nominal)


def apply_scales(log: RawTable, choice: ScaleChoice) -> RawTable:
    """Return the log in seconds, amperes and ampere-hours, with a finding for each unit inferred or changed."""
    groups = zip(((TIME,), (CURRENT,), COUNTERS), choice.scales, choice.unitless, ("s", "A", "Ah"), strict=True)
    for names, scale, is_unitless, unit in groups:
        if scale == 1 and not is_unitless:
            continue
        for name in (name for name in names if name in log.columns):
            header = log.headers.get(name, name)
            if is_unitless:
                detail = f"`{header}` is read in units of {scale:g} {unit}, which alone fit the file and the cell."
                finding = Finding.info("unit_inferred", detail)
            else:
                detail = f"The unit of `{header}` cannot be right; its values are multiplied by {scale:g}."
                finding = Finding.warning("unit_corrected", detail, "Correct the export's units.")
            log = log.with_columns({name: log.columns[name] * scale}).with_findings(finding)
    return log


def _largest_charge_and_duration(flow: Flow) -> tuple[float, float]:
    """Return the charge of the log's largest charge or discharge, and the duration of its largest step.

    They are in Ah and hours if the log's units are right, which is yet to be decided.
    """
    moved = flow.sum_per_step(flow.integrated)
    largest = int(np.argmax(moved))
    hours = moved[largest] / float(np.mean(flow.amps[flow.starts[largest] : flow.stops[largest]]))
    # Pulses in one direction add up to one charge or discharge.
    return float(np.add.reduceat(moved, run_starts(flow.direction[flow.starts])).max()), hours


def _consistent_scales(unitless: Unitless, is_time_unit_known: bool, ratio: float | None) -> list[Scales]:
    """Return the unit scales under which the counter matches the integrated current, the likeliest first.

    If none does, or the log has no counter, return the plausible scales of time and current alone. `ratio` is the
    counter's rise over the integrated current, or None if the log has no counter.
    """
    times = [1.0] if is_time_unit_known else list(TIME_UNITS)
    currents = list(CURRENT_UNITS) if unitless.current else [1, 1e-3, 1e3]
    counters = [1, 1e-3] if unitless.counter else [1, 1e-3, 1e3]
    if ratio is not None:
        if not any(unitless) and 1 / SPARSE_ROWS_ERROR < ratio < SPARSE_ROWS_ERROR:
            ratio = 1
        consistent = [
            Scales(time, current, counter)
            for time, current, counter in product(times, currents, counters)
            if MATCHING_RANGE[0] < ratio * counter / (time * current) < MATCHING_RANGE[1]
        ]
        if consistent:
            return consistent
    if not unitless.time and not is_time_unit_known:
        times = [1, 1e-3]
    return [Scales(time, current) for time, current in product(times, currents) if current <= 1]


def _cost_of_overruling(scales: Scales, unitless: Unitless) -> float:
    """Return a penalty for the scales: 1 for each unit in the headers that they contradict.

    Scaling up by 1,000 costs `COST_OF_SCALING_UP` instead, since a header is seldom wrong in that direction.
    """
    overruled = (scale for scale, is_unitless in zip(scales, unitless, strict=True) if scale != 1 and not is_unitless)
    return sum(COST_OF_SCALING_UP if scale == 1e3 else 1 for scale in overruled)


def _near_nominal(capacities: dict[Scales, float], nominal_ah: float | None) -> dict[Scales, float]:
    """Return the options whose capacity fits the nominal one, or all of them if none does or there is none."""
    if not nominal_ah:
        return capacities
    low, high = NOMINAL_RANGE
    return {scales: ah for scales, ah in capacities.items() if low < ah / nominal_ah < high} or capacities


def _are_alike(capacities: dict[Scales, float]) -> bool:
    """Return whether all options give the same capacity."""
    return max(capacities.values()) <= SAME_CAPACITY * min(capacities.values())


def _ambiguous_units(log: RawTable, capacities: dict[Scales, float], nominal_ah: float | None) -> RefusalError:
    """Return the refusal of a log whose units cannot be told. It offers a mapping for each option.

    `capacities` holds the largest step's charge under each option, which helps the user to choose.
    """
    unitless = [name for name in (TIME, CURRENT) if name in log.unitless]
    or_nominal = "" if nominal_ah else " Or give the cell's nominal capacity in cells.csv."
    if not unitless:
        low, high = min(capacities.values()), max(capacities.values())
        return RefusalError(
            f"Its counters and its current differ in unit, so a step could hold {low:.3g} Ah or {high:.3g} Ah. "
            f"Correct the unit in the header.{or_nominal}"
        )
    choices = []
    for scales, ah in list(capacities.items())[:MAX_CHOICES_OFFERED]:
        known_names = {
            TIME: f"Test time ({TIME_UNITS[scales.time]})",
            CURRENT: f"Current ({CURRENT_UNITS.get(scales.current)})",
        }
        line = mapping_setting({log.headers[name]: known_names[name] for name in unitless})
        choices.append(f"`{line}` if its largest step holds {ah:.3g} Ah" if ah else f"`{line}`, with the true units")
    headers = " and ".join(f"`{log.headers[name]}`" for name in unitless)
    return RefusalError(
        f"No unit is given for {headers}. Name it in the header, or set `ingest.columns` under [ingest]: "
        f"{'; '.join(choices)}.{or_nominal}"
    )
