"""What the network forecasts. No target depends on an end-of-life threshold, so one forecast serves every threshold.

Time is counted in multiples of the cell's age at the origin. The first targets are passage times: the log of the time
until the cell has lost each of `LOSSES`. The others are its fade at each of `HORIZONS`, which can also be a rise.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.cell_arrays import Origins
from fadecast.lstm.fade.traces import Traces
from fadecast.lstm.networks.arrays import Tensor
from fadecast.schemas.arrays import Booleans, Integers, Reals

QUANTILES = np.array([0.1, 0.5, 0.9])
# Indices on an axis of quantiles.
P10, P50, P90 = range(len(QUANTILES))
# Losses of SOH since the origin.
LOSSES = np.array([0.25, 0.5, 1, 1.75, 2.75, 4, 6, 8.5, 11.5, 15, 19, 24, 30, 40, 55]) / 100
# From 1/64 of the cell's age to four times it.
HORIZONS = 2.0 ** np.arange(-6, 2.1, 2 / 3)
TARGETS = len(LOSSES) + len(HORIZONS)
# Where the passage times and the fades lie on an axis of targets.
TIMES = slice(0, len(LOSSES))
FADES = slice(len(LOSSES), TARGETS)
# Fade is learnt linearly below the first size and logarithmically above it, up to the second.
SMALL_FADE, MAX_FADE = 0.01, 0.4
# A loss that the cell passes at once, through noise, counts as passed after this multiple of its age.
MIN_PASSAGE_TIME = 2.0**-8
# A record is extrapolated at the slope of this last share of it,
EXTRAPOLATED_SHARE = 0.15
# and loses at least this much SOH in each further length of it, so that every loss is reached.
MIN_FADE_RATE = 0.005
# These only keep `sinh` and `exp` of a wild output finite.
MAX_SCALED_FADE, MAX_LOG_BAND = 9, 8.0


def scale_fade(fade: Reals) -> Reals:
    """Convert a loss of SOH, capped at `MAX_FADE`, to the network's scale: linear if small, logarithmic if large."""
    return np.arcsinh(np.minimum(fade, MAX_FADE) / SMALL_FADE)


def unscale_fade(scaled: Reals) -> Reals:
    """Convert a fade from the network's asinh scale back to a loss of SOH. It is the inverse of `scale_fade`."""
    return np.sinh(np.clip(scaled, -MAX_SCALED_FADE, MAX_SCALED_FADE)) * SMALL_FADE


# The network learns offsets from an anchor. Outputs of zero stand for a straight line that loses this much SOH in each
# multiple of the age, with P10 and P90 this far from the median.
ANCHOR_FADE_RATE, ANCHOR_HALF_BAND = 0.1, 0.3
ANCHOR = np.append(np.log(LOSSES / ANCHOR_FADE_RATE), scale_fade(ANCHOR_FADE_RATE * HORIZONS)).astype(np.float32)


class Outcomes(NamedTuple):
    """The true values of the targets after some origins, as [origins, targets]."""

    values: Reals
    """As offsets from `ANCHOR`. Beyond a record, they follow a straight line from its end."""
    is_measured: Booleans
    """False where the value is extrapolated."""


def outcomes_after(traces: Traces, cells: Integers, start: Reals, soh: Reals, until: Reals) -> Outcomes:
    """Return the targets that followed each of some origins, as offsets from `ANCHOR`.

    A target that lies beyond `until` is extrapolated at the recent rate of fade, and its `is_measured` is false.

    Args:
        traces: The cells' records.
        cells: [origins] The index of each origin's trace.
        start: [origins] The cycles elapsed at the origin.
        soh: [origins] The SOH from which losses are counted.
        until: [origins] The age up to which the record may be read.
    """
    start, soh, until = start[:, None], soh[:, None], until[:, None]
    age = start + 1
    earlier_soh, last_soh = np.hsplit(traces.soh_at(cells, until * np.array([1 - EXTRAPOLATED_SHARE, 1])), 2)
    fade_per_cycle = np.maximum((earlier_soh - last_soh) / EXTRAPOLATED_SHARE, MIN_FADE_RATE) / until

    measured_ages = traces.passage_ages(cells, soh - LOSSES)  # [origins, LOSSES]
    extrapolated_ages = until + np.maximum(last_soh - soh + LOSSES, 0) / fade_per_cycle
    passage_ages = np.where(measured_ages <= until, measured_ages, extrapolated_ages)
    times = np.log(np.maximum((passage_ages - start) / age, MIN_PASSAGE_TIME))

    horizon_ages = start + HORIZONS * age  # [origins, HORIZONS]
    measured_fades = soh - traces.soh_at(cells, np.minimum(horizon_ages, until))
    fades = scale_fade(measured_fades + fade_per_cycle * np.maximum(horizon_ages - until, 0))
    return Outcomes(np.hstack([times, fades]) - ANCHOR, is_measured=np.hstack([measured_ages, horizon_ages]) <= until)


def recorded_outcomes(origins: Origins) -> Outcomes:
    """Return the targets that followed each origin, on its cell's whole record."""
    traces = origins.arrays.traces
    return outcomes_after(traces, origins.cells, origins.elapsed, origins.soh, until=traces.span[origins.cells])


def read_quantiles(maths: ModuleType, outputs: Tensor) -> list[Tensor]:
    """Return P10, P50 and P90 of the targets, each [..., targets], from the network's outputs of [..., 3, targets].

    The outer two outputs are logs of the distance from the median, so quantiles never cross. `maths` is the module to
    compute with: `numpy` or `tensorflow.math`.
    """
    below = maths.exp(maths.minimum(outputs[..., P10, :], MAX_LOG_BAND))
    above = maths.exp(maths.minimum(outputs[..., P90, :], MAX_LOG_BAND))
    median = outputs[..., P50, :] + ANCHOR
    return [median - ANCHOR_HALF_BAND * below, median, median + ANCHOR_HALF_BAND * above]
