"""The inputs that only a tuned network reads: a cell's labels, its declared conditions, and the map of its curves."""

from collections.abc import Collection

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.features import SCALED_LIMIT
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.voltage import shift_maps
from fadecast.schemas.arrays import Floats, Reals

# The name of each feature starts with one of these.
LABEL_PREFIX, CONDITION_PREFIX = "label:", "condition:"


def extra_features(history: CellHistory) -> dict[str, float]:
    """Return by name each condition that the cell declares, and a 1 for each of its labels."""
    conditions = {f"{CONDITION_PREFIX}{name}": value for name, value in history.conditions.items()}
    labels = {f"{LABEL_PREFIX}{name}={value}": 1.0 for name, value in history.labels.items()}
    return conditions | labels


def extra_feature_columns(batch: OriginBatch, names: Collection[str]) -> dict[str, Reals]:
    """Return these extra features by name, each as [origins]. A missing label is 0, and a missing condition NaN."""
    cells = [extra_features(history) for history in batch.histories]
    columns = {}
    for name in names:
        missing = 0.0 if name.startswith(LABEL_PREFIX) else np.nan
        by_cell = np.array([features.get(name, missing) for features in cells])
        columns[name] = by_cell[batch.origins.cells]
    return columns


def curve_inputs(batch: OriginBatch) -> Floats:
    """Return the change in the discharge curve Q(V) from early life to each origin, as [origins, rows, voltages].

    The values are those of `shift_maps`, clipped. They are zero where a cell has too few curves.
    """
    cells = zip(batch.histories, batch.readings, strict=True)
    maps = np.concatenate([shift_maps(history, readings) for history, readings in cells])
    inputs: Floats = np.nan_to_num(np.clip(maps, -SCALED_LIMIT, SCALED_LIMIT)).astype(np.float32)
    return inputs
