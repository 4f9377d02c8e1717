"""Cuts a cell's steps into cycles. A cycle is a charge, and the discharge after it.

A half cycle is one whole charge or discharge, which may take many steps. Its *main* steps are those that move more than
a trace of its charge. Wherever steps are grouped, `first` holds the index of each group's first step.
"""

import numpy as np

from fadecast.jobs.ingest.cycles.half_cycles import MAX_PULSE_S, HalfCycles, find_half_cycles
from fadecast.jobs.ingest.frames import length, run_starts
from fadecast.jobs.ingest.quantities import CAPACITY, CHARGE_CAPACITY
from fadecast.jobs.ingest.repair.sampling import mask_of, quantile
from fadecast.jobs.ingest.repair.steps import CONSTANT_VOLTAGE_BAND_V
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.units import HOUR_S

CHARGE = 1
DISCHARGE = -1
# A main step has at least this share of the charge of the largest in its half cycle. Only those give its voltages.
MAIN_STEP_SHARE = 0.005
# No cell is charged in less time than this.
MIN_CHARGE_S = 600
# A voltage is near a limit within this share of the cell's voltage range.
NEAR_LIMIT_SHARE = 0.1
# At rest the voltage recovers by less than this share of that range, unless the cell is empty.
RECOVERY_SHARE = 0.15
# Even in an empty cell, only a charge raises it by this share.
RECHARGED_SHARE = 0.5
# Currents or sizes within this factor of each other are alike.
SIMILAR_FACTOR = 1.5
# The top of the voltage range is this quantile of the steps' limits, which ignores a few spikes.
TOP_VOLTAGE_QUANTILE = 0.9


def cycles_from_steps(steps: Frame) -> tuple[Frame, Frame]:
    """Cut time-ordered steps into cycles. Return the cycles, and the discharge steps with their `cycle_index`."""
    if not length(steps):
        return {}, {}
    halves = find_half_cycles(steps)
    charges = _steps_of_half_cycles(steps, halves, CHARGE)
    discharges = _steps_of_half_cycles(steps, halves, DISCHARGE)
    if not length(discharges):
        return {}, {}
    opens_cycle = mask_of(run_starts(discharges["half"]), length(discharges))
    opens_cycle[_after_unlogged_charges(steps, discharges)] = True
    first = np.flatnonzero(opens_cycle)

    half = discharges["half"][first]
    follows_charge = (np.diff(half, prepend=-1) > 0) & (half > 0)
    cycles = _summarise_discharges(steps, discharges, first)
    cycles |= _summarise_charges(steps, charges, half - 1, follows_charge)
    cycles |= {"cycle": _number_cycles(discharges, first), "charged": follows_charge}
    if "start_unix_s" in discharges:
        discharge_start = discharges["start_unix_s"][first]
        cycles["start_time"] = np.fmin(cycles.pop("charge_start_time", discharge_start), discharge_start)
    return cycles, discharges | {"cycle_index": np.cumsum(opens_cycle) - 1}


def _steps_of_half_cycles(steps: Frame, halves: HalfCycles, direction: int) -> Frame:
    """Return the charge steps of the charge half cycles, or for `DISCHARGE` the discharge steps of the others.

    They gain three columns: `index` in `steps`, the index of their `half` cycle, and whether they are `main` steps.
    """
    indices = np.arange(halves.first[0], halves.last[-1] + 1)
    half = np.repeat(np.arange(len(halves.first)), halves.last - halves.first + 1)
    is_wanted = (halves.direction[half] == direction) & (steps["direction"][indices] == direction)
    indices, half = indices[is_wanted], half[is_wanted]
    # Only discharges have curves, which are the columns of two dimensions.
    names = [name for name, values in steps.items() if direction == DISCHARGE or values.ndim == 1]
    chosen = {name: steps[name].take(indices, axis=0) for name in names}
    starts = run_starts(half)
    largest_ah = np.maximum.reduceat(chosen["capacity_ah"], starts) if len(starts) else np.zeros(0)
    is_main = chosen["capacity_ah"] >= MAIN_STEP_SHARE * np.repeat(largest_ah, np.diff(starts, append=len(half)))
    return chosen | {"index": indices, "half": half, "main": is_main}


