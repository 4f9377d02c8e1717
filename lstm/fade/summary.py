"""The compact summary of a cell that is sent to every worker, so that the cell can serve as a sibling there."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.cell_arrays import CONDITIONS, CellArrays, label_codes, lfp_flag, scale_conditions
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.life import known_life, why_implausible
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.schemas.arrays import Integers

# A sibling's readings are thinned to this many.
MAX_SIBLING_READINGS = 400


class CellSummary(NamedTuple):
    """All that other cells' forecasts read of one cell. Fields that `CellHistory` has too mean the same here."""

    cell_id: str
    trace: Trace
    labels: Mapping[str, str]
    conditions: Mapping[str, float]
    in_storage: bool
    counts_days: bool = False
    last_cycle: int = 0
    life: int | None = None
    """The cycle at which its life ended, if it has. It is shown to users, and is no input to the network."""
    has_signals: bool = False


def summarise_cells(histories: Iterable[CellHistory]) -> list[CellSummary]:
    """Return a thinned summary of each cell that may serve as a sibling: it has enough readings, and plausible ones."""
    summaries = []
    for history in histories:
        if len(history.cycle) < MIN_READINGS or why_implausible(history):
            continue
        last_cycle = int(history.cycle[-1])
        if life := known_life(history):
            life = min(life, last_cycle)
        summary = summarise_readings(history, MAX_SIBLING_READINGS)
        summaries.append(summary._replace(last_cycle=last_cycle, life=life))
    return summaries


def summarise_readings(history: CellHistory, max_readings: int) -> CellSummary:
    """Return a cell's summary with its trace thinned to `max_readings`, and with `last_cycle` and `life` left unset."""
    kept = evenly_spaced_indices(len(history.cycle), max_readings)
    trace = Trace((history.cycle[kept] - history.cycle[0]).astype(np.float64), history.clean_soh[kept])
    return CellSummary(
        history.cell_id,
        trace,
        history.labels,
        history.conditions,
        history.in_storage,
        history.counts_days,
        has_signals=history.has_signals,
    )


def to_cell_arrays(cells: Sequence[CellSummary]) -> CellArrays:
    """Return the cells' traces, labels and scaled conditions as arrays with a row for each cell."""
    conditions = np.array([[cell.conditions.get(name, np.nan) for name in CONDITIONS] for cell in cells])
    return CellArrays(
        Traces([cell.trace for cell in cells]),
        protocol=label_codes([cell.labels.get("protocol") for cell in cells]),
        lot=label_codes([cell.labels.get("lot") for cell in cells]),
        conditions=scale_conditions(conditions),
        # The prior has seen days only in storage, and forecasts cycled cells that count in days better as such too.
        in_storage=np.array([cell.counts_days for cell in cells]),
        nominal_capacity_ah=np.array([cell.conditions.get("nominal_capacity_ah", np.nan) for cell in cells]),
        is_lfp=np.array([lfp_flag(cell.labels.get("chemistry")) for cell in cells]),
    )


def evenly_spaced_indices(length: int, max_count: int) -> Integers:
    """Return up to `max_count` evenly spaced indices into a sequence of this length, including its first and last."""
    if length <= max_count:
        return np.arange(length)
    return np.linspace(0, length - 1, max_count).round().astype(np.int64)
