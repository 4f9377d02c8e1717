"""Notices when one channel's logs hold a second cell."""

from collections.abc import Sequence

import numpy as np

from fadecast.jobs.ingest.quantities import CAPACITY, DAYS, CycleKind
from fadecast.jobs.ingest.repair.sampling import median, quantile
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.ages import EARLY_READINGS
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.units import HOUR_S

# The capacity before a jump is that of the last few cycles. The jump must last, as recovery in a rest does not.
CYCLES_BEFORE = 3
LASTING_CYCLES = 10
LASTING_QUANTILE = 0.3
# A new cell gives at least this multiple of the old one's last capacity.
JUMP_RATIO = 1.1
# It gives between these multiples of the old one's first capacity.
LIKE_NEW = (0.93, 5)
# Changes of conditions under which the same cell gives that much more.
SLOWER_CURRENT_RATIO = 0.7
WARMER_C = 8
LOWER_CUTOFF_V = 0.15
HIGHER_TOP_V = 0.05
# A pause exceeds this multiple of the usual wait between cycles by at least this long.
PAUSE_OVER_USUAL_WAIT = 1.5
MIN_PAUSE_S = HOUR_S
CHECK_UP_NOISE = 0.02
REUSE_FIX = "If so, map the channel and dates to each cell in cells.csv, or give each cell its own folder."


def reuse_reason(cycles: Frame, sources: Sequence[Source]) -> str | None:
    """Return why the cell seems to have been swapped for another, or None if it does not."""
    barcodes = sorted({code for source in sources if source.rows_kept for code in (source.barcodes or "").splitlines()})
    if len(barcodes) > 1:
        return f"Its logs carry the barcodes {barcodes[0]} and {barcodes[1]}: the channel seems reused. {REUSE_FIX}"
    if not cycles or DAYS in cycles:
        return None
    regular = np.flatnonzero(cycles["kind"] == CycleKind.REGULAR)
    capacity = cycles[CAPACITY][regular]
    half_a_jump = (1 + JUMP_RATIO) / 2
    for index in np.flatnonzero(capacity[1:] > half_a_jump * capacity[:-1]) + 1:
        before = slice(max(0, index - CYCLES_BEFORE), index)
        after = slice(index, index + LASTING_CYCLES)
        before_ah = median(capacity[before])
        after_ah = quantile(capacity[after], LASTING_QUANTILE)
        has_enough_cycles = index >= 2 and len(capacity[after]) >= CYCLES_BEFORE
        is_like_new = LIKE_NEW[0] < after_ah / median(capacity[:EARLY_READINGS]) < LIKE_NEW[1]
        if not (has_enough_cycles and after_ah > JUMP_RATIO * before_ah and is_like_new):
            continue
        between = slice(regular[index - 1] + 1, regular[index] + 1)
        was_stopped = _follows_pause(cycles)[between].any() and not _check_up_explains(cycles, between)
        if was_stopped and have_same_conditions(take(cycles, regular[before]), take(cycles, regular[after])):
            return (
                f"After a pause, its capacity jumps for good from {before_ah:.4g} to {capacity[index]:.4g} Ah at cycle "
                f"{cycles['cycle'][regular[index]]:.0f}: the channel seems reused. {REUSE_FIX}"
            )
    return None


def have_same_conditions(lower: Frame, higher: Frame) -> bool:
    """Return whether the test conditions fail to explain why the cycles `higher` have more capacity than `lower`.

    A lower current, a higher temperature or a wider voltage range would explain it.
    """

    def change(name: str) -> float:
        """Return a column's median in `higher` minus its median in `lower`, or zero if the column is absent."""
        return median(higher[name]) - median(lower[name]) if name in lower else 0.0

    current = "discharge_current_a"
    is_slower = current in lower and median(higher[current]) < SLOWER_CURRENT_RATIO * median(lower[current])
    is_deeper = change("cutoff_v") < -LOWER_CUTOFF_V or change("top_v") > HIGHER_TOP_V
    return not (is_slower or is_deeper or change("temperature_c") > WARMER_C)


def _follows_pause(cycles: Frame) -> Array:
    """Return a mask of the cycles before which the cell could have been changed.

    Those are the cycles that begin a new file, restart the cycler's count, or follow an unusually long wait.
    """
    is_paused = np.diff(cycles["source"], prepend=cycles["source"][0]) != 0
    if "cycler_cycle" in cycles:
        is_paused[1:] |= np.diff(cycles["cycler_cycle"]) < 0
    dates = [cycles[name] for name in ("start_time", "end_time") if name in cycles]
    if dates:
        # From one cycle's end to the next one's start where both are known, so that a slow cycle is no pause.
        waits_s = (dates[0][1:] - dates[-1][:-1]) / np.diff(cycles["cycle"])
        usual_wait_s = quantile(waits_s[~np.isnan(waits_s)], 0.5)
        is_paused[1:] |= waits_s > PAUSE_OVER_USUAL_WAIT * usual_wait_s + MIN_PAUSE_S
    return np.asarray(is_paused)


def _check_up_explains(cycles: Frame, between: slice) -> bool:
    """Return whether a check-up among the cycles `between` explains a jump in capacity, without a new cell.

    A check-up brings back capacity that fast cycling had put out of reach. A new cell's test opens with a check-up too,
    but that one restarts the cycler's count, or gives clearly more than the check-up before it.
    """
    check_ups = np.flatnonzero(cycles["kind"][: between.stop] == CycleKind.REFERENCE)
    earlier, within = check_ups[check_ups < between.start], check_ups[check_ups >= between.start]
    if not len(within):
        return False
    numbers = cycles.get("cycler_cycle", cycles["cycle"])
    restarts = np.any(np.diff(numbers[between.start - 1 : between.stop]) < 0)
    if not len(earlier):
        return not restarts
    last_check_up_ah = cycles[CAPACITY][earlier[earlier >= earlier[-1] - CYCLES_BEFORE]].max()
    most_for_same_cell_ah = (1 if restarts else JUMP_RATIO) * last_check_up_ah * (1 + CHECK_UP_NOISE)
    return bool(cycles[CAPACITY][within].max() < most_for_same_cell_ah)