def _after_unlogged_charges(steps: Frame, discharges: Frame) -> Array:
    """Return the indices of the discharge steps that start a new cycle, although no charge was logged before them."""
    # Each pair of consecutive main steps in one half cycle, `before` and `after`, is examined.
    main = np.flatnonzero(discharges["main"])
    in_same_half = np.diff(discharges["half"][main]) == 0
    before, after = main[:-1][in_same_half], main[1:][in_same_half]
    if not len(after):
        return np.zeros(0, int)
    opening = main[np.searchsorted(discharges["half"][main], discharges["half"][after])]
    start_v, limit_v = discharges["start_v"], discharges["limit_v"]
    size_ah, current_a = discharges["capacity_ah"], discharges["current_a"]
    bottom_v = limit_v[main].min()
    range_v = max(quantile(steps["limit_v"], TOP_VOLTAGE_QUANTILE), start_v[main].max()) - bottom_v
    rise_share = (start_v[after] - limit_v[before]) / range_v
    is_empty = limit_v < bottom_v + NEAR_LIMIT_SHARE * range_v
    had_time = ~(_pauses_s(discharges, before, after) < MIN_CHARGE_S)
    is_renumbered = np.zeros(len(after), bool)
    if "cycler_cycle" in discharges:
        is_renumbered = discharges["cycler_cycle"][after] > discharges["cycler_cycle"][before]

    # Rows are missing, and the voltage has risen by more than a rest explains.
    spans_gap = (discharges["after_gap"][after] | discharges["before_gap"][before]) & had_time
    starts_as_high = start_v[after] > start_v[before] - NEAR_LIMIT_SHARE * range_v
    charged_in_gap = spans_gap & (rise_share > RECOVERY_SHARE) & (starts_as_high | ~is_empty[before])
    charged_in_gap |= discharges["after_gap"][after] & is_renumbered

    # No rows seem to be missing, but the cell is back where its discharge began.
    is_lasting = size_ah * HOUR_S > MAX_PULSE_S * current_a
    both_are_lasting = is_lasting[before] & is_lasting[after]
    similar_size = both_are_lasting & _are_alike(size_ah[before], size_ah[after])
    similar_load = similar_size | _are_alike(current_a[opening], current_a[after])
    is_back_at_top = start_v[after] > start_v[opening] - NEAR_LIMIT_SHARE * range_v
    begins_again = (both_are_lasting & similar_load) | (had_time & (similar_load | ~is_lasting[after]))
    begins_again &= is_back_at_top & (rise_share > RECHARGED_SHARE)

    # A discharge was aborted early, and the next starts from full under the same load, with no rest to explain that.
    same_current = _are_alike(current_a[before], current_a[after])
    had_no_rest = np.isnan(discharges["rest_v"][after]) if "rest_v" in discharges else True
    follows_abort = (
        is_back_at_top & (rise_share > RECOVERY_SHARE) & both_are_lasting & same_current & (is_renumbered | had_no_rest)
    )
    follows_abort &= discharges["index"][after] == discharges["index"][before] + 1

    # A log of one row per step shows no start voltage, only that the cell was emptied twice.
    emptied_twice = is_renumbered & similar_size & is_empty[before] & is_empty[after]
    return np.asarray(after[charged_in_gap | begins_again | follows_abort | emptied_twice])


def _are_alike(first: Array, second: Array) -> Array:
    """Return for each pair of positive values whether they are of about one size."""
    return np.asarray((first < SIMILAR_FACTOR * second) & (second < SIMILAR_FACTOR * first))


def _pauses_s(steps: Frame, before: Array, after: Array) -> Array:
    """Return the seconds from the end of each step `before` to the start of the one `after`, or NaN if unknown."""
    pauses_s = steps["start_s"][after] - steps["end_s"][before]
    pauses_s[pauses_s < 0] = np.nan
    if "start_unix_s" not in steps:
        return np.asarray(pauses_s)
    by_clock_s = steps["start_unix_s"][after] - steps["end_unix_s"][before]
    return np.where(by_clock_s >= 0, by_clock_s, pauses_s)


def _first_and_last_main(steps: Frame, first: Array) -> tuple[Array, Array]:
    """Return the index of the first and of the last step in each group that moves more than a trace of charge."""
    indices = np.arange(length(steps))
    opening = np.minimum.reduceat(np.where(steps["main"], indices, len(indices) - 1), first)
    closing = np.maximum.reduceat(np.where(steps["main"], indices, 0), first)
    return opening, closing


def _net_sum(all_steps: Frame, column: str, chosen: Frame, first: Array) -> Array:
    """Return a column's net total for each group of the `chosen` steps, which is never negative.

    Those of `all_steps` that lie within a group but run the other way, such as braking, are subtracted.
    """
    signed = np.append(all_steps[column] * all_steps["direction"], 0)
    starts = chosen["index"][first]
    stops = np.maximum.reduceat(chosen["index"], first) + 1
    sums = np.add.reduceat(signed, np.column_stack([starts, stops]).ravel())[::2]
    return np.asarray(np.maximum(sums * chosen["direction"][first], 0))


