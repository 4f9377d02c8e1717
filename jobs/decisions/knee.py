"""Finds the knee: the age from which a cell's fade has sped up for good."""

import numpy as np

from jobs.decisions.lives import Row
from lstm.fade.history import CellHistory, Reals
from lstm.fade.level import smoothed

FEWEST_READINGS = 6
# The first part of a record is left out, because a new cell's capacity often rises or drops quickly.
SETTLING_SHARE = 0.2
# The trend before a knee must span this share of the rest, or noise would set its slope.
SHORTEST_TREND_SHARE = 0.15
# After a knee, fade is at least this many times as fast as before...
SPEED_UP = 2.0
# ...and the cell is below its earlier trend by this much SOH, and by this many times its noise.
SMALLEST_EXTRA_LOSS, NOISE_MULTIPLE = 0.01, 5.0


def knee_columns(history: CellHistory) -> Row:
    """The columns of `cell_status` that need the cell's own readings: `has_knee` and `knee_onset`."""
    if len(history.cycle) < FEWEST_READINGS:
        return {"has_knee": None, "knee_onset": None}
    onset = _onset(history.cycle.astype(np.float64), history.soh)
    return {"has_knee": onset is not None, "knee_onset": onset}


def _onset(age: Reals, measured: Reals) -> float | None:
    """The reading that stands furthest above the chord of the fade curve, if the curve bends enough there."""
    # The last reading is left out: one low value may be a dip.
    age, soh = age[:-1], smoothed(measured)[:-1]
    first = max(int(soh.argmax()), int(np.searchsorted(age, age[0] + SETTLING_SHARE * (age[-1] - age[0]))))
    noise = np.median(np.abs(np.diff(measured[first:], 2))) / 2 if len(soh) - first > 2 else np.inf
    age, soh = age[first:], soh[first:]
    corner = int(np.argmax(soh - np.interp(age, age[[0, -1]], soh[[0, -1]])))
    last = len(age) - 1
    if age[corner] - age[0] <= SHORTEST_TREND_SHARE * (age[last] - age[0]) or last - corner < 2:
        return None

    def fade_rate(start: int, end: int) -> float:
        return float((soh[start] - soh[end]) / (age[end] - age[start]))

    before = max(fade_rate(0, corner), 0)
    halfway = (corner + last) // 2
    # Both halves must be steep, or a single step down would pass for a knee.
    after = min(fade_rate(corner, halfway), fade_rate(halfway, last))
    extra_loss = (after - before) * (age[last] - age[corner])
    has_sped_up = fade_rate(corner, last) >= SPEED_UP * before
    is_clear = extra_loss >= max(SMALLEST_EXTRA_LOSS, NOISE_MULTIPLE * noise)
    return float(age[corner]) if has_sped_up and is_clear else None
