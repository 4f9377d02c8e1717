"""Compares a file's new version with what the lake holds of it, so that no history is lost.

A *rolling export* is a file that is overwritten by its continuation, and so loses its oldest rows. The lake keeps
those, as sources that are marked as an earlier version. A stored source's *successor* is the new version's source for
the same table and cell.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.frames import concatenate, length
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.quantities import CAPACITY, ages_of
from fadecast.jobs.ingest.reading.read_file import SourceRows
from fadecast.jobs.ingest.source import EARLIER_VERSION, Source, stable_id
from fadecast.jobs.ingest.store.data_files import BulkStore
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.tables.sources import REPORTED_CYCLES, STEPS

# One step or cycle fewer at an end is someone's correction. This many fewer is lost history.
LOST_HISTORY_ROWS = 2
# Two capacities are one reading if they agree to this many decimals.
SAME_DECIMALS = 7


def rows_to_keep(
    stored: Sequence[Source], new: Sequence[SourceRows], store: BulkStore, is_same_file: bool
) -> list[SourceRows]:
    """Return the `stored` data of a file that must be kept because its `new` version no longer holds it.

    A source whose stored rows can stay as they are is returned without rows. `is_same_file` says that only the settings
    have changed. Refuse a version that was truncated, or overwritten by another test.
    """
    earlier = [source for source in stored if source.is_earlier_version]
    if is_same_file or (not earlier and _has_only_grown(stored, new)):
        return [SourceRows(source, {}, {}) for source in earlier]
    current_logs = [source for source in stored if source.is_log and not source.is_earlier_version]
    logs = [source for source in earlier if source.is_log] + _logs_to_keep(current_logs, new, store)
    tables = [source for source in stored if not source.is_log]
    return [SourceRows(source, {}, {}) for source in logs] + _cycles_to_keep(tables, new, store)


def version_findings(stored: Sequence[Source], sources: Sequence[Source]) -> list[Finding]:
    """Report what was kept of a file's earlier versions, or else that rows have gone."""
    if kept := sum(source.rows for source in sources if source.is_earlier_version):
        detail = f"It no longer holds {kept:,} rows of its earlier versions. They are kept until `fadecast forget`."
        return [Finding.info("earlier_rows_kept", detail, rows=kept)]
    if (lost := sum(source.rows for source in stored) - sum(source.rows for source in sources)) > 0:
        detail = f"It has {lost:,} fewer rows than the version that it replaces."
        return [Finding.warning("rows_removed", detail, "If that was not meant, restore the file.", lost)]
    return []


def _has_only_grown(stored: Sequence[Source], new: Sequence[SourceRows]) -> bool:
    """Return whether each stored source has a successor with at least its rows and its span."""
    successors = {(rows.source.sheet, rows.source.cell_id): rows.source for rows in new}
    for old in stored:
        successor = successors.get((old.sheet, old.cell_id))
        if successor is None or successor.rows < old.rows:
            return False
        (start, end), (old_start, old_end) = _spans(successor, old)
        if start > old_start or end < old_end:
            return False
    return True


def _spans(*sources: Source) -> list[tuple[float, float]]:
    """Return where each source begins and ends: by the clock if all have one, and else by test time or age."""
    dated = [
        (source.start_unix_s, source.end_unix_s) for source in sources if source.start_unix_s and source.end_unix_s
    ]
    return dated if len(dated) == len(sources) else [(source.start_s, source.end_s) for source in sources]


def _lost_history(what: str) -> RefusalError:
    """Return the refusal of a version that lacks what the lake has of the file."""
    return RefusalError(
        f"It has lost history: it is truncated or overwritten, and lacks {what}. Restore it, or give the new file "
        "another name. If it is right, run `fadecast forget --file` on it and save it again."
    )


def _logs_to_keep(logs: Sequence[Source], new: Sequence[SourceRows], store: BulkStore) -> list[Source]:
    """Return the stored logs that must be kept, marked as earlier versions.

    These are the logs that have no successor, or one that continues them as a rolling export does. Any other log is
    replaced, or the file is refused if that would lose history.
    """
    steps = store.by_source(STEPS, logs)
    successors = {(rows.source.sheet, rows.source.cell_id): rows.source for rows in new if rows.source.is_log}
    kept = []
    for old in logs:
        old_steps = steps.get(old.source_id, {})
        if any(_starts_with_old_rows(old_steps, rows.summary, "capacity_ah") for rows in new):
            continue  # The same steps, perhaps under another name or clock.
        successor = successors.get((old.sheet, old.cell_id))
        if successor is None or _is_rolling_continuation(old, successor):
            kept.append(replace(old, sheet=EARLIER_VERSION, bookmark=None))
        else:
            _require_history(old, old_steps, successor, new)
    return kept