def _summarise_discharges(steps: Frame, discharges: Frame, first: Array) -> Frame:
    """Return each cycle's discharge columns, such as capacity, energy, mean current and cut-off voltage.

    `first` holds the index in `discharges` of each cycle's first step.
    """
    opening, closing = _first_and_last_main(discharges, first)
    weights = discharges["capacity_ah"]
    borders_hole = discharges["after_gap"] | (discharges["before_gap"] & ~mask_of(closing, len(weights)))
    last_steps = np.maximum.reduceat(discharges["index"], first)
    is_unfinished = discharges["before_gap"][closing] | steps["before_gap"][last_steps]
    # A log may end in the braking after a discharge's last step.
    ends_soon_after = steps["end_s"][-1] - steps["end_s"][last_steps[-1]] <= MAX_PULSE_S
    if steps["before_gap"][-1] and ends_soon_after and steps["source"][-1] == steps["source"][last_steps[-1]]:
        is_unfinished[-1] = True
    cycles = {
        CAPACITY: _net_sum(steps, "capacity_ah", discharges, first),
        "discharge_energy_wh": _net_sum(steps, "energy_wh", discharges, first),
        "discharge_current_a": _weighted_mean(discharges["current_a"], weights, first),
        "start_v": np.maximum.reduceat(discharges["start_v"] * discharges["main"], first),
        "cutoff_v": np.minimum.reduceat(discharges["limit_v"], first),
        "has_hole": np.logical_or.reduceat(borders_hole & discharges["main"], first),
        "unfinished": is_unfinished,
        "source": discharges["source"][closing],
    }
    if "temperature_c" in discharges:
        cycles["temperature_c"] = _weighted_mean(discharges["temperature_c"], weights, first)
    from_one_step = {
        "rest_v": ("rest_v", first),
        "resistance_ohm": ("resistance_ohm", opening),
        "cycler_cycle": ("cycler_cycle", opening),
        "end_time": ("end_unix_s", closing),
    }
    for name, (step_column, indices) in from_one_step.items():
        if step_column in discharges:
            cycles[name] = discharges[step_column][indices]
    return cycles


def _summarise_charges(steps: Frame, charges: Frame, halves: Array, has_charge: Array) -> Frame:
    """Return the charge columns of each cycle, such as its charge capacity, with NaN if it has no charge.

    `halves` holds the index of each cycle's charge half cycle.
    """
    if not has_charge.any():
        return {}
    first = run_starts(charges["half"])
    opening, closing = _first_and_last_main(charges, first)
    top_v = np.maximum.reduceat(charges["limit_v"], first)
    columns = {
        CHARGE_CAPACITY: _net_sum(steps, "capacity_ah", charges, first),
        "charge_energy_wh": _net_sum(steps, "energy_wh", charges, first),
        "top_v": top_v,
        "charge_end_current_a": charges["end_current_a"][closing],
    }
    if "constant_voltage_ah" in charges:
        # A charge may be logged in several steps, and only those that reach its top can hold the voltage there.
        top_of_step_v = np.repeat(top_v, np.diff(first, append=length(charges)))
        reaches_top = charges["limit_v"] >= top_of_step_v - CONSTANT_VOLTAGE_BAND_V
        held_ah = np.add.reduceat(charges["constant_voltage_ah"] * reaches_top, first)
        charged_ah = np.add.reduceat(charges["capacity_ah"], first)
        columns["constant_voltage_share"] = held_ah / np.where(charged_ah > 0, charged_ah, np.nan)
    if "start_unix_s" in charges:
        columns["charge_start_time"] = charges["start_unix_s"][opening]
    indices = np.minimum(np.searchsorted(charges["half"][first], halves), len(first) - 1)
    return {name: np.where(has_charge, values[indices], np.nan) for name, values in columns.items()}


def _weighted_mean(values: Array, weights: Array, first: Array) -> Array:
    """Return the weighted mean of the known values in each group. The groups begin at `first`."""
    is_known = ~np.isnan(values)
    total_weights = np.add.reduceat(weights * is_known, first)
    sums = np.add.reduceat(np.where(is_known, values, 0) * weights, first)
    return np.asarray(sums / np.where(total_weights > 0, total_weights, np.nan))


def _number_cycles(discharges: Frame, first: Array) -> Array:
    """Return each cycle's number in the cell's whole life.

    It rises by one, or by as much as the cycler's number has risen since the last discharge, so cycles that no log
    holds are counted. A restart of the cycler's count is ignored. So is a rise within one discharge, such as the loops
    of a drive profile give.
    """
    if "cycler_cycle" not in discharges:
        return np.arange(1.0, len(first) + 1)
    opening, closing = _first_and_last_main(discharges, first)
    at_start = discharges["cycler_cycle"][opening]
    at_previous_end = np.append(0, discharges["cycler_cycle"][closing[:-1]])
    return np.cumsum(np.fmax(at_start - at_previous_end, 1))
