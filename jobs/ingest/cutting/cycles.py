"""Cuts a cell's steps into cycles: a charge, and the discharge after it."""

import numpy as np

from fadecast.jobs.ingest.cutting.halves import LONGEST_PULSE_S, half_cycles
from fadecast.jobs.ingest.mending.sampling import marked, quantile
from fadecast.jobs.ingest.mending.steps import CONSTANT_VOLTAGE_BAND_V
from fadecast.schemas.frames import Array, Frame, length, run_starts

# Steps under this share of the largest in their half cycle do not speak for its voltages.
MAIN_STEP = 0.005
# No cell is charged in less time than this.
SHORTEST_CHARGE_S = 600
# Shares of the cell's voltage range: near one of its ends; more than a rest brings back, unless the cell is empty;
# and so much that even then it takes a charge.
NEAR, RECOVERY, RECHARGED = 0.1, 0.15, 0.5
# Currents or sizes within this factor of each other are alike.
ALIKE = 1.5


def cut_cycles(steps: Frame) -> tuple[Frame, Frame]:
    """The cycles, and their discharge steps with each one's `cycle_place`. `steps` has `source`, and is in order."""
    if not length(steps):
        return {}, {}
    half_first, half_last, half_direction = half_cycles(steps)
    charges, discharges = (_steps_of_halves(steps, half_first, half_last, half_direction, way) for way in (1, -1))
    if not length(discharges):
        return {}, {}
    opens = marked(run_starts(discharges["half"]), length(discharges))
    opens[_after_unlogged_charges(steps, discharges)] = True
    first = np.flatnonzero(opens)
    cycles = _summarise_discharges(steps, discharges, first)
    halves = discharges["half"][first]
    follows_charge = (np.diff(halves, prepend=-1) > 0) & (halves > 0)
    cycles |= {"charged": follows_charge, **_summarise_charges(steps, charges, halves - 1, follows_charge)}
    if "start_unix_s" in discharges:
        began = discharges["start_unix_s"][first]
        cycles["start_time"] = np.fmin(cycles.pop("charge_start_time", began), began)
    cycles["cycle"] = _numbers(discharges, first)
    return cycles, discharges | {"cycle_place": np.cumsum(opens) - 1}


def _steps_of_halves(steps: Frame, first: Array, last: Array, direction: Array, way: int) -> Frame:
    """The steps that run `way` in the half cycles that do, each with its `place` in `steps` and its `half`."""
    places = np.arange(first[0], last[-1] + 1)
    half = np.repeat(np.arange(len(first)), last - first + 1)
    wanted = (direction[half] == way) & (steps["direction"][places] == way)
    places, half = places[wanted], half[wanted]
    chosen = {name: values.take(places, axis=0) for name, values in steps.items() if way < 0 or values.ndim == 1}
    starts = run_starts(half)
    largest = np.maximum.reduceat(chosen["capacity_ah"], starts) if len(starts) else np.zeros(0)
    largest = np.repeat(largest, np.diff(starts, append=len(half)))
    return chosen | {
        "place": places,
        "half": half,
        "main": chosen["capacity_ah"] >= MAIN_STEP * largest,
    }


def _after_unlogged_charges(steps: Frame, discharges: Frame) -> Array:
    """The discharge steps that start a new cycle although no charge was logged before them."""
    main = np.flatnonzero(discharges["main"])
    same_half = np.diff(discharges["half"][main]) == 0
    before, after = main[:-1][same_half], main[1:][same_half]
    if not len(after):
        return main[:0]
    start_v, limit_v, size = discharges["start_v"], discharges["limit_v"], discharges["capacity_ah"]
    bottom_v = limit_v[main].min()
    range_v = max(quantile(steps["limit_v"], 0.9), start_v[main].max()) - bottom_v
    risen = (start_v[after] - limit_v[before]) / range_v
    was_empty = limit_v[before] < bottom_v + NEAR * range_v
    pause_s = _pauses(discharges, before, after)
    had_time = ~(pause_s < SHORTEST_CHARGE_S)
    renumbered = np.zeros(len(after), bool)
    if "cycler_cycle" in discharges:
        renumbered = discharges["cycler_cycle"][after] > discharges["cycler_cycle"][before]

    # Rows are missing, and the voltage has risen by more than a rest explains.
    in_gap = (discharges["after_gap"][after] | discharges["before_gap"][before]) & had_time
    starts_as_high = start_v[after] > start_v[before] - NEAR * range_v
    over_gap = in_gap & (risen > RECOVERY) & (starts_as_high | ~was_empty)
    over_gap |= discharges["after_gap"][after] & renumbered

    # No rows seem to be missing, but the cell is back where its discharge began.
    opening = main[np.searchsorted(discharges["half"][main], discharges["half"][after])]
    is_lasting = size * 3600 > LONGEST_PULSE_S * discharges["current_a"]
    both_last = is_lasting[before] & is_lasting[after]
    like_size = both_last & _alike(size[before], size[after])
    like_load = like_size | _alike(discharges["current_a"][opening], discharges["current_a"][after])
    from_top = (start_v[after] > start_v[opening] - NEAR * range_v) & (risen > RECHARGED)
    begins_again = from_top & ((both_last & like_load) | (had_time & (like_load | ~is_lasting[after])))
    # A log of one row per step shows no start voltage, only that the cell was emptied twice.
    emptied_twice = renumbered & like_size & was_empty & (limit_v[after] < bottom_v + NEAR * range_v)
    return np.asarray(after[over_gap | begins_again | emptied_twice])


