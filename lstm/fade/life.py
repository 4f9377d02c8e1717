"""What a cell's own readings say of its life: whether and when it ended, and whether they can be believed."""

from statistics import median

import numpy as np

from fadecast.lstm.fade.cleaning import CHECKUP_GAP, row_medians, smoothed, windows
from fadecast.lstm.fade.history import MIN_READINGS, CellHistory

# A fall counts once most of this many readings, or of all that follow, stay down.
READINGS_TO_SETTLE = 41
# A cell that starts outside this range has a wrong nominal capacity, or is no ordinary cell.
USUAL_START_SOH = (0.4, 1.4)
# One gap that is this many times as long as all the others together is a slip in the numbering.
WILD_GAP = 20


def starts_healthy(history: CellHistory) -> bool:
    """False for a cell that has never been above its threshold, which says nothing of its wear."""
    if _ends_in_checkups(history):
        return bool(history.soh.max() > history.threshold)
    return bool(_start_soh(history) > history.threshold or (smoothed(history.soh) > history.threshold).any())


def end_of_life_cycle(history: CellHistory) -> int | None:
    """The first cycle at which the cell fell to its threshold and stayed there, if it has."""
    soh, threshold = history.clean_soh, history.threshold
    if soh[-1] > threshold:
        return None
    if _ends_in_checkups(history):
        pair = np.flatnonzero(soh > threshold)[-1:, None] + [1, 0]
        return int(np.ceil(np.interp(threshold, soh[pair[0]], history.cycle[pair[0]]))) if len(pair) else None
    smooth = smoothed(history.soh)
    has_been_above = np.maximum.accumulate(smooth > threshold)
    # The last readings have too little after them to tell a dip from the end.
    below = np.flatnonzero((has_been_above & (smooth <= threshold))[:-2])
    fallen = below[row_medians(windows(history.soh, 0, READINGS_TO_SETTLE - 1)[below]) <= threshold]
    return int(history.cycle[fallen[0]]) if len(fallen) else None


def known_life(history: CellHistory) -> int | None:
    """The cycle at which life ended. Many labs stop a test just short of the threshold, and that counts too."""
    ended, last_soh = end_of_life_cycle(history), float(np.median(history.soh[-MIN_READINGS:]))
    is_nearly_there = history.threshold - 0.02 < last_soh <= history.threshold + 0.005 < history.soh[:5].max()
    return ended or (int(history.cycle[-1]) + 1 if is_nearly_there else None)


def oddity(history: CellHistory) -> str | None:
    """Why a record of three readings or more cannot be taken at its word."""
    start, gaps = _start_soh(history), np.diff(history.cycle)
    if not USUAL_START_SOH[0] <= start <= USUAL_START_SOH[1]:
        return f"It starts at an SOH of {start:.3g}, so check its nominal capacity"
    if len(gaps) > MIN_READINGS and gaps.max() > WILD_GAP * (gaps.sum() - gaps.max()):
        before, after = history.cycle[gaps.argmax() :][:2]
        return f"Its readings jump from {before} to {after}, so check how they are numbered"
    return None


def _start_soh(history: CellHistory) -> float:
    return float(median(history.soh[:5].tolist()))


def _ends_in_checkups(history: CellHistory) -> bool:
    return bool(np.diff(history.cycle[-MIN_READINGS:]).min() >= CHECKUP_GAP)
