"""Finds the knee: the age from which a cell's fade has sped up for good."""

from itertools import pairwise
from statistics import median_low
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.polynomial import Polynomial

from fadecast.jobs.decisions.outliers import DEVIATIONS_PER_MAD
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.arrays import Reals

# With fewer readings, it is unknown whether a cell has a knee.
MIN_READINGS = 6
# A record of no more readings than this is one of check-ups, which are too sparse to smooth.
MAX_CHECKUPS = 40
# A longer record is thinned to between this many readings and twice as many.
MIN_THINNED_READINGS = 100
# Each of those is then the median of the readings up to this many before and after it.
MEDIAN_HALF_WIDTH = 2
# This first share of a record is left out, because a new cell's capacity often rises or drops quickly.
BREAK_IN_SHARE = 0.2
# After an early rise of this much SOH, fade speeds up for about as long again, as the rise dies away.
MIN_RISE = 0.003
# The trend before a knee must span this share of the rest of the record, or noise would set its slope.
MIN_TREND_SHARE = 0.15
# This many readings must follow a knee, since one low reading may be a dip.
MIN_READINGS_AFTER = 2
# A rate of fade is the median over this many segments, so that one step down or one recovery does not move it.
SEGMENTS = 5
# After a knee, fade is at least this many times as fast as before...
MIN_SPEED_UP = 2.0
# ...and the cell is below its earlier trend by this much SOH, and by this many times its noise.
MIN_EXTRA_LOSS = 0.01
NOISE_MULTIPLE = 7.0


class KneeColumns(TypedDict):
    """The columns of `cell_status` on a cell's knee. Both are None with too few readings."""

    has_knee: bool | None
    knee_onset: float | None


class _FadeCurve(NamedTuple):
    """A cell's SOH against age, smoothed and as measured."""

    age: Reals
    soh: Reals
    measured_soh: Reals


def knee_columns(history: CellHistory) -> KneeColumns:
    """Return whether a cell's readings show a knee, and the age of its onset."""
    if len(history.cycle) < MIN_READINGS:
        return {"has_knee": None, "knee_onset": None}
    onset = None
    if np.ptp(history.soh) >= MIN_EXTRA_LOSS:
        curve = _thin_and_smooth(history.cycle.astype(np.float64), history.soh)
        onset = _find_onset(_drop_break_in(curve))
    return {"has_knee": onset is not None, "knee_onset": onset}


def _thin_and_smooth(age: Reals, soh: Reals) -> _FadeCurve:
    """Return a long record as running medians at evenly spread readings, and a record of check-ups as it is."""
    if len(soh) <= MAX_CHECKUPS:
        return _FadeCurve(age, soh, soh)
    stride = max(len(age) // MIN_THINNED_READINGS, 1)
    # The readings at each end have no full window. The last ones may also be a dip.
    last_centre = len(age) - 1 - MEDIAN_HALF_WIDTH
    centres = np.arange(last_centre, MEDIAN_HALF_WIDTH - 1, -stride)[::-1]
    windows = soh[centres[:, None] + np.arange(-MEDIAN_HALF_WIDTH, MEDIAN_HALF_WIDTH + 1)]
    medians = np.sort(windows)[:, MEDIAN_HALF_WIDTH]
    return _FadeCurve(age[centres], medians, soh[centres])


def _drop_break_in(curve: _FadeCurve) -> _FadeCurve:
    """Return the curve without its break-in, the early period in which capacity has not yet begun to fade steadily.

    That is the first `BREAK_IN_SHARE` of its ages, and everything before its highest SOH. If SOH rose by more than
    `MIN_RISE` to that peak, the break-in lasts for at least twice the time to the peak.
    """
    age, soh, measured_soh = curve
    break_in_end = age[0] + BREAK_IN_SHARE * (age[-1] - age[0])
    peak = int(soh.argmax())
    if soh[peak] > soh[0] + MIN_RISE:
        rise_gone_at = 2 * age[peak] - age[0]
        break_in_end = max(break_in_end, rise_gone_at)
    first = max(peak, int(np.searchsorted(age[:-1], break_in_end)))
    return _FadeCurve(age[first:], soh[first:], measured_soh[first:])


def _find_onset(curve: _FadeCurve) -> float | None:
    """Return the age of the knee's onset, or None if the curve has no knee.

    The candidate, or *corner*, is the reading furthest above the straight line from the first reading to the last. It
    is a knee if fade is clearly faster after it than before.
    """
    age, soh, _ = curve
    if len(age) <= MIN_READINGS_AFTER:
        return None
    height_above_chord = soh - np.interp(age, age[[0, -1]], soh[[0, -1]])
    corner = int(height_above_chord[:-MIN_READINGS_AFTER].argmax())
    if age[corner] - age[0] <= MIN_TREND_SHARE * (age[-1] - age[0]):
        return None
    rate_before = max(_fade_rate(age[: corner + 1], soh[: corner + 1]), 0)
    rate_after = _fade_rate(age[corner:], soh[corner:])
    extra_loss = (rate_after - rate_before) * (age[-1] - age[corner])
    if rate_after < MIN_SPEED_UP * rate_before or extra_loss < MIN_EXTRA_LOSS:
        return None
    required_loss = max(MIN_EXTRA_LOSS, NOISE_MULTIPLE * _noise(curve, corner))
    is_clear = min(extra_loss, _loss_below_trend(curve, corner)) >= required_loss
    return float(age[corner]) if is_clear else None


def _loss_below_trend(curve: _FadeCurve, corner: int) -> float:
    """Return how far the last SOH is below the extrapolated linear fit to the readings up to the index `corner`.

    If that line rises, its value at the corner is used instead.
    """
    trend = Polynomial.fit(curve.age[: corner + 1], curve.measured_soh[: corner + 1], 1)
    # A rising trend is not carried on past the corner.
    expected_soh = min(trend(curve.age[-1]), trend(curve.age[corner]))
    return float(expected_soh - curve.soh[-1])


def _noise(curve: _FadeCurve, corner: int) -> float:
    """Return the noise of SOH, as the larger of two robust estimates.

    One is the scatter around a parabola through the readings up to the index `corner`, which includes slow drifts. The
    other is the median distance of a reading from the mean of its two neighbours.
    """
    early_age = curve.age[: corner + 1]
    early_soh = curve.measured_soh[: corner + 1]
    parabola = Polynomial.fit(early_age, early_soh, min(corner, 2))
    scatter_around_trend = DEVIATIONS_PER_MAD * np.median(np.abs(early_soh - parabola(early_age)))
    scatter_between_neighbours = np.median(np.abs(np.diff(curve.measured_soh, 2))) / 2
    return float(max(scatter_around_trend, scatter_between_neighbours))


def _fade_rate(age: Reals, soh: Reals) -> float:
    """Return the loss of SOH per unit of age, as the median over up to `SEGMENTS` stretches of the readings."""
    ends = sorted({round(segment * (len(age) - 1) / SEGMENTS) for segment in range(SEGMENTS + 1)})
    return float(median_low((soh[start] - soh[end]) / (age[end] - age[start]) for start, end in pairwise(ends)))
