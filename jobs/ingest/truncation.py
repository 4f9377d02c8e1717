"""Keeps a file's history in the lake when a new version of the file has lost it."""

from collections.abc import Sequence

import numpy as np

from fadecast.jobs.ingest.store import Store
from fadecast.schemas.frames import Array, Frame, concatenate, length
from fadecast.schemas.logs import Finding, RefusalError, Source
from fadecast.schemas.tables.sources import REPORTED_CYCLES, STEPS

# One step or cycle fewer at an end is someone's correction.
FEWEST_LOST = 2


def require_history(stored: Sequence[Source], new: Sequence[tuple[Source, Frame]], store: Store) -> list[Finding]:
    """Refuses a version that is cut short or begun afresh. One whose values differ is a correction, and passes.

    `new` holds each new source with its steps or cycles, or the first of them.
    """
    old_rows, new_rows = sum(source.rows for source in stored), sum(source.rows for source, _ in new)
    begun_afresh = new_rows != old_rows and _follows([source for source, _ in new], stored)
    if new_rows >= old_rows and not begun_afresh:
        return []
    if begun_afresh or _is_cut_short(stored, new, store):
        raise RefusalError(
            f"It has lost history: it is truncated or overwritten, with {new_rows:,} rows in place of {old_rows:,}. "
            "Restore it, or give the new file another name. If it is right, run `fadecast forget --file` on it and "
            "save it again."
        )
    detail = f"It has {old_rows - new_rows:,} fewer rows than the version that it replaces."
    action = "If that was not meant, restore the file."
    return [Finding("rows_removed", "warning", detail, action, old_rows - new_rows)]


def _follows(new: Sequence[Source], stored: Sequence[Source]) -> bool:
    """Whether the new logs begin only after the stored ones end."""
    if not stored or not all(source.is_log for source in (*new, *stored)):
        return False
    if all(source.start_unix_s for source in (*new, *stored)):
        return min(source.start_unix_s or 0 for source in new) >= max(source.end_unix_s or 0 for source in stored)
    return min(source.start_s for source in new) >= max(source.end_s for source in stored)


def _is_cut_short(stored: Sequence[Source], new: Sequence[tuple[Source, Frame]], store: Store) -> bool:
    summaries = store.by_source(STEPS, [source for source in stored if source.is_log])
    summaries |= store.by_source(REPORTED_CYCLES, [source for source in stored if not source.is_log])
    by_place = {(source.sheet, source.cell_id): (source, summary) for source, summary in new}
    lost = sum(
        _count_lost(summaries.get(source.source_id, {}), by_place.get((source.sheet, source.cell_id)))
        for source in stored
    )
    before, now = _capacities(list(summaries.values())), _capacities([summary for _, summary in new])
    inner = now[1:-1]  # The first and the last may be cut through.
    return lost >= FEWEST_LOST and (not len(inner) or np.isin(inner, before).mean() > 0.5)


def _count_lost(old: Frame, new: tuple[Source, Frame] | None) -> int:
    """How many of the old steps or cycles lie outside the span of the new source."""
    if new is None or not length(old):
        return length(old)
    source, summary = new
    if "start_unix_s" in old and source.start_unix_s and source.end_unix_s:
        places, first, last = old["start_unix_s"], source.start_unix_s, source.end_unix_s
    elif "start_s" in old:
        places, first, last = old["start_s"], source.start_s, source.end_s
    elif axis := next((name for name in ("elapsed_days", "cycle") if name in old and name in summary), None):
        places, first, last = old[axis], summary[axis].min(), summary[axis].max()
    else:
        return length(old)
    return int(np.sum((places < first) | (places > last)))


def _capacities(summaries: list[Frame]) -> Array:
    columns = [
        {"ah": rows[name]} for rows in summaries for name in ("capacity_ah", "discharge_capacity_ah") if name in rows
    ]
    return np.round(concatenate(columns)["ah"], 7) if columns else np.zeros(0)
