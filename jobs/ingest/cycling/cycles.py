"""Cuts a cell's steps into cycles: a charge, and the discharge after it."""

import numpy as np

from jobs.ingest.cycling.curves import grid_between, on_grid
from jobs.ingest.cycling.sampling import marked, quantile
from schemas.frames import Array, Frame, length, run_starts

# A reversal of less than this share of the cell's capacity is a pulse or regeneration, not a new half cycle.
PULSE_SHARE = 0.02
GRID_ROUNDING_V = 0.05


def cut_cycles(steps: Frame) -> tuple[Frame, Frame]:
    """The cycles, and their discharge steps with each one's `cycle_place`. `steps` has `source`, and is in order."""
    if not length(steps):
        return {}, {}
    capacity_ah = _typical_capacity(steps)
    leg, leg_direction = _legs(steps, PULSE_SHARE * capacity_ah)
    steps = steps | {"leg": leg}
    charges, discharges = (_steps_of_legs(steps, leg_direction[leg], way) for way in (1, -1))
    if not length(discharges):
        return {}, {}
    opens = _opens_cycle(discharges, capacity_ah, _voltage_range(steps, capacity_ah))
    first = np.flatnonzero(opens)
    cycles = _summarise_discharges(discharges, first)
    legs = discharges["leg"][first]
    follows_charge = (np.diff(legs, prepend=-1) > 0) & (legs > 0)
    cycles |= {"charged": follows_charge, **_summarise_charges(charges, legs - 1, follows_charge)}
    if "start_unix_s" in discharges:
        began = discharges["start_unix_s"][first]
        cycles["start_time"] = np.fmin(cycles.pop("charge_start_time", began), began)
    cycles["cycle"] = _numbers(cycles.get("cycler_cycle"), len(first))
    return cycles, discharges | {"cycle_place": np.cumsum(opens) - 1}


def discharge_curves(cycles: Frame, discharges: Frame) -> Frame:
    """On a grid that the cell's first full cycle fixes, so that later data never moves it."""
    full = np.flatnonzero(cycles["kind"] != "partial")
    if not len(full):
        return {}
    high, low = (round(cycles[name][full[0]] / GRID_ROUNDING_V) * GRID_ROUNDING_V for name in ("start_v", "cutoff_v"))
    if high <= low:
        return {}
    grid = grid_between(high, low)
    by_step = on_grid(discharges["curve_ah"], discharges["curve_high_v"], discharges["curve_pitch_v"], grid)
    first = run_starts(discharges["cycle_place"])
    return {
        "cycle": cycles["cycle"][full],
        "voltage_high_v": np.full(len(full), round(high, 6)),
        "voltage_low_v": np.full(len(full), round(low, 6)),
        "capacity_ah": (by_step if len(first) == len(by_step) else np.add.reduceat(by_step, first))[full],
    }


def _typical_capacity(steps: Frame) -> float:
    """The size of half cycle in which most of the charge moves, however many pulses there are."""
    halves = np.sort(np.add.reduceat(steps["capacity_ah"], run_starts(steps["direction"])))
    sizes = np.sort(steps["capacity_ah"]) if len(halves) < 3 else halves
    return float(sizes[np.searchsorted(np.cumsum(sizes), 0.6 * sizes.sum())])


def _legs(steps: Frame, least_ah: float) -> tuple[Array, Array]:
    """Each step's leg, and each leg's direction. A leg runs from one turn of the state of charge to the next."""
    halves = run_starts(steps["direction"])
    moved = np.add.reduceat(steps["capacity_ah"] * steps["direction"], halves)
    turns, first_direction = np.arange(len(halves)), steps["direction"][0]
    if np.abs(moved).min() < least_ah:
        turns, first_direction = _turns(moved.tolist(), least_ah)
    leg = np.searchsorted(halves[turns], np.arange(length(steps)), "right") - 1
    return leg, first_direction * (-1) ** np.arange(len(turns))


def _turns(moved: list[float], least_ah: float) -> tuple[Array, float]:
    # Even a small opening top-up shows that the cell was full.
    direction = first_direction = -1.0 if moved[0] <= -least_ah else 1.0
    turns, level, extreme, after_extreme = [0], 0.0, 0.0, 0
    for half, amount in enumerate(moved):
        level += amount
        if (level - extreme) * direction >= 0:
            extreme, after_extreme = level, half + 1
        elif (extreme - level) * direction >= least_ah:
            turns.append(after_extreme)
            direction, extreme, after_extreme = -direction, level, half + 1
    return np.array(turns), first_direction


def _steps_of_legs(steps: Frame, leg_direction: Array, way: int) -> Frame:
    """`main` marks the steps large enough to speak for their leg's voltages."""
    rows = np.flatnonzero((leg_direction == way) & (steps["direction"] == way))
    chosen = {name: values.take(rows, axis=0) for name, values in steps.items() if way < 0 or values.ndim == 1}
    starts = run_starts(chosen["leg"])
    largest = np.maximum.reduceat(chosen["capacity_ah"], starts) if len(starts) else np.zeros(0)
    return chosen | {
        "main": chosen["capacity_ah"] >= 0.005 * np.repeat(largest, np.diff(starts, append=length(chosen)))
    }