def _is_rolling_continuation(old: Source, successor: Source) -> bool:
    """Return whether `successor` continues `old` as a rolling export does.

    It then begins and ends later, and either overlaps the old log or carries on its test time.
    """
    (start, end), (old_start, old_end) = _spans(successor, old)
    return start > old_start and end > old_end and (start < old_end or successor.start_s >= old.end_s)


def _require_history(old: Source, old_steps: Frame, successor: Source, new: Sequence[SourceRows]) -> None:
    """Refuse a log that a later test has overwritten, or that has lost steps at an end."""
    (start, end), (old_start, old_end) = _spans(successor, old)
    if start >= old_end > old_start:
        raise _lost_history(f"the earlier test of cell {old.cell_id}")
    if successor.rows < old.rows and _are_mostly_old_steps(new, old_steps):
        spans_are_test_times = old_start == old.start_s
        step_starts = old_steps["start_s" if spans_are_test_times else "start_unix_s"]
        lost = int(np.sum((step_starts < start) | (step_starts > end)))
        if lost >= LOST_HISTORY_ROWS:
            raise _lost_history(f"{lost:,} charges and discharges of cell {old.cell_id}")


def _are_mostly_old_steps(new: Sequence[SourceRows], old_steps: Frame) -> bool:
    """Return whether most of the new version's steps have the capacity of a stored step.

    If so, a shorter version is the old log cut short. If not, it is a correction of it.
    """
    if not old_steps:
        return False
    # The first and the last may be cut through.
    inner_ah = np.concatenate([rows.summary.get("capacity_ah", np.zeros(0))[1:-1] for rows in new])
    is_old = np.isin(inner_ah.round(SAME_DECIMALS), old_steps["capacity_ah"].round(SAME_DECIMALS))
    return not len(inner_ah) or is_old.mean() > 0.5


def _cycles_to_keep(tables: Sequence[Source], new: Sequence[SourceRows], store: BulkStore) -> list[SourceRows]:
    """Return, for each cell, the stored rows of per-cycle tables that lie before the new version's first row.

    A cell that the new version no longer names keeps all its rows, unless it was only renamed. Refuse a version that
    has lost a cell's last cycles.
    """
    stored_rows = store.by_source(REPORTED_CYCLES, tables)
    before = _by_cell(
        (source.cell_id, stored_rows[source.source_id]) for source in tables if source.source_id in stored_rows
    )
    after = _by_cell((rows.source.cell_id, rows.summary) for rows in new if not rows.source.is_log)
    new_cells = [rows for cell_id, rows in after.items() if cell_id not in before]
    declared = {source.cell_id: source.declared for source in tables if source.declared}
    kept = []
    for cell_id, old in before.items():
        rows = after.get(cell_id)
        ages = ages_of(old)
        if rows is None:
            is_renamed = any(_starts_with_old_rows(old, other, CAPACITY) for other in new_cells)
            is_earlier = np.full(len(ages), not is_renamed)
        elif _starts_with_old_rows(old, rows, CAPACITY):
            continue  # The same cycles, perhaps under other numbers.
        elif (lost := int(np.sum(ages > ages_of(rows).max()))) >= LOST_HISTORY_ROWS:
            raise _lost_history(f"the last {lost:,} cycles of cell {cell_id}")
        else:
            is_earlier = ages < ages_of(rows).min()
        if is_earlier.any():
            source = _earlier_table(new[0].source, cell_id, int(is_earlier.sum()))
            kept.append(SourceRows(replace(source, declared=declared.get(cell_id)), {}, take(old, is_earlier)))
    return kept


def _earlier_table(successor: Source, cell_id: str, rows: int) -> Source:
    """Return the source of a cell's rows that the file's new version has left behind."""
    source_id = stable_id(successor.read_id, EARLIER_VERSION, cell_id)
    return Source(
        source_id=source_id,
        origin_id=source_id,
        read_id=successor.read_id,
        path=successor.path,
        sheet=EARLIER_VERSION,
        cell_id=cell_id,
        is_log=False,
        rows=rows,
        rows_kept=rows,
        test_id=source_id,
    )


def _by_cell(tables: Iterable[tuple[str, Frame]]) -> dict[str, Frame]:
    """Join the tables of each cell, in order and with each age once."""
    joined = {}
    for cell_id, of_cell in group_by(tables, lambda pair: pair[0]).items():
        rows = concatenate([table for _, table in of_cell])
        joined[cell_id] = take(rows, np.unique(ages_of(rows), return_index=True)[1])
    return joined


def _starts_with_old_rows(old: Frame, new: Frame, column: str) -> bool:
    """Return whether the `new` rows begin with the `old` rows' values in this column.

    The last of several old rows is not compared, since it may have been unfinished.
    """
    if column not in old or column not in new or length(new) < length(old):
        return False
    count = max(1, length(old) - 1)
    return bool(np.allclose(old[column][:count], new[column][:count], rtol=10**-SAME_DECIMALS, atol=0))
