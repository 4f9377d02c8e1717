"""What a cell's readings show of its life: whether and when it ended, and whether the readings are plausible."""

from statistics import median

import numpy as np

from fadecast.lstm.fade.cleaning import CHECKUP_GAP, MIN_READINGS, centred_median, row_medians, sliding_windows
from fadecast.lstm.fade.history import CellHistory

# A fall to the threshold counts once most of this many readings, or of all that follow, stay down.
CONFIRMING_READINGS = 41
# The last readings have too little after them to tell a dip from the end of life.
UNCONFIRMED_READINGS = 2
# A cell's starting SOH is read from this many first readings.
START_READINGS = 5
# A cell that starts outside this range has a wrong nominal capacity, or is no ordinary cell.
PLAUSIBLE_START_SOH = (0.4, 1.4)
# One gap that is this many times as long as all the others together is a mistake in the numbering.
MAX_GAP_RATIO = 20
# A record that ends this little SOH above or below the threshold was stopped because the cell had reached it.
STOPPED_ABOVE_SOH, STOPPED_BELOW_SOH = 0.005, 0.02


def has_been_above_threshold(history: CellHistory) -> bool:
    """Return whether the cell's SOH has ever been above its end-of-life threshold.

    A running median keeps spikes from counting, except in a record that ends in check-ups, where any reading counts.
    """
    if _ends_in_checkups(history):
        return bool(history.soh.max() > history.threshold)
    return bool(_start_soh(history) > history.threshold or (centred_median(history.soh) > history.threshold).any())


def end_of_life_cycle(history: CellHistory) -> int | None:
    """Return the cycle at which the cell's SOH fell to its end-of-life threshold, or None if that is not confirmed.

    The last cleaned reading must be at or below the threshold. The result is then the first cycle at which the smoothed
    SOH has fallen that far, and the median of up to `CONFIRMING_READINGS` readings from there on has too. For a record
    that ends in check-ups, it is the last crossing, interpolated between two of them. A cell that was never above the
    threshold gives None.
    """
    if history.clean_soh[-1] > history.threshold:
        return None
    if _ends_in_checkups(history):
        return _crossing_between_checkups(history)
    smooth = centred_median(history.soh)
    has_been_above = np.maximum.accumulate(smooth > history.threshold)
    is_down = has_been_above & (smooth <= history.threshold)
    down = np.flatnonzero(is_down[:-UNCONFIRMED_READINGS])
    following = sliding_windows(history.soh, before=0, after=CONFIRMING_READINGS - 1)[down]
    confirmed = down[row_medians(following) <= history.threshold]
    return int(history.cycle[confirmed[0]]) if len(confirmed) else None


def known_life(history: CellHistory) -> int | None:
    """Return the cycle at which life ended, or None if it has not.

    Many labs stop a test just short of the threshold. Unlike `end_of_life_cycle`, this counts such a cell as ended,
    one cycle after its last reading.
    """
    if ended := end_of_life_cycle(history):
        return ended
    last_soh = float(np.median(history.soh[-MIN_READINGS:]))
    lowest = history.threshold - STOPPED_BELOW_SOH
    highest = history.threshold + STOPPED_ABOVE_SOH
    started_higher = history.soh[:START_READINGS].max() > highest
    if started_higher and lowest < last_soh <= highest:
        return int(history.cycle[-1]) + 1
    return None


def why_implausible(history: CellHistory) -> str | None:
    """Return a sentence on what looks wrong with a record of three readings or more, or None if nothing does."""
    start_soh = _start_soh(history)
    lowest, highest = PLAUSIBLE_START_SOH
    if not lowest <= start_soh <= highest:
        return f"It starts at an SOH of {start_soh:.3g}, so check its nominal capacity"
    gaps = np.diff(history.cycle)
    if len(gaps) > MIN_READINGS and gaps.max() > MAX_GAP_RATIO * (gaps.sum() - gaps.max()):
        longest = gaps.argmax()
        before, after = history.cycle[[longest, longest + 1]]
        return f"Its readings jump from {before} to {after}, so check how they are numbered"
    return None


def _crossing_between_checkups(history: CellHistory) -> int | None:
    """Return the cycle at which the line from the last check-up above the threshold to the next one crosses it.

    The result is None if no check-up is above the threshold. The last one must not be.
    """
    above = np.flatnonzero(history.clean_soh > history.threshold)
    if not len(above):
        return None
    pair = [above[-1] + 1, above[-1]]  # In rising order of SOH, as `np.interp` needs.
    return int(np.ceil(np.interp(history.threshold, history.clean_soh[pair], history.cycle[pair])))


def _start_soh(history: CellHistory) -> float:
    """Return the median SOH of the cell's first readings."""
    return float(median(history.soh[:START_READINGS].tolist()))


def _ends_in_checkups(history: CellHistory) -> bool:
    """Return whether the cell's last readings are occasional check-ups, and not consecutive cycles."""
    return bool(np.diff(history.cycle[-MIN_READINGS:]).min() >= CHECKUP_GAP)
