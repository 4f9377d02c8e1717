"""What only a tuned network reads of a cell: its labels, its further targets so far, and the map of its curves."""

from collections.abc import Collection

import numpy as np

from fadecast.lstm.fade.cleaning import row_medians, smoothed, windows
from fadecast.lstm.fade.features import SCALED_LIMIT
from fadecast.lstm.fade.history import CellHistory, Integers, Reals
from fadecast.lstm.fade.pool import Observation
from fadecast.lstm.fade.targets import HORIZONS, scale_fade
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.fade.voltage import shift_maps
from fadecast.lstm.networks.arrays import Floats

LABEL, CHANNEL = "label:", "channel:"


def further_features(history: CellHistory, readings: Integers, targets: Collection[str]) -> dict[str, Reals]:
    """Returns by name what this cell has at each of its `readings`. NaN marks what is unknown."""
    count = len(readings)
    features = {f"condition:{name}": np.full(count, value) for name, value in history.conditions.items()}
    features |= {f"{LABEL}{label}={value}": np.ones(count) for label, value in history.labels.items()}
    for name in targets:
        if name in history.channels:
            features |= _channel_features(name, history.cycle, history.channels[name], readings)
    return features


def named_features(seen: Observation, names: Collection[str]) -> dict[str, Reals]:
    """Returns the features of these names at every origin. A label that a cell lacks is zero, and all else NaN."""
    targets = {name.removeprefix(CHANNEL).rpartition(":")[0] for name in names if name.startswith(CHANNEL)}
    columns: dict[str, list[Reals]] = {name: [] for name in names}
    for history, readings in zip(seen.histories, seen.readings, strict=True):
        features = further_features(history, readings, targets)
        for name, parts in columns.items():
            missing = 0 if name.startswith(LABEL) else np.nan
            parts.append(features.get(name, np.full(len(readings), missing)))
    return {name: np.concatenate(parts) for name, parts in columns.items()}


def curve_inputs(seen: Observation) -> Floats:
    """Returns the map of each origin's discharge curves, as [origins, rows, points]. It is zero without any."""
    maps = np.concatenate([shift_maps(*cell) for cell in zip(seen.histories, seen.readings, strict=True)])
    inputs: Floats = np.nan_to_num(np.clip(maps, -SCALED_LIMIT, SCALED_LIMIT)).astype(np.float32)
    return inputs


def present_value(values: Reals) -> Reals:
    """A further target at each reading. Cyclers write zero where they did not measure."""
    return _trailing_median(np.where(values > 0, values, np.nan))


def further_fades(history: CellHistory, readings: Integers, channel: str) -> Reals:
    """[origins, horizons], scaled: the log of a channel's present value over its later one. NaN where unknown."""
    values, origin = history.channels.get(channel, np.zeros(len(history.cycle))), history.cycle[readings, None]
    ahead = origin + HORIZONS * (origin - history.cycle[0] + 1)
    if not (known := values > 0).any():
        return np.full(ahead.shape, np.nan)
    later = np.interp(ahead, history.cycle[known], smoothed(values[known]), left=np.nan, right=np.nan)
    return scale_fade(np.log(present_value(values)[readings, None] / later))


def _trailing_median(values: Reals) -> Reals:
    """Of the last five values that were measured, held through gaps. NaN before the first."""
    known = np.isfinite(values)
    medians = row_medians(windows(values[known].astype(np.float64), 4, 0)) if known.any() else np.empty(0)
    return np.append(np.nan, medians).take(np.cumsum(known))


def _channel_features(name: str, cycle: Integers, values: Reals, readings: Integers) -> dict[str, Reals]:
    """A channel's recent value, and how far it has moved since the start and of late."""
    median, elapsed = _trailing_median(values), (cycle - cycle[0]).astype(np.float64)
    known = np.isfinite(median)
    traces = Traces([Trace(elapsed, np.nan_to_num(np.where(known, median, median[known.argmax()])))])
    edges = elapsed[readings, None] * np.array([0, 0.15, 0.6, 0.85, 1])
    start, _, earlier, recent = traces.means(np.zeros_like(readings), edges).T
    parts = {"now": recent, "since_start": recent - start, "of_late": recent - earlier}
    return {f"{CHANNEL}{name}:{part}": np.where(known[readings], value, np.nan) for part, value in parts.items()}
