"""What a format 1 network reads."""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.features import Origins, history_features, squash
from fadecast.lstm.fade.format_1.design import Design
from fadecast.lstm.fade.further import further_features, with_missing
from fadecast.lstm.fade.history import CellHistory, Integers, Reals
from fadecast.lstm.fade.level import near_level, trailing_level
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.networks.arrays import Floats
from fadecast.lstm.networks.encoder import Inputs

LEAST_HEADROOM = 0.0005


class Present(NamedTuple):
    """Where a cell stands at each of some origins."""

    origins: Origins
    level: Reals
    headroom: Reals
    """SOH left above the threshold."""
    sequence: dict[str, Reals]
    context: dict[str, Reals]
    curves: Reals


def present_at(design: Design, history: CellHistory, readings: Integers) -> Present:
    levels = trailing_level(history.cycle, history.soh)
    trace = Trace((history.cycle - history.cycle[0]).astype(np.float64), near_level(history.soh, levels))
    origins, level = Origins(Traces([trace]), np.zeros_like(readings), readings), levels[readings]
    headroom = np.maximum(level - history.threshold, LEAST_HEADROOM)
    sequence, context = history_features(origins, level)
    further, curves = further_features(history, readings, design.curves is not None)
    rise = np.maximum.accumulate(trace.soh)[readings] - trace.soh[0]
    context |= further | {"log_headroom": np.log(headroom), "rise": squash(rise)}
    return Present(origins, level, headroom, sequence, context, curves)


def unscaled_inputs(design: Design, present: Present) -> Inputs:
    """The inputs that the design names, in its order, with NaN for what the cell lacks."""
    context = with_missing(present.context, list(design.facts), len(present.level))
    return Inputs(
        np.stack([present.sequence[name] for name in design.steps], axis=-1).astype(np.float32),
        np.stack(list(context.values()), axis=-1).astype(np.float32),
        present.curves.astype(np.float32) if design.curves else None,
    )


def scale_tables(design: Design) -> list[Floats]:
    """For each of the inputs, its centres and gains, as [2, members, 1, ..., features]."""
    groups = [
        (design.steps.values(), 2),
        (design.facts.values(), 1),
        *([([design.curves], 2)] if design.curves else []),
    ]
    tables = [(np.array([(s.centre, s.gain) for s in scales], np.float32), axes) for scales, axes in groups]
    return [table.transpose(1, 2, 0).reshape(2, design.settings.members, *[1] * axes, -1) for table, axes in tables]
