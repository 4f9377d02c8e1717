"""Restores the readings that cells are built from: raw samples, their steps, and the rows of per-cycle tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fadecast.jobs.ingest.frames import concatenate, from_arrow, length
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import FileStatus
from fadecast.jobs.ingest.quantities import ages_of
from fadecast.jobs.ingest.repair.steps import summarise_steps
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.data_files import SAMPLE_TABLES, SOURCE_TABLES, BulkStore, BulkWriter
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.maintain.repair.copies import Copies, InboxCopy
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan, format_names
from fadecast.jobs.maintain.repair.verify_copy import agrees_with_lake
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.measurement_columns import TIME
from fadecast.schemas.tables.ingest import CYCLES, MEASUREMENTS
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SOURCES, STEPS

LOG_TABLES = (*SAMPLE_TABLES, STEPS)
# What can be lost with a source. `{names}` stands for the list of files.
SAMPLES_LOST = "The inbox no longer has the raw samples of {names}. Their cycles stay."
ROWS_LOST = "The inbox no longer has the rows of {names}. Their cycles stay, without voltages."
CYCLES_LOST = "The inbox no longer has the rows of {names}. Any cycles from them are lost."


class SourceCopy(NamedTuple):
    """A candidate copy of all the rows of a source that has lost some."""

    original: Source
    source: Source
    """The original, adjusted to describe these rows: those from the inbox have no clock shift yet."""
    rows: Frame


def with_row_count(source: Source, rows: int) -> Source:
    """Return the source with another number of stored rows, and with counts that still add up to `rows_read`."""
    rows_read = rows + source.rows_quarantined + source.rows_repeated + (source.rows_empty or 0)
    return replace(source, rows=rows, rows_kept=rows, rows_read=rows_read)


def stored_samples(lake: Snapshot | BulkStore, logs: Collection[Source]) -> dict[int, Frame]:
    """Return each log's samples in time order, by `source_id`, including those in `set_aside`."""
    store = lake if isinstance(lake, BulkStore) else BulkStore.of(lake)
    parts = defaultdict(list)
    for table in SAMPLE_TABLES:
        for source_id, rows in store.by_source(table, logs).items():
            parts[source_id].append(rows)
    joined = {source_id: concatenate(parts_of_source) for source_id, parts_of_source in parts.items()}
    return {source_id: take(rows, np.argsort(rows[TIME], kind="stable")) for source_id, rows in joined.items()}


