"""What the network's outputs mean. The same code serves NumPy, for forecasts, and TensorFlow, for the loss."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.state.windows import DEPTH_SHIFTS, HORIZON_S, CircuitForecast
from fadecast.schemas.arrays import Reals

OUTPUTS = 10
# The sizes of an ordinary miss.
VOLTAGE_UNIT_V, TEMPERATURE_UNIT_K = 0.01, 0.12
# An output of 1 says that the resistance is off by this share, or the depth by this much.
RESISTANCE_UNIT, DEPTH_UNIT = 0.05, 0.005
# Near empty a straight line will not do, so two more move a sample along the circuit's own curve. An output of 1 moves
# it by this much depth, or this share of the way from the observer's depth to the counted one.
SLIDE_UNIT, RECOUNT_UNIT = 0.02, 0.5
# A band is at most e to this power times as wide, or as narrow, as an ordinary miss.
WIDEST = 4.0


class Correction(NamedTuple):
    """Of the circuit's forecast of one measure, in ordinary misses."""

    shift: Tensor
    below: Tensor
    """From the median down to P10."""
    above: Tensor


def levers(plain: CircuitForecast) -> dict[str, Reals]:
    """How far each output moves the forecast, in ordinary misses."""
    return {
        "resistance": plain.overpotential_v * RESISTANCE_UNIT / VOLTAGE_UNIT_V,
        "depth": plain.slope_v * DEPTH_UNIT / VOLTAGE_UNIT_V,
        "to_counted": plain.counted_depth - plain.depth,
        "shifted": plain.shifted_v / VOLTAGE_UNIT_V,
        "time": 0.2 + np.sqrt(np.clip(plain.seconds_ahead, 0, HORIZON_S) / 600),
    }


def corrections(math: Any, outputs: Iterable[Tensor], lever: Mapping[str, Tensor]) -> tuple[Correction, Correction]:
    """Of voltage and of temperature. `math` is `numpy` or `tensorflow.math`, and each output is an array of its own."""
    offset, resistance, depth, warming, *widths, slide, recount = outputs
    v_below, v_above, t_below, t_above = (math.exp(WIDEST * math.tanh(width / WIDEST)) for width in widths)
    # Where the circuit's voltage is most sensitive, it is least sure.
    doubt = math.sqrt(0.25 + lever["resistance"] ** 2 + lever["depth"] ** 2)
    shift = offset + resistance * lever["resistance"] + depth * lever["depth"]
    moved = SLIDE_UNIT * slide + RECOUNT_UNIT * recount * lever["to_counted"]
    shift += _along_curve(math, moved, lever["shifted"])
    return (
        Correction(shift, doubt * v_below, doubt * v_above),
        Correction(lever["time"] * warming, lever["time"] * t_below, lever["time"] * t_above),
    )


def _along_curve(math: Any, moved: Tensor, shifted: Tensor) -> Tensor:
    """Returns the change of voltage at a depth that is `moved` further, by interpolation between `DEPTH_SHIFTS`."""
    change = 0.0
    for place, (start, stop) in enumerate(pairwise(DEPTH_SHIFTS.tolist())):
        passed = math.minimum(math.maximum((moved - start) / (stop - start), 0.0), 1.0) - (stop <= 0)
        change += passed * (shifted[..., place + 1] - shifted[..., place])
    return change
