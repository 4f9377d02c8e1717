"""What a fleet may know of a cell besides its capacities: conditions, labels, other columns and voltage curves."""

import numpy as np

from fadecast.lstm.fade.features import Origins
from fadecast.lstm.fade.history import CellHistory, Integers, Reals
from fadecast.lstm.fade.level import row_medians, smoothed, windows
from fadecast.lstm.fade.targets import HORIZONS, scale_drop
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS, voltage_features

LABEL, CHANNEL, CURVES = "label:", "channel:", "curves:"


def further_features(history: CellHistory, readings: Integers, with_curves: bool) -> tuple[dict[str, Reals], Reals]:
    """By name, what this cell has at each origin; and its map of voltage curves. NaN marks what is unknown."""
    count = len(readings)
    features = {f"condition:{name}": np.full(count, value) for name, value in history.conditions.items()}
    features |= {f"{LABEL}{label}={value}": np.ones(count) for label, value in history.labels.items()}
    for name, values in history.channels.items():
        features |= _channel_features(name, history.cycle, values, readings)
    if not with_curves or history.curves is None:
        return features, np.full((count, CURVE_ROWS, CURVE_POINTS), np.nan)
    curves, about_curves = voltage_features(history.curves, history.cycle[readings])
    return features | about_curves, curves


def with_missing(features: dict[str, Reals], names: list[str], count: int) -> dict[str, Reals]:
    """The features of these names. A label that the cell lacks is zero, and anything else NaN."""
    return {name: features.get(name, np.full(count, 0 if name.startswith(LABEL) else np.nan)) for name in names}


def channel_level(values: Reals) -> Reals:
    """A trailing median of the last five values that were measured, held through gaps. NaN before the first."""
    known = np.isfinite(values)
    if not known.any():
        return np.full(len(values), np.nan)
    medians = row_medians(windows(values[known].astype(np.float64), 4, 0))
    return np.append(np.nan, medians).take(np.cumsum(known))


def positive_level(values: Reals) -> Reals:
    """The level of a further target. Cyclers write zero where they did not measure."""
    return channel_level(np.where(values > 0, values, np.nan))


def further_drops(history: CellHistory, channel: str, origins: Origins) -> Reals:
    """[origins, horizons], scaled: the log of a channel's present value over its later one. NaN where unknown."""
    values = history.channels.get(channel, np.full(len(history.cycle), np.nan))
    ahead = history.cycle[origins.readings, None] + HORIZONS * origins.age[:, None]
    if not (known := values > 0).any():
        return np.full(ahead.shape, np.nan)
    later = np.interp(ahead, history.cycle[known], smoothed(values[known]), left=np.nan, right=np.nan)
    return scale_drop(np.log(positive_level(values)[origins.readings, None] / later))


def _channel_features(name: str, cycle: Integers, values: Reals, readings: Integers) -> dict[str, Reals]:
    """A channel's recent value, and how far it has moved since the start and of late."""
    level = channel_level(values)
    known = np.isfinite(level)
    trace = Trace((cycle - cycle[0]).astype(np.float64), np.nan_to_num(np.where(known, level, level[known.argmax()])))
    origins = Origins(Traces([trace]), np.zeros_like(readings), readings)
    start, _, earlier, recent = origins.means(np.array([1, 0.85, 0.4, 0.15, 0])).T
    parts = {"now": recent, "since_start": recent - start, "of_late": recent - earlier}
    return {f"{CHANNEL}{name}:{part}": np.where(known[readings], value, np.nan) for part, value in parts.items()}