class ReadingsRepair:
    """Finds a complete copy of each source that has lost rows, and adds it to the plan.

    A copy is accepted only if it has exactly the recorded number of rows.
    """

    def __init__(self, plan: RepairPlan, copies: Copies, files: Sequence[Row], declared: Sequence[Row]) -> None:
        """Prepare the repair, given the restored rows of `files` and of `declared_cells`."""
        self._plan = plan
        self._copies = copies
        self._declared = declared
        # What such a file holds now is not what the lake took from it.
        self._refused_paths = {row["path"] for row in files if row["status"] == FileStatus.REFUSED}
        self._names_by_loss: dict[str, list[str]] = defaultdict(list)

    def restore(self, sources: Sequence[Source]) -> list[Source]:
        """Add the lost readings to the plan, and return the sources as they will be after the repair."""
        stored_counts = self._count_stored_rows()
        incomplete = {source for source in sources if self._has_lost_rows(source, stored_counts)}
        needs_steps = {source for source in sources if source.is_log and self._may_have_lost(source, [STEPS])}
        if not incomplete and not needs_steps:
            return list(sources)
        inbox = self._copies.read_inbox({source.path for source in incomplete} - self._refused_paths, self._declared)
        outcomes: dict[Source, Source | None] = {}
        store = BulkStore.of(self._copies.scratch)
        with BulkWriter(store) as output:
            for group in _groups_that_fit_in_memory(incomplete | needs_steps):
                found = self._find_copies(group, inbox)
                for source in group:
                    if source in found:
                        outcomes[source] = self._restore_copy(found[source], output)
                    else:
                        outcomes[source] = self._salvage(source, output)
        self._plan.restored += [store.reader(table, files) for table, files in output.files.items()]
        self._plan.losses += [loss.format(names=format_names(names)) for loss, names in self._names_by_loss.items()]
        repaired = (outcomes.get(source, source) for source in sources)
        return [source for source in repaired if source is not None]

    def _may_have_lost(self, source: Source, tables: Collection[Table]) -> bool:
        """Return whether a damaged file of these tables may have held rows of the source's cell."""
        return self._plan.may_have_lost(source.cell_id, tables)

    def _has_lost_rows(self, source: Source, stored_counts: Counter[int]) -> bool:
        """Return whether the source has fewer rows than are recorded, and a damaged file may have held the others."""
        tables = SAMPLE_TABLES if source.is_log else [REPORTED_CYCLES]
        is_short = stored_counts[source.source_id] < source.rows
        return is_short and self._may_have_lost(source, tables)

    def _count_stored_rows(self) -> Counter[int]:
        """Count the intact readings of each `source_id`. It counts none if no table of readings is damaged."""
        counts: Counter[int] = Counter()
        if self._plan.damaged.keys() & set(SOURCE_TABLES):
            for table in (*SAMPLE_TABLES, REPORTED_CYCLES):
                for part in self._copies.present.reader(table).parts(["source_id"]):
                    counts.update({row["values"]: row["counts"] for row in pc.value_counts(part[0]).to_pylist()})
        return counts

    def _find_copies(self, group: list[Source], inbox: InboxCopy) -> dict[Source, SourceCopy]:
        """Return the first complete copy of each source in the group that has one."""
        found: dict[Source, SourceCopy] = {}
        wanted = set(group)
        for copy in self._candidate_copies(wanted, inbox, group[0].is_log):
            if copy.original in wanted and length(copy.rows) == copy.original.rows:
                found[copy.original] = copy
                wanted.remove(copy.original)
            if not wanted:
                break
        return found

    def _candidate_copies(self, wanted: set[Source], inbox: InboxCopy, is_log: bool) -> Iterator[SourceCopy]:
        """Yield possible copies of the wanted sources: from the intact files, the inbox, and then earlier versions.

        The caller removes a source from `wanted` once it has a copy, so that later places are not searched for it.
        """
        yield from _copies_in_snapshot(self._copies.present, list(wanted), is_log)
        yield from _copies_in_inbox(inbox, self._copies.present, list(wanted), is_log)
        for table in SAMPLE_TABLES if is_log else [REPORTED_CYCLES]:
            for lake in self._copies.earlier_snapshots(table):
                yield from _copies_in_snapshot(lake, list(wanted), is_log)
                if not is_log:
                    yield from _copies_of_rolled_off_rows(lake, list(wanted))

    def _restore_copy(self, copy: SourceCopy, output: BulkWriter) -> Source:
        """Write a complete copy in place of the original's remaining rows, and return its source."""
        original, source, rows = copy
        if not source.is_log:
            self._plan.superseded[REPORTED_CYCLES].append(original)
            output.add(REPORTED_CYCLES, rows, source)
            return source
        # The log is stored as if it had just been read. Building its cell compares it with the cell's other logs.
        fresh = replace(
            source.with_id(source.origin_id),
            rows_kept=source.rows,
            compared_id=None,
            conflict=None,
            test_shift_s=0.0,
            bookmark=None,
        )
        for table in LOG_TABLES:
            self._plan.superseded[table].append(original)
        output.add(MEASUREMENTS, rows, fresh)
        output.add(STEPS, summarise_steps(rows), fresh)
        self._plan.cells_to_rebuild.add(source.cell_id)
        return fresh

    def _salvage(self, source: Source, output: BulkWriter) -> Source | None:
        """Keep the cycles of a source that has no complete copy, and record the loss.

        Return the source that replaces it, or None if nothing of it is left. A log whose steps are intact keeps them.
        Otherwise its stored cycles become a per-cycle table.
        """
        name = f"{source.path}, cell {source.cell_id} ({source.rows:,} rows)"
        if source.is_log and not self._may_have_lost(source, [STEPS]):
            self._names_by_loss[SAMPLES_LOST].append(name)
            return replace(source, bookmark=None)
        cycles = self._copies.present.reader(CYCLES).read_cells([source.cell_id])
        file_cycles = cycles.filter(pc.field("source_file") == source.path)
        rows = from_arrow(
            file_cycles.select([name for name in file_cycles.column_names if name in REPORTED_CYCLES.schema.names])
        )
        self._plan.superseded[STEPS if source.is_log else REPORTED_CYCLES].append(source)
        if not rows:
            self._names_by_loss[CYCLES_LOST].append(name)
            self._plan.cells_to_rebuild.add(source.cell_id)
            return None
        self._names_by_loss[ROWS_LOST].append(name)
        output.add(REPORTED_CYCLES, rows, source)
        ages = ages_of(rows)
        return replace(
            with_row_count(source, len(ages)),
            is_log=False,
            bookmark=None,
            start_s=float(ages[0]),
            end_s=float(ages[-1]),
            start_unix_s=None,
            end_unix_s=None,
        )


