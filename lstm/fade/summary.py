"""The little that must be known of every cell in a fleet: to find siblings, and to design the tuned model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fadecast.lstm.fade.history import MIN_READINGS, CellHistory, Integers
from fadecast.lstm.fade.level import cleaned, end_of_life_cycle
from fadecast.lstm.fade.traces import Trace
from fadecast.schemas.settings.model import ANY_CYCLE

# A sibling's readings are thinned to this many.
MOST_POINTS = 400
# Most labs stop a test at 80 % of nominal, or just short of it. No setting enters here, so none can move a curve.
WORN_SOH, WORN_LOSS, LEAST_WORN_LOSS = 0.82, 0.2, 0.05
# Forecasts are learnt and tested down to this SOH.
LOWEST_ORIGIN_SOH = 0.75
# A cell that starts outside this range has a wrong nominal capacity, or is no ordinary cell.
USUAL_START_SOH = (0.4, 1.4)
# One gap that is this many times as long as all the others together is a slip in the numbering.
WILD_GAP = 20


@dataclass(frozen=True)
class CellSummary:
    cell_id: str
    trace: Trace | None
    """None for a cell that others should not learn from."""
    labels: Mapping[str, str] = field(default_factory=dict)
    temperature_c: float = np.nan
    in_storage: bool = False
    is_finished: bool = False
    """Whether it has reached its own threshold. This is only counted."""


def trace_of(history: CellHistory) -> Trace:
    return Trace((history.cycle - history.cycle[0]).astype(np.float64), cleaned(history.cycle, history.soh))


def is_worn(trace: Trace) -> bool:
    """Whether the test may have stopped because of the fade, and not because today is as far as it has got."""
    loss = trace.soh.max() - trace.soh[-1]
    return bool(loss >= WORN_LOSS or (trace.soh[-1] <= WORN_SOH and loss >= LEAST_WORN_LOSS))


def oddity(history: CellHistory) -> str | None:
    """Why a record of three readings or more cannot be taken at its word."""
    start, gaps = float(np.median(history.soh[:5])), np.diff(history.cycle)
    if not USUAL_START_SOH[0] <= start <= USUAL_START_SOH[1]:
        return f"It starts at an SOH of {start:.3g}, so check its nominal capacity"
    if len(gaps) > MIN_READINGS and gaps.max() > WILD_GAP * (gaps.sum() - gaps.max()):
        before, after = history.cycle[gaps.argmax() :][:2]
        return f"Its readings jump from {before} to {after}, so check how they are numbered"
    return None


def summarise(history: CellHistory) -> CellSummary:
    if len(history.cycle) < MIN_READINGS or oddity(history):
        return CellSummary(history.cell_id, None)
    trace = trace_of(history)
    kept = spread_evenly(len(trace.soh), MOST_POINTS)
    return CellSummary(
        history.cell_id,
        Trace(trace.elapsed[kept].astype(np.float32), trace.soh[kept].astype(np.float32)),
        dict(history.labels),
        history.conditions.get("temperature_c", np.nan),
        history.in_storage,
        is_finished=known_life(history) is not None,
    )


def known_life(history: CellHistory) -> int | None:
    """The cycle at which life ended. Many labs stop a test just short of the threshold, and that counts too."""
    ended, last_soh = end_of_life_cycle(history), float(np.median(history.soh[-MIN_READINGS:]))
    is_nearly_there = history.threshold - 0.02 < last_soh <= history.threshold + 0.005 < history.soh[:5].max()
    return ended or (int(history.cycle[-1]) + 1 if is_nearly_there else None)


def past_origins(history: CellHistory, trace: Trace, most: int, between: tuple[float, float] = ANY_CYCLE) -> Integers:
    """Up to `most` readings `between` two cycles, evenly spread over those that have a future on record."""
    lowest = min(LOWEST_ORIGIN_SOH, trace.soh.max() - WORN_LOSS / 2)
    usable = (trace.soh > lowest) & (between[0] <= history.cycle) & (history.cycle <= between[1])
    places = np.flatnonzero(usable[MIN_READINGS - 1 : -1]) + MIN_READINGS - 1
    if len(places) <= most:
        return places
    return places.take(((np.arange(most) + 0.5) * len(places) / most).astype(np.int64))


def spread_evenly(count: int, most: int) -> Integers:
    """Up to `most` of `count` places, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
