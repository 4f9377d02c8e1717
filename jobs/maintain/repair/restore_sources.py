"""Restores `sources`, which says which file each stored reading came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.inbox.file_record import read_id_of
from fadecast.jobs.ingest.quantities import CAPACITY, ages_of
from fadecast.jobs.ingest.repair.sampling import usual_interval
from fadecast.jobs.ingest.source import EARLIER_VERSION, Source
from fadecast.jobs.ingest.store.data_files import SOURCE_TABLES, BulkStore
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan
from fadecast.jobs.maintain.repair.restore_readings import stored_samples, with_row_count
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.measurement_columns import CLOCK, TIME
from fadecast.schemas.tables.ingest import CYCLES, FILES, MEASUREMENTS
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SET_ASIDE, SOURCES, STEPS

UNKNOWN_PATH = "(unknown file)"


@dataclass
class StoredReadings:
    """What the intact files hold under one `source_id`."""

    cell_id: str
    rows: int = 0
    is_log: bool = False


def restore_sources(plan: RepairPlan, copies: Copies, declared: Sequence[Row]) -> list[Source]:
    """Return a source for every `source_id` that the stored readings carry.

    Its row comes from an earlier version of the table or from the inbox. Failing both, the readings themselves tell
    enough to keep them.
    """
    if SOURCES not in plan.damaged:
        return [Source(**row) for row in copies.present.rows(SOURCES)]
    files = {row["path"]: row for row in copies.last_undamaged(FILES).rows(FILES)}
    earlier = [Source(**row) for row in copies.last_undamaged(SOURCES).rows(SOURCES)]
    known_reads = {source.read_id for source in earlier}
    read_since = [path for path, row in files.items() if read_id_of(row) not in known_reads]
    read_again = copies.read_inbox(read_since, declared).inventory.all_sources
    sources = _sources_of_stored_readings(copies, files, earlier, read_again)
    plan.cells_to_rebuild |= {source.cell_id for source in sources}  # That compares each cell's files again too.
    if damaged_rows := sum(file.rows for table in SOURCE_TABLES for file in plan.damaged.get(table, ())):
        sources += _sources_without_readings(sources, [*earlier, *read_again], files)
        plan.losses.append(
            f"`sources` is damaged along with {damaged_rows:,} rows of readings, so there is no telling whether all "
            "of those come back. Any that the inbox no longer has may be lost."
        )
    return sources


def _sources_of_stored_readings(
    copies: Copies, files: dict[str, Row], earlier: Sequence[Source], read_again: Sequence[Source]
) -> list[Source]:
    """Return for each stored `source_id` a known source with as many rows, or else one made from its readings."""
    known = [*earlier, *read_again]
    known_by_id = {source.source_id: source for source in known}
    declared_by_file = {(source.path, source.cell_id): source.declared for source in known if source.declared}
    # A log that still begins as the stored one does has only grown, and is no earlier version.
    sheet_by_start = {_start_of(log): log.sheet for log in read_again if log.is_log}
    sources = []
    for source_id, stored in _stored_readings(copies).items():
        source = known_by_id.get(source_id)
        if source is None or source.rows != stored.rows:
            source = _describe_from_rows(source or _unknown_source(source_id, stored), copies, files)
            sheet = sheet_by_start.get(_start_of(source), source.sheet)
            source = replace(source, sheet=sheet, declared=declared_by_file.get((source.path, source.cell_id)))
        sources.append(source)
    return sources


def _sources_without_readings(found: Sequence[Source], known: Sequence[Source], files: dict[str, Row]) -> list[Source]:
    """Return the `known` sources whose readings are all lost, so that they can be restored too.

    These belong to the present version of one of the `files`, but are not among those `found` from the stored readings.
    """
    found_ids = {source.source_id for source in found}
    found_parts = {(source.path, source.cell_id, source.sheet) for source in found}
    present_reads = {read_id_of(row) for row in files.values()}
    return [
        source
        for source in {source.source_id: source for source in known}.values()
        if source.read_id in present_reads
        and source.source_id not in found_ids
        and (source.path, source.cell_id, source.sheet) not in found_parts
    ]


def _start_of(log: Source) -> tuple[str, str, float, float | None]:
    """Return what stays the same while a log grows: its path, its cell, and its first test time and date."""
    return log.path, log.cell_id, log.start_s, log.start_unix_s


def _unknown_source(source_id: int, stored: StoredReadings) -> Source:
    """Return a placeholder source for readings whose file is not known.

    It is marked as rows of an earlier version, so that no later load replaces it.
    """
    return Source(
        source_id=source_id,
        origin_id=source_id,
        test_id=source_id,
        read_id=0,
        path=UNKNOWN_PATH,
        sheet=EARLIER_VERSION,
        cell_id=stored.cell_id,
        is_log=stored.is_log,
        rows=stored.rows,
        rows_kept=stored.rows,
    )


def _stored_readings(copies: Copies) -> dict[int, StoredReadings]:
    """Return the cell, the row count and the kind of source of the readings in the intact files, by `source_id`."""
    found: dict[int, StoredReadings] = {}
    for table in SOURCE_TABLES:
        for part in copies.present.reader(table).parts(["source_id", "cell_id"]):
            for group in part.group_by(["source_id", "cell_id"]).aggregate([([], "count_all")]).to_pylist():
                stored = found.setdefault(group["source_id"], StoredReadings(group["cell_id"]))
                stored.is_log |= table is not REPORTED_CYCLES
                if table is not STEPS:  # Steps only summarise samples.
                    stored.rows += group["count_all"]
    return found


def _describe_from_rows(source: Source, copies: Copies, files: dict[str, Row]) -> Source:
    """Return the source with the path, the count and the span that its stored readings show."""
    source = _describe_log(source, copies) if source.is_log else _describe_table(source, copies)
    open_steps = _stored_rows_of(copies, source, STEPS, ["read_id"])["read_id"].drop_null()
    if len(open_steps):  # They are used only while they carry their source's `read_id`.
        return replace(source, read_id=open_steps[0].as_py())
    return replace(source, read_id=read_id_of(files[source.path])) if source.path in files else source


def _describe_log(source: Source, copies: Copies) -> Source:
    """Return the log's source with the path, counts and span of its stored samples, and without a bookmark."""
    samples = stored_samples(copies.present, [source]).get(source.source_id)
    if samples is None:
        return replace(source, bookmark=None)
    kept, set_aside = (_stored_rows_of(copies, source, table, ["source_file"]) for table in (MEASUREMENTS, SET_ASIDE))
    time = samples[TIME]
    clock = samples.get(CLOCK)
    return replace(
        with_row_count(source, len(time)),
        path=pa.concat_tables([kept, set_aside])["source_file"][0].as_py(),
        rows_kept=kept.num_rows,
        start_s=float(time[0]),
        end_s=float(time[-1]),
        start_unix_s=None if clock is None else float(clock[0]) - source.clock_shift_s,
        end_unix_s=None if clock is None else float(clock[-1]) - source.clock_shift_s,
        interval_s=usual_interval(time),
        bookmark=None,
    )


def _describe_table(source: Source, copies: Copies) -> Source:
    """Return a per-cycle table's source with the count and span of its stored rows, and its likeliest path."""
    rows = BulkStore.of(copies.present).by_source(REPORTED_CYCLES, [source])[source.source_id]
    # A reported cycle names no file, but the cycle that was built from it does.
    cycles = copies.present.reader(CYCLES).read_cells([source.cell_id], [CAPACITY, "source_file"])
    matching_cycles = cycles.filter(pc.field(CAPACITY).isin(pa.array(rows.get(CAPACITY, []), pa.float64())))
    paths = Counter((matching_cycles if matching_cycles.num_rows else cycles)["source_file"].drop_null().to_pylist())
    ages = ages_of(rows)
    path = paths.most_common(1)[0][0] if paths else source.path
    return replace(with_row_count(source, len(ages)), path=path, start_s=float(ages[0]), end_s=float(ages[-1]))


def _stored_rows_of(copies: Copies, source: Source, table: Table, columns: list[str]) -> pa.Table:
    """Return some columns of the source's rows in the intact files of a table."""
    reader = copies.present.reader(table).prune("cell_id", [source.cell_id])
    return reader.read(columns, pc.field("source_id") == source.source_id)