def _groups_that_fit_in_memory(sources: Collection[Source]) -> list[list[Source]]:
    """Group all per-cycle tables together, and the far larger raw logs by cell."""
    in_order = sorted(sources, key=lambda source: (source.cell_id, source.path, source.sheet))
    return list(group_by(in_order, lambda source: source.cell_id if source.is_log else None).values())


def _read_readings(store: BulkStore, sources: Collection[Source], is_log: bool) -> dict[int, Frame]:
    """Return by `source_id` the samples of logs, or else the rows of per-cycle tables."""
    return stored_samples(store, sources) if is_log else store.by_source(REPORTED_CYCLES, sources)


def _up_to_recorded_span(rows: Frame, source: Source) -> Frame:
    """Return the rows that lie within the source's recorded span, which leaves out any that the file has gained."""
    ages = rows[TIME] if source.is_log else ages_of(rows)
    return take(rows, (ages >= source.start_s) & (ages <= source.end_s))


def _copies_in_snapshot(lake: Snapshot, sources: list[Source], is_log: bool) -> Iterator[SourceCopy]:
    """Yield the rows that a version of the lake holds under each source's id, as candidate copies."""
    rows = _read_readings(BulkStore.of(lake), sources, is_log)
    yield from (SourceCopy(source, source, rows[source.source_id]) for source in sources if source.source_id in rows)


def _copies_in_inbox(inbox: InboxCopy, lake: Snapshot, sources: list[Source], is_log: bool) -> Iterator[SourceCopy]:
    """Yield the rows that each source's file gives when it is read again, unless it now holds other data."""
    read_again = {
        (new.path, new.sheet, new.cell_id): new for new in inbox.inventory.all_sources if new.is_log == is_log
    }
    pairs = [(old, new) for old in sources if (new := read_again.get((old.path, old.sheet, old.cell_id)))]
    rows = _read_readings(inbox.store, [new for _, new in pairs], is_log)
    for old, new in pairs:
        matching_rows = _up_to_recorded_span(rows[new.source_id], old)
        is_unchanged = new.read_id == old.read_id
        if length(matching_rows) == old.rows and (is_unchanged or agrees_with_lake(lake, old, matching_rows)):
            yield SourceCopy(old, replace(old, clock_shift_s=0.0), matching_rows)


def _copies_of_rolled_off_rows(lake: Snapshot, sources: list[Source]) -> Iterator[SourceCopy]:
    """Yield copies, from the earlier snapshot `lake`, of per-cycle rows that their file no longer holds.

    A file that is overwritten by its continuation loses its oldest rows, which the lake keeps under a new `source_id`.
    A snapshot from before then has them under the file's old sources, as the rows of the lowest ages.
    """
    left_behind = {(source.path, source.cell_id): source for source in sources if source.is_earlier_version}
    earlier_tables = (Source(**row) for row in lake.rows(SOURCES) if not row["is_log"])
    predecessors = [source for source in earlier_tables if (source.path, source.cell_id) in left_behind]
    rows = BulkStore.of(lake).by_source(REPORTED_CYCLES, predecessors)
    for key, versions in group_by(predecessors, lambda source: (source.path, source.cell_id)).items():
        if all(length(rows.get(source.source_id, {})) == source.rows for source in versions):
            joined = concatenate([rows[version.source_id] for version in versions])
            source = left_behind[key]
            _, in_order_of_age = np.unique(ages_of(joined), return_index=True)
            yield SourceCopy(source, source, take(joined, in_order_of_age[: source.rows]))
