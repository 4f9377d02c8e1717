"""Notices when one channel's logs hold a second cell."""

from collections.abc import Sequence

import numpy as np

from fadecast.jobs.ingest.mending.sampling import median, quantile
from fadecast.schemas.frames import Array, Frame, take
from fadecast.schemas.logs import Source

# The capacity before a jump is that of the last few cycles. The jump must last, as recovery in a rest does not.
CYCLES_BEFORE, LASTING_CYCLES = 3, 10
# A new cell gives this much more than the old one did last, and within these shares of what the old one gave at first.
JUMP, LIKE_NEW = 1.1, (0.93, 5)
# Changes of conditions under which the same cell gives that much more.
SLOWER, WARMER_C, LOWER_CUTOFF_V, HIGHER_TOP_V = 0.7, 8, 0.15, 0.05
LEAST_PAUSE_S = 3600
CHECK_UP_NOISE = 0.02
REUSE_FIX = "If so, map the channel and dates to each cell in cells.csv, or give each cell its own folder."


def reuse_reason(cycles: Frame, sources: Sequence[Source]) -> str | None:
    """Why the cell seems to have been swapped for another, or None."""
    barcodes = sorted({code for source in sources if source.rows_kept for code in (source.barcodes or "").splitlines()})
    if len(barcodes) > 1:
        return f"Its logs carry the barcodes {barcodes[0]} and {barcodes[1]}: the channel seems reused. {REUSE_FIX}"
    if not cycles or "elapsed_days" in cycles:
        return None
    regular = np.flatnonzero(cycles["kind"] == "regular")
    capacity = cycles["discharge_capacity_ah"][regular]
    for place in np.flatnonzero(capacity[1:] > (1 + JUMP) / 2 * capacity[:-1]) + 1:
        before, after = slice(max(0, place - CYCLES_BEFORE), place), slice(place, place + LASTING_CYCLES)
        was, now = median(capacity[before]), quantile(capacity[after], 0.3)
        is_shown = place >= 2 and len(capacity[after]) >= CYCLES_BEFORE
        is_like_new = now > JUMP * was and LIKE_NEW[0] < now / median(capacity[:5]) < LIKE_NEW[1]
        if not (is_shown and is_like_new):
            continue
        since = slice(regular[place - 1] + 1, regular[place] + 1)
        was_stopped = _follows_pause(cycles)[since].any() and not _check_up_explains(cycles, since)
        if was_stopped and _same_conditions(take(cycles, regular[before]), take(cycles, regular[after])):
            return (
                f"After a pause, its capacity jumps for good from {was:.4g} to {capacity[place]:.4g} Ah at cycle "
                f"{cycles['cycle'][regular[place]]:.0f}: the channel seems reused. {REUSE_FIX}"
            )
    return None


def _follows_pause(cycles: Frame) -> Array:
    """The cycles before which the test stood still, so that a cell could have been changed."""
    paused = np.diff(cycles["source"], prepend=cycles["source"][0]) != 0
    if "cycler_cycle" in cycles:
        paused[1:] |= np.diff(cycles["cycler_cycle"]) < 0
    start, end = (cycles.get(name) for name in ("start_time", "end_time"))
    if (times := start if end is None else end) is not None:
        # Where both are known, a slow cycle is not mistaken for a pause.
        waits = np.diff(times) if start is None or end is None else start[1:] - end[:-1]
        waits = waits / np.diff(cycles["cycle"])
        paused[1:] |= waits > 1.5 * quantile(waits[~np.isnan(waits)], 0.5) + LEAST_PAUSE_S
    return np.asarray(paused)


def _check_up_explains(cycles: Frame, since: slice) -> bool:
    """Whether these cycles hold a check-up, which brings back capacity that fast cycling had put out of reach.

    A new cell's test opens with a check-up too. That one restarts the cycler's count, or itself shows a jump.
    """
    check_ups = np.flatnonzero(cycles["kind"][: since.stop] == "reference")
    earlier, within = check_ups[check_ups < since.start], check_ups[check_ups >= since.start]
    if not len(within):
        return False
    capacity, numbers = cycles["discharge_capacity_ah"], cycles.get("cycler_cycle", cycles["cycle"])
    restarts = np.any(np.diff(numbers[since.start - 1 : since.stop]) < 0)
    if not len(earlier):
        return not restarts
    last_ah = capacity[earlier[earlier >= earlier[-1] - CYCLES_BEFORE]].max()
    return bool(capacity[within].max() < (1 if restarts else JUMP) * last_ah * (1 + CHECK_UP_NOISE))


def _same_conditions(before: Frame, after: Frame) -> bool:
    """Whether the later cycles are no slower, warmer or deeper than the earlier."""

    def change(name: str) -> float:
        return median(after[name]) - median(before[name]) if name in before else 0.0

    current = "discharge_current_a"
    slower = current in before and median(after[current]) < SLOWER * median(before[current])
    deeper = change("cutoff_v") < -LOWER_CUTOFF_V or change("top_v") > HIGHER_TOP_V
    return not (slower or deeper or change("temperature_c") > WARMER_C)
