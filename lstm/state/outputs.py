"""How the network's outputs become corrections of the circuit's forecast.

The same code serves NumPy, for forecasts, and TensorFlow, for the loss. Corrections are in the units below, in which
an ordinary error is about 1.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.state.windows import DEPTH_SHIFTS, HORIZON_S, CircuitForecast
from fadecast.schemas.arrays import Reals

VOLTAGE_UNIT_V = 0.01
TEMPERATURE_UNIT_K = 0.12
# An output of 1 says that the resistance is off by this share, or the depth by this much.
RESISTANCE_UNIT = 0.05
DEPTH_UNIT = 0.005
# Near empty a straight line will not do, so two more outputs move a sample along the circuit's curve. An output of 1
# moves it by this much depth, or by this share of the way from the observer's depth to the counted one.
CURVE_SHIFT_UNIT = 0.02
TOWARDS_COUNTED_UNIT = 0.5
# A half of a band is at most e to this power times as wide, or as narrow, as an ordinary error.
MAX_LOG_WIDTH = 4.0
# The ordinary error of voltage where neither resistance nor depth matters, as in a cell at rest on a plateau.
MIN_VOLTAGE_ERROR = 0.5
# The error of temperature starts at this size, and grows like a random walk, by one unit in this time.
MIN_TEMPERATURE_ERROR = 0.2
TEMPERATURE_GROWTH_S = 600


class NetworkOutputs(NamedTuple):
    """The network's outputs, in order. A stored network relies on the order, so a new one goes at the end."""

    voltage_offset: Tensor
    resistance_error: Tensor
    """In `RESISTANCE_UNIT`."""
    depth_error: Tensor
    """In `DEPTH_UNIT`. It moves the voltage along the tangent of the circuit's curve."""
    temperature_offset: Tensor
    voltage_log_below: Tensor
    """The logarithm of the band's width below the median, in ordinary errors. The next three are alike."""
    voltage_log_above: Tensor
    temperature_log_below: Tensor
    temperature_log_above: Tensor
    curve_shift: Tensor
    """A shift of depth along the circuit's curve, in `CURVE_SHIFT_UNIT`."""
    towards_counted: Tensor
    """Another, towards the depth by coulomb counting, in `TOWARDS_COUNTED_UNIT`."""


OUTPUTS = len(NetworkOutputs._fields)


class Correction(NamedTuple):
    """A correction of the circuit's forecast of voltage or of temperature, with the band around it."""

    shift: Tensor
    """From the circuit's forecast to the median."""
    below: Tensor
    """From the median down to P10."""
    above: Tensor
    """From the median up to P90."""


def sensitivities(baseline: CircuitForecast) -> dict[str, Reals]:
    """Return, by name, the arrays that `decode_outputs` needs to turn an output into a change of the forecast.

    They are a dictionary because they travel through the trainer among a window's targets. Each is [origins, samples]:

    - "resistance" and "depth": the change of voltage that an output of 1 for that error stands for.
    - "to_counted": the depth by coulomb counting, less the observer's.
    - "shifted": the change of voltage at each of `DEPTH_SHIFTS`, which is an extra last axis.
    - "time": the ordinary error of temperature, which grows with the time ahead.
    """
    seconds_ahead = np.clip(baseline.seconds_ahead, 0, HORIZON_S)
    return {
        "resistance": baseline.overpotential_v * RESISTANCE_UNIT / VOLTAGE_UNIT_V,
        "depth": baseline.slope_v * DEPTH_UNIT / VOLTAGE_UNIT_V,
        "to_counted": baseline.counted_depth - baseline.depth,
        "shifted": baseline.shifted_v / VOLTAGE_UNIT_V,
        "time": MIN_TEMPERATURE_ERROR + np.sqrt(seconds_ahead / TEMPERATURE_GROWTH_S),
    }


def decode_outputs(
    math: Any, output_arrays: Iterable[Tensor], sensitivity: Mapping[str, Tensor]
) -> tuple[Correction, Correction]:
    """Return the corrections of voltage and of temperature that the network's outputs stand for.

    Args:
        math: The module that computes, `numpy` or `tensorflow.math`.
        output_arrays: One array, [..., samples], for each field of `NetworkOutputs`.
        sensitivity: What `sensitivities` returns for the same samples.
    """
    outputs = NetworkOutputs(*output_arrays)
    depth_shift = (
        CURVE_SHIFT_UNIT * outputs.curve_shift
        + TOWARDS_COUNTED_UNIT * outputs.towards_counted * sensitivity["to_counted"]
    )
    voltage_shift = (
        outputs.voltage_offset
        + outputs.resistance_error * sensitivity["resistance"]
        + outputs.depth_error * sensitivity["depth"]
        + _voltage_change_along_curve(math, depth_shift, sensitivity["shifted"])
    )
    # Where the circuit's voltage is most sensitive, it is least certain.
    voltage_error = math.sqrt(MIN_VOLTAGE_ERROR**2 + sensitivity["resistance"] ** 2 + sensitivity["depth"] ** 2)
    voltage = Correction(
        shift=voltage_shift,
        below=voltage_error * _bounded_exp(math, outputs.voltage_log_below),
        above=voltage_error * _bounded_exp(math, outputs.voltage_log_above),
    )
    temperature_error = sensitivity["time"]
    temperature = Correction(
        shift=temperature_error * outputs.temperature_offset,
        below=temperature_error * _bounded_exp(math, outputs.temperature_log_below),
        above=temperature_error * _bounded_exp(math, outputs.temperature_log_above),
    )
    return voltage, temperature


def _bounded_exp(math: Any, log_width: Tensor) -> Tensor:
    """Return e to the power of `log_width`, with that power smoothly limited to ±`MAX_LOG_WIDTH`."""
    return math.exp(MAX_LOG_WIDTH * math.tanh(log_width / MAX_LOG_WIDTH))


def _voltage_change_along_curve(math: Any, depth_shift: Tensor, changes: Tensor) -> Tensor:
    """Return the change of voltage at `depth_shift` [...], interpolated in `changes` [..., DEPTH_SHIFTS].

    It adds up the segments of the curve that lie between 0 and the shift, which needs no indexing by a tensor.
    """
    change = 0.0
    for index, (start, stop) in enumerate(pairwise(DEPTH_SHIFTS.tolist())):
        share_passed = math.minimum(math.maximum((depth_shift - start) / (stop - start), 0.0), 1.0)
        share_passed_at_zero = 1.0 if stop <= 0 else 0.0
        change += (share_passed - share_passed_at_zero) * (changes[..., index + 1] - changes[..., index])
    return change
