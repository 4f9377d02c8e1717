"""Tells a gap in which only the logger stopped from one in which the test did."""

import numpy as np

from fadecast.jobs.ingest.quantities import COUNTERS
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import CURRENT, TIME, VOLTAGE

# The currents on both sides of a dropout are equal to within this share.
SAME_CURRENT = 0.02
# Across a dropout the voltage moves between these multiples of what its slope on either side predicts.
SLOPE_RATIO_RANGE = (0.5, 2.0)
# A smaller predicted move than this is lost in a logger's last digit, and shows nothing.
VISIBLE_MOVE_V = 0.001
# The voltage's slope says nothing about a longer gap than this.
MAX_DROPOUT_S = 1800


def is_logger_dropout(samples: Frame, direction: Array, gaps: Array) -> Array:
    """Return for each gap whether the current flowed on through it. `gaps` are the indices of the rows that follow one.

    It did if the current is the same on both sides, and the voltage has run on. After a pause the voltage resumes where
    it was, or behind that. A log with a counter needs no such inference.
    """
    if not len(gaps) or samples.keys() & set(COUNTERS):
        return np.zeros(len(gaps), bool)
    time, voltage, current = samples[TIME], samples[VOLTAGE], samples[CURRENT]
    gap_s = time[gaps] - time[gaps - 1]
    is_steady = (direction[gaps] != 0) & np.isclose(current[gaps], current[gaps - 1], rtol=SAME_CURRENT, atol=0)
    is_steady &= gap_s <= MAX_DROPOUT_S

    # The slopes over as long a time as the gap, before and after it, where the same current flows for that long.
    earlier = np.searchsorted(time, time[gaps - 1] - gap_s)
    later = np.searchsorted(time, time[gaps] + gap_s, "right") - 1
    moves_v = []
    for inner, outer in ((gaps - 1, earlier), (gaps, later)):
        slope = (voltage[outer] - voltage[inner]) / (time[outer] - time[inner])
        is_same_step = np.isclose(current[outer], current[inner], rtol=SAME_CURRENT, atol=0)
        moves_v.append(np.where(is_same_step, slope * gap_s * direction[gaps], np.nan))
    min_move_v, max_move_v = np.fmin(*moves_v), np.fmax(*moves_v)
    moved_v = (voltage[gaps] - voltage[gaps - 1]) * direction[gaps]
    is_visible = is_steady & (min_move_v > VISIBLE_MOVE_V)
    runs_on = is_visible & (moved_v > SLOPE_RATIO_RANGE[0] * min_move_v) & (moved_v < SLOPE_RATIO_RANGE[1] * max_move_v)

    # On a plateau the voltage shows nothing. If every gap that shows anything is a dropout, so are the others like it.
    if runs_on.sum() > 1 and runs_on.sum() == is_visible.sum():
        return np.asarray(is_steady & (gap_s <= gap_s[runs_on].max() * SLOPE_RATIO_RANGE[1]))
    return np.asarray(runs_on)