def _alike(first: Array, second: Array) -> Array:
    return np.asarray((first < ALIKE * second) & (second < ALIKE * first))


def _pauses(steps: Frame, before: Array, after: Array) -> Array:
    """Seconds from the end of each step `before` to the start of the one `after`. NaN where time starts again."""
    pause_s = steps["start_s"][after] - steps["end_s"][before]
    pause_s[pause_s < 0] = np.nan
    if "start_unix_s" in steps:
        by_clock = steps["start_unix_s"][after] - steps["end_unix_s"][before]
        return np.where(by_clock >= 0, by_clock, pause_s)
    return np.asarray(pause_s)


def _main_ends(steps: Frame, first: Array) -> tuple[Array, Array]:
    """The first and the last main step of each group."""
    places = np.arange(length(steps))
    opening = np.minimum.reduceat(np.where(steps["main"], places, len(places) - 1), first)
    return opening, np.maximum.reduceat(np.where(steps["main"], places, 0), first)


def _net(steps: Frame, column: str, group: Frame, first: Array) -> Array:
    """The sum of `column` over each group of steps, less that of the steps between them that run the other way."""
    signed = np.append(steps[column] * steps["direction"], 0)
    starts, stops = group["place"][first], np.maximum.reduceat(group["place"], first) + 1
    sums = np.add.reduceat(signed, np.column_stack([starts, stops]).ravel())[::2]
    return np.asarray(np.maximum(sums * group["direction"][first], 0))


def _summarise_discharges(steps: Frame, discharges: Frame, first: Array) -> Frame:
    opening, closing = _main_ends(discharges, first)
    weights = discharges["capacity_ah"]
    holes = discharges["after_gap"] | (discharges["before_gap"] & ~marked(closing, len(weights)))
    last_places = np.maximum.reduceat(discharges["place"], first)
    # A log may end in the braking after a discharge's last step.
    ends_log = steps["before_gap"][-1] & (steps["end_s"][-1] - steps["end_s"][last_places[-1]] <= LONGEST_PULSE_S)
    unfinished = discharges["before_gap"][closing] | steps["before_gap"][last_places]
    unfinished[-1] |= ends_log and steps["source"][-1] == steps["source"][last_places[-1]]
    cycles = {
        "discharge_capacity_ah": _net(steps, "capacity_ah", discharges, first),
        "discharge_energy_wh": _net(steps, "energy_wh", discharges, first),
        "discharge_current_a": _weighted_mean(discharges["current_a"], weights, first),
        "start_v": np.maximum.reduceat(discharges["start_v"] * discharges["main"], first),
        "cutoff_v": np.minimum.reduceat(discharges["limit_v"], first),
        "has_hole": np.logical_or.reduceat(holes & discharges["main"], first),
        "unfinished": unfinished,
        "source": discharges["source"][closing],
    }
    if "temperature_c" in discharges:
        cycles["temperature_c"] = _weighted_mean(discharges["temperature_c"], weights, first)
    picked = {
        "rest_v": ("rest_v", first),
        "resistance_ohm": ("resistance_ohm", opening),
        "cycler_cycle": ("cycler_cycle", opening),
        "end_time": ("end_unix_s", closing),
    }
    return cycles | {name: discharges[column][rows] for name, (column, rows) in picked.items() if column in discharges}


def _summarise_charges(steps: Frame, charges: Frame, halves: Array, wanted: Array) -> Frame:
    """The columns of each cycle's charge, which is the half cycle numbered in `halves`. NaN where not `wanted`."""
    if not wanted.any():
        return {}
    first = run_starts(charges["half"])
    opening, closing = _main_ends(charges, first)
    columns = {
        "charge_capacity_ah": _net(steps, "capacity_ah", charges, first),
        "charge_energy_wh": _net(steps, "energy_wh", charges, first),
        "top_v": np.maximum.reduceat(charges["limit_v"], first),
        "charge_end_current_a": charges["end_current_a"][closing],
    }
    if "constant_voltage_ah" in charges:
        # A charge may be logged in several steps, and only those that reach its top can hold the voltage there.
        top_v = np.repeat(columns["top_v"], np.diff(first, append=length(charges)))
        held_ah = charges["constant_voltage_ah"] * (charges["limit_v"] >= top_v - CONSTANT_VOLTAGE_BAND_V)
        charged_ah = np.add.reduceat(charges["capacity_ah"], first)
        columns["constant_voltage_share"] = np.add.reduceat(held_ah, first) / np.where(
            charged_ah > 0, charged_ah, np.nan
        )
    if "start_unix_s" in charges:
        columns["charge_start_time"] = charges["start_unix_s"][opening]
    places = np.minimum(np.searchsorted(charges["half"][first], halves), len(first) - 1)
    return {name: np.where(wanted, values[places], np.nan) for name, values in columns.items()}


def _weighted_mean(values: Array, weights: Array, first: Array) -> Array:
    known = ~np.isnan(values)
    total = np.add.reduceat(weights * known, first)
    return np.asarray(np.add.reduceat(np.where(known, values, 0) * weights, first) / np.where(total > 0, total, np.nan))


def _numbers(discharges: Frame, first: Array) -> Array:
    """Counts on through restarts, and skips the cycles that the cycler ran but no log holds.

    Numbers that pass within one discharge, as the loops of a drive profile do, are no cycles.
    """
    if "cycler_cycle" not in discharges:
        return np.arange(1.0, len(first) + 1)
    opening, closing = (discharges["cycler_cycle"][places] for places in _main_ends(discharges, first))
    return np.cumsum(np.fmax(opening - np.append(0, closing[:-1]), 1))