def _voltage_range(steps: Frame, capacity_ah: float) -> float:
    large = steps["capacity_ah"] >= min(PULSE_SHARE * capacity_ah, steps["capacity_ah"].max())
    ends = np.concatenate([steps["start_v"][large], steps["limit_v"][large]])
    return quantile(ends, 0.9) - quantile(ends, 0.1)


def _opens_cycle(discharges: Frame, capacity_ah: float, range_v: float) -> Array:
    """Also where a discharge starts again from the top, because the charge between was not logged."""
    opens = np.zeros(length(discharges), bool)
    opens[run_starts(discharges["leg"])] = True
    main = np.flatnonzero(discharges["main"])
    before, after = main[:-1], main[1:]
    same_leg = discharges["leg"][before] == discharges["leg"][after]
    risen = discharges["start_v"][after] - discharges["limit_v"][before] > 0.15 * range_v
    unlogged = discharges["after_gap"][after] | discharges["before_gap"][before]
    whole = np.minimum(discharges["capacity_ah"][before], discharges["capacity_ah"][after]) > 0.3 * capacity_ah
    from_top = discharges["start_v"][after] > discharges["start_v"][before] - 0.1 * range_v
    restarts = risen & ((unlogged & (from_top | ~_at_bottom(discharges, before, range_v))) | (whole & from_top))
    if "cycler_cycle" in discharges:
        restarts |= discharges["after_gap"][after] & (
            discharges["cycler_cycle"][after] > discharges["cycler_cycle"][before]
        )
    opens[after[same_leg & restarts]] = True
    return opens


def _at_bottom(discharges: Frame, steps: Array, range_v: float) -> Array:
    """An empty cell's voltage recovers a long way in a rest."""
    return np.asarray(discharges["limit_v"][steps] < discharges["limit_v"].min() + 0.1 * range_v)


def _main_ends(steps: Frame, first: Array) -> tuple[Array, Array]:
    """The first and the last main step of each group."""
    places = np.arange(length(steps))
    opening = np.minimum.reduceat(np.where(steps["main"], places, len(places) - 1), first)
    return opening, np.maximum.reduceat(np.where(steps["main"], places, 0), first)


def _summarise_discharges(steps: Frame, first: Array) -> Frame:
    opening, closing = _main_ends(steps, first)
    weights = steps["capacity_ah"]
    capacity = np.add.reduceat(weights, first)
    holes = steps["after_gap"] | (steps["before_gap"] & ~marked(closing, len(weights)))
    cycles = {
        "discharge_capacity_ah": capacity,
        "discharge_energy_wh": np.add.reduceat(steps["energy_wh"], first),
        "discharge_current_a": _weighted_mean(steps["current_a"], weights, first),
        "start_v": steps["start_v"][opening],
        "cutoff_v": np.minimum.reduceat(steps["limit_v"], first),
        "has_hole": np.logical_or.reduceat(holes & steps["main"], first),
        "unfinished": steps["before_gap"][closing],
        "source": steps["source"][closing],
    }
    if "temperature_c" in steps:
        cycles["temperature_c"] = _weighted_mean(steps["temperature_c"], weights, first)
    picked = {
        "resistance_ohm": ("resistance_ohm", opening),
        "cycler_cycle": ("cycler_cycle", opening),
        "end_time": ("end_unix_s", closing),
    }
    return cycles | {name: steps[column][rows] for name, (column, rows) in picked.items() if column in steps}


def _summarise_charges(steps: Frame, legs: Array, wanted: Array) -> Frame:
    if not wanted.any() or not length(steps):
        return {}
    first = run_starts(steps["leg"])
    opening, closing = _main_ends(steps, first)
    charges = {
        "charge_capacity_ah": np.add.reduceat(steps["capacity_ah"], first),
        "charge_energy_wh": np.add.reduceat(steps["energy_wh"], first),
        "top_v": np.maximum.reduceat(steps["limit_v"], first),
        "charge_end_current_a": steps["end_current_a"][closing],
    }
    if "start_unix_s" in steps:
        charges["charge_start_time"] = steps["start_unix_s"][opening]
    places = np.minimum(np.searchsorted(steps["leg"][first], legs), len(first) - 1)
    return {name: np.where(wanted, values[places], np.nan) for name, values in charges.items()}


def _weighted_mean(values: Array, weights: Array, first: Array) -> Array:
    known = ~np.isnan(values)
    total = np.add.reduceat(weights * known, first)
    return np.asarray(np.add.reduceat(np.where(known, values, 0) * weights, first) / np.where(total > 0, total, np.nan))


def _numbers(cycler: Array | None, count: int) -> Array:
    """Counts on through restarts, and skips the cycles that the cycler ran but no log holds."""
    if cycler is None:
        return np.arange(1.0, count + 1)
    return np.cumsum(np.fmax(np.diff(cycler, prepend=0), 1))
