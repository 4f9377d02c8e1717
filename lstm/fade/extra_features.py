"""The inputs that only a tuned network reads: a cell's labels, its declared conditions, and the map of its curves."""

from collections.abc import Collection

import numpy as np

from fadecast.lstm.fade.features import SCALED_LIMIT
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.pool import Observation
from fadecast.lstm.fade.voltage import shift_maps
from fadecast.schemas.arrays import Floats, Reals

# The name of each feature starts with one of these.
LABEL, CONDITION = "label:", "condition:"


def extra_features(history: CellHistory) -> dict[str, float]:
    """Returns by name each condition that the cell declares, and a 1 for each of its labels."""
    conditions = {f"{CONDITION}{name}": value for name, value in history.conditions.items()}
    labels = {f"{LABEL}{name}={value}": 1.0 for name, value in history.labels.items()}
    return conditions | labels


def named_features(seen: Observation, names: Collection[str]) -> dict[str, Reals]:
    """Returns the features of these names at every origin. A missing label is 0, and a missing condition NaN."""
    cells = [extra_features(history) for history in seen.histories]
    columns = {}
    for name in names:
        missing = 0.0 if name.startswith(LABEL) else np.nan
        by_cell = np.array([features.get(name, missing) for features in cells])
        columns[name] = by_cell[seen.origins.cells]
    return columns


def curve_inputs(seen: Observation) -> Floats:
    """Returns the map of each origin's discharge curves, as [origins, rows, points]. It is zero without any."""
    maps = np.concatenate([shift_maps(*cell) for cell in zip(seen.histories, seen.readings, strict=True)])
    inputs: Floats = np.nan_to_num(np.clip(maps, -SCALED_LIMIT, SCALED_LIMIT)).astype(np.float32)
    return inputs
