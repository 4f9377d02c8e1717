"""The cycle-by-voltage map that `pyramid` reads: how the discharge curve has moved since early life."""

import numpy as np

from fadecast.lstm.fade.history import Integers, Reals, VoltageCurves

CURVE_ROWS = 6
CURVE_POINTS = 32
FEWEST_CURVES = CURVE_ROWS + 1
SMALL_SHIFT = 0.005
CURVE_FACTS = ("log_spread", "log_deepest", "log_mean", "late_log_spread", "log_cycles", "skew", "kurtosis")


def voltage_features(curves: VoltageCurves, origin_cycles: Integers) -> tuple[Reals, dict[str, Reals]]:
    """The map at each origin, [origins, rows, points], and facts about it. NaN where too few curves precede."""
    maps = np.full((len(origin_cycles), CURVE_ROWS, CURVE_POINTS), np.nan)
    facts = np.full((len(origin_cycles), len(CURVE_FACTS)), np.nan)
    whole = np.isfinite(curves.soh).all(axis=1)
    cycle = curves.cycle[whole]
    counts = np.searchsorted(cycle, origin_cycles, side="right")
    if counts.max(initial=0) >= FEWEST_CURVES:
        soh = on_working_range(curves.voltage_v, curves.soh[whole])
        for count in np.unique(counts[counts >= FEWEST_CURVES]):
            shifts = shifts_since_start(soh[:count])
            maps[counts == count] = np.arcsinh(shifts / SMALL_SHIFT)
            facts[counts == count] = describe(shifts, cycle[count - 1] - cycle[0])
    return maps, {f"curves:{name}": facts[:, place] for place, name in enumerate(CURVE_FACTS)}


def on_working_range(voltage_v: Reals, soh: Reals) -> Reals:
    """The curves at even voltages, high to low, across the range in which this cell first delivered its charge."""
    order = np.argsort(-voltage_v)
    voltage_v, soh = voltage_v[order], soh[:, order]
    first = np.maximum.accumulate(np.median(soh[:FEWEST_CURVES], axis=0))
    high, low = np.interp(np.array([0.02, 0.99]) * first[-1], first, voltage_v)
    places = np.interp(-np.linspace(high, low, CURVE_POINTS), -voltage_v, np.arange(len(voltage_v)))
    left = np.minimum(places.astype(int), len(voltage_v) - 2)
    resampled: Reals = soh[:, left] + (places - left) * (soh[:, left + 1] - soh[:, left])
    return resampled


def shifts_since_start(soh: Reals) -> Reals:
    """The median curve of each stretch of cycles, less that of the first. Medians mask bad cycles."""
    start, *later = (np.median(stretch, axis=0) for stretch in np.array_split(soh, CURVE_ROWS + 1))
    shifts: Reals = np.array(later) - start
    return shifts


def describe(shifts: Reals, cycles: int) -> Reals:
    last, late = shifts[-1], shifts[-1] - shifts[CURVE_ROWS // 2 - 1]
    sizes = np.array([last.std(), np.abs(last).max(), np.abs(last).mean(), late.std(), cycles])
    standard = (last - last.mean()) / (last.std() + 1e-9)
    return np.append(np.log(sizes + 1e-5), [np.mean(standard**3), np.mean(standard**4)])
