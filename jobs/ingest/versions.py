"""Compares a file's new version with what the lake holds of it, so that no history is lost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.stitching.merge import CAPACITY, ages_of
from fadecast.jobs.ingest.store import Store
from fadecast.schemas.frames import Frame, concatenate, length, take
from fadecast.schemas.logs import EARLIER_VERSION, Finding, RefusalError, Source, stable_id
from fadecast.schemas.tables.sources import REPORTED_CYCLES, STEPS

# One step or cycle fewer at an end is someone's correction.
FEWEST_LOST = 2

Summary = tuple[Source, Frame]
"""A source with its steps or cycles."""


def earlier_rows(stored: Sequence[Source], new: Sequence[Summary], store: Store, is_same_file: bool) -> list[Summary]:
    """Returns the sources that stay beside the new version, each with its rows if they must be stored anew.

    A rolling export leaves its earlier rows behind. A version that is cut short or begun afresh is refused.
    """
    kept = [source for source in stored if source.sheet == EARLIER_VERSION]
    if is_same_file or (not kept and _has_only_grown(stored, new)):
        return [(source, {}) for source in kept]
    logs = [source for source in stored if source.is_log and source not in kept]
    kept = [source for source in kept if source.is_log] + _earlier_logs(logs, new, store)
    tables = [source for source in stored if not source.is_log]
    return [(source, {}) for source in kept] + _earlier_cycles(tables, new, store)


def version_findings(stored: Sequence[Source], sources: Sequence[Source]) -> list[Finding]:
    """Says what was kept of earlier versions, or else that rows have gone."""
    if kept := sum(source.rows for source in sources if source.sheet == EARLIER_VERSION):
        detail = f"It no longer holds {kept:,} rows of its earlier versions. They are kept until `fadecast forget`."
        return [Finding("earlier_rows_kept", "info", detail, rows=kept)]
    if (lost := sum(source.rows for source in stored) - sum(source.rows for source in sources)) > 0:
        detail = f"It has {lost:,} fewer rows than the version that it replaces."
        return [Finding("rows_removed", "warning", detail, "If that was not meant, restore the file.", lost)]
    return []


def _has_only_grown(stored: Sequence[Source], new: Sequence[Summary]) -> bool:
    successors = {(source.sheet, source.cell_id): source for source, _ in new}
    return all(_covers(successors.get((old.sheet, old.cell_id)), old) for old in stored)


def _covers(new: Source | None, old: Source) -> bool:
    if new is None or new.rows < old.rows:
        return False
    (first, last), (old_first, old_last) = _spans(new, old)
    return first <= old_first and last >= old_last


def _spans(*sources: Source) -> list[tuple[float, float]]:
    """Where each source begins and ends: by the clock if all have one."""
    dated = [(s.start_unix_s, s.end_unix_s) for s in sources if s.start_unix_s and s.end_unix_s]
    return dated if len(dated) == len(sources) else [(source.start_s, source.end_s) for source in sources]


def _lost_history(what: str) -> RefusalError:
    return RefusalError(
        f"It has lost history: it is truncated or overwritten, and lacks {what}. Restore it, or give the new file "
        "another name. If it is right, run `fadecast forget --file` on it and save it again."
    )


def _earlier_logs(logs: Sequence[Source], new: Sequence[Summary], store: Store) -> list[Source]:
    """The stored logs that the new version goes on from."""
    steps = store.by_source(STEPS, logs)
    successors = {(source.sheet, source.cell_id): source for source, _ in new if source.is_log}
    kept = []
    for old in logs:
        successor = successors.get((old.sheet, old.cell_id))
        old_steps = steps.get(old.source_id, {})
        if any(_begins_alike(old_steps, rows, "capacity_ah") for _, rows in new):
            continue  # The same steps, perhaps under another name or clock.
        if successor is None:
            kept.append(old)
            continue
        (first, last), (old_first, old_last) = _spans(successor, old)
        if first > old_first and last > old_last and (first < old_last or successor.start_s >= old.end_s):
            kept.append(old)
        elif first >= old_last > old_first:
            raise _lost_history(f"the earlier test of cell {old.cell_id}")
        elif successor.rows < old.rows and _are_among(new, old_steps):
            starts = old_steps["start_s" if old_first == old.start_s else "start_unix_s"]
            if (lost := int(np.sum((starts < first) | (starts > last)))) >= FEWEST_LOST:
                raise _lost_history(f"{lost:,} charges and discharges of cell {old.cell_id}")
    return [replace(source, sheet=EARLIER_VERSION, bookmark=None) for source in kept]


def _are_among(new: Sequence[Summary], old_steps: Frame) -> bool:
    """Whether the new steps are mostly old ones. If not, the version is a correction."""
    # The first and the last may be cut through.
    inner = np.concatenate([rows.get("capacity_ah", np.zeros(0))[1:-1] for _, rows in new]).round(7)
    return bool(old_steps) and (not len(inner) or np.isin(inner, old_steps["capacity_ah"].round(7)).mean() > 0.5)


def _earlier_cycles(tables: Sequence[Source], new: Sequence[Summary], store: Store) -> list[Summary]:
    """For each cell of the stored tables, its rows from before those of the new version."""
    stored_rows = store.by_source(REPORTED_CYCLES, tables)
    before = _by_cell((source, stored_rows[source.source_id]) for source in tables if source.source_id in stored_rows)
    after = _by_cell((source, rows) for source, rows in new if not source.is_log)
    newcomers = [rows for cell_id, rows in after.items() if cell_id not in before]
    declared = {source.cell_id: source.declared for source in tables if source.declared}
    kept = []
    for cell_id, old in before.items():
        rows, ages = after.get(cell_id), ages_of(old)
        if rows is None:
            is_renamed = any(_begins_alike(old, other, CAPACITY) for other in newcomers)
            is_earlier = np.full(len(ages), not is_renamed)
        elif _begins_alike(old, rows, CAPACITY):
            continue  # The same cycles, perhaps under other numbers.
        elif (lost := int(np.sum(ages > ages_of(rows).max()))) >= FEWEST_LOST:
            raise _lost_history(f"the last {lost:,} cycles of cell {cell_id}")
        else:
            is_earlier = ages < ages_of(rows).min()
        if is_earlier.any():
            source = _earlier_source(new[0][0], cell_id, int(is_earlier.sum()))
            kept.append((replace(source, declared=declared.get(cell_id)), take(old, is_earlier)))
    return kept


def _earlier_source(successor: Source, cell_id: str, rows: int) -> Source:
    own_id = stable_id(successor.read_id, EARLIER_VERSION, cell_id)
    return Source(
        own_id, own_id, successor.read_id, successor.path, EARLIER_VERSION, cell_id, False, rows, rows, own_id
    )


def _by_cell(summaries: Iterable[Summary]) -> dict[str, Frame]:
    """Each cell's rows, in order and each age once."""
    parts = defaultdict(list)
    for source, rows in summaries:
        parts[source.cell_id].append(rows)
    joined = {cell_id: concatenate(own) for cell_id, own in parts.items()}
    return {cell_id: take(rows, np.unique(ages_of(rows), return_index=True)[1]) for cell_id, rows in joined.items()}


def _begins_alike(old: Frame, new: Frame, column: str) -> bool:
    """Whether the new rows repeat the old ones, but for the last, which may have been unfinished."""
    if column not in old or column not in new or length(new) < length(old):
        return False
    count = max(1, length(old) - 1)
    return bool(np.allclose(old[column][:count], new[column][:count], rtol=1e-7, atol=0))
