"""Finds the knee: the age from which a cell's fade has sped up for good."""

from itertools import pairwise
from statistics import median_low

import numpy as np
from numpy.polynomial import Polynomial

from fadecast.jobs.decisions.outliers import DEVIATIONS_PER_MAD
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row

FEWEST_READINGS = 6
# A record of no more readings than this is one of check-ups, too far apart to smooth.
MAX_CHECKUPS = 40
# A long record is thinned to between this many readings and twice as many. Each is then the median of the readings at
# the offsets `AROUND` it.
FEWEST_SEARCHED, AROUND = 100, np.arange(-2, 3)
# The first part of a record is left out, because a new cell's capacity often rises or drops quickly.
SETTLING_SHARE = 0.2
# After a rise of this much SOH, fade speeds up for about as long again, as the rise dies away.
SMALLEST_RISE = 0.003
# The trend before a knee must span this share of the rest, or noise would set its slope.
SHORTEST_TREND_SHARE = 0.15
# A rate of fade is the median over this many pieces, so that one step down or one recovery does not move it.
PIECES = 5
# After a knee, fade is at least this many times as fast as before...
SPEED_UP = 2.0
# ...and the cell is below its earlier trend by this much SOH, and by this many times its noise.
SMALLEST_EXTRA_LOSS, NOISE_MULTIPLE = 0.01, 7.0


def knee_columns(history: CellHistory) -> Row:
    """The columns of `cell_status` that need the cell's own readings: `has_knee` and `knee_onset`."""
    if len(history.cycle) < FEWEST_READINGS:
        return {"has_knee": None, "knee_onset": None}
    has_faded = np.ptp(history.soh) >= SMALLEST_EXTRA_LOSS
    onset = _onset(history.cycle.astype(np.float64), history.soh) if has_faded else None
    return {"has_knee": onset is not None, "knee_onset": onset}


def _onset(age: Reals, measured: Reals) -> float | None:
    """The reading that stands furthest above the chord of the fade curve, if the curve bends enough there."""
    soh = measured
    if len(measured) > MAX_CHECKUPS:
        # Medians of five, at evenly spread readings. The last two readings have none, and may be a dip.
        places = np.arange(len(age) - 3, 1, -max(len(age) // FEWEST_SEARCHED, 1))[::-1]
        age, soh, measured = age[places], np.sort(measured[places[:, None] + AROUND])[:, 2], measured[places]
    settled_age = age[0] + SETTLING_SHARE * (age[-1] - age[0])
    peak = int(soh.argmax())
    if soh[peak] > soh[0] + SMALLEST_RISE:
        settled_age = max(settled_age, 2 * age[peak] - age[0])
    first = max(peak, int(np.searchsorted(age[:-1], settled_age)))
    age, soh, measured = age[first:], soh[first:], measured[first:]
    height = soh - np.interp(age, age[[0, -1]], soh[[0, -1]])
    # Two readings must follow a knee, since one low reading may be a dip.
    corner = int(height[:-2].argmax()) if len(age) > 2 else 0
    if age[corner] - age[0] <= SHORTEST_TREND_SHARE * (age[-1] - age[0]):
        return None
    before = max(_fade_rate(age[: corner + 1], soh[: corner + 1]), 0)
    after = _fade_rate(age[corner:], soh[corner:])
    extra_loss = (after - before) * (age[-1] - age[corner])
    if after < SPEED_UP * before or extra_loss < SMALLEST_EXTRA_LOSS:
        return None
    below_trend, noise = _departure(age, measured, corner, soh[-1])
    is_clear = min(extra_loss, below_trend) >= max(SMALLEST_EXTRA_LOSS, NOISE_MULTIPLE * noise)
    return float(age[corner]) if is_clear else None


def _departure(age: Reals, measured: Reals, corner: int, last_soh: float) -> tuple[float, float]:
    """Returns how far the cell is below the line through its readings up to `corner`, and their noise or slow swing."""
    early_age, early_soh = age[: corner + 1], measured[: corner + 1]
    trend, curve = (Polynomial.fit(early_age, early_soh, degree) for degree in (1, min(corner, 2)))
    swing = DEVIATIONS_PER_MAD * np.median(np.abs(early_soh - curve(early_age)))
    noise = np.median(np.abs(np.diff(measured, 2))) / 2
    return float(min(trend(age[-1]), trend(age[corner])) - last_soh), float(max(swing, noise))


def _fade_rate(age: Reals, soh: Reals) -> float:
    """Return the loss of SOH per unit of age, as the median over up to `PIECES` stretches of the readings."""
    ends = sorted({round(piece * (len(age) - 1) / PIECES) for piece in range(PIECES + 1)})
    return float(median_low((soh[start] - soh[end]) / (age[end] - age[start]) for start, end in pairwise(ends)))
