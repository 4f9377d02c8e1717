"""Restores `sources` and `files`, which say where each stored reading came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.forget import REASON as FORGOTTEN_REASON
from fadecast.jobs.ingest.mending.sampling import usual_interval
from fadecast.jobs.ingest.outcomes import FORGOTTEN, NO_ROWS, read_id_of, with_counts
from fadecast.jobs.ingest.stitching.merge import CAPACITY, ages_of
from fadecast.jobs.ingest.store import SOURCE_TABLES, Store
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.plan import RepairPlan
from fadecast.jobs.maintain.repair.readings import stored_samples
from fadecast.schemas.contract import Table
from fadecast.schemas.logs import CLOCK, EARLIER_VERSION, TIME, Source
from fadecast.schemas.tables.ingest import CYCLES, FILES, MEASUREMENTS
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SET_ASIDE, SOURCES, STEPS

# With these in its row of `files`, a file is read again by the next load.
READ_AGAIN = {"context_hash": None, "size_bytes": 0, "modified_unix_s": 0.0}
UNKNOWN_PATH = "(unknown file)"


def restore_sources(plan: RepairPlan, copies: Copies, declared: Sequence[Row]) -> list[Source]:
    """Returns a source for every `source_id` that the stored readings carry.

    Its row comes from an earlier version of the table or from the inbox. Failing both, the readings themselves tell
    enough to keep them.
    """
    if SOURCES not in plan.damaged:
        return [Source(**row) for row in copies.present.rows(SOURCES)]
    cell_of, row_counts, log_ids = _stored_ids(copies)
    files = {row["path"]: row for row in copies.last_whole(FILES).rows(FILES)}
    earlier = [Source(**row) for row in copies.last_whole(SOURCES).rows(SOURCES)]
    known_reads = {source.read_id for source in earlier}
    read_since = [path for path, row in files.items() if read_id_of(row) not in known_reads]
    read_again = copies.read_inbox(read_since, declared).all_sources
    candidates = [*earlier, *read_again]
    log_sheets = {(log.path, log.cell_id, log.start_s, log.start_unix_s): log.sheet for log in read_again if log.is_log}
    by_id = {source.source_id: source for source in candidates}
    declared_by_file = {(source.path, source.cell_id): source.declared for source in candidates if source.declared}
    sources = []
    for source_id, cell_id in cell_of.items():
        known = by_id.get(source_id)
        if known and known.rows == row_counts[source_id]:
            sources.append(known)
            continue
        rows, is_log = row_counts[source_id], source_id in log_ids
        unknown = Source(source_id, source_id, 0, UNKNOWN_PATH, EARLIER_VERSION, cell_id, is_log, rows, rows, source_id)
        source = _described_by_its_rows(known or unknown, copies, files)
        # A log that still begins as the stored one does has only grown, and is no earlier version.
        sheet = log_sheets.get((source.path, cell_id, source.start_s, source.start_unix_s), source.sheet)
        sources.append(replace(source, sheet=sheet, declared=declared_by_file.get((source.path, cell_id))))
    if plan.damaged.keys() & set(SOURCE_TABLES):
        # Their rows may all lie in the damaged files.
        present_reads = {read_id_of(row) for row in files.values()}
        found = {(source.path, source.cell_id, source.sheet) for source in sources}
        missing = (
            s for s in by_id.values() if s.source_id not in cell_of and (s.path, s.cell_id, s.sheet) not in found
        )
        sources += [source for source in missing if source.read_id in present_reads]
    if unknown_rows := sum(f.rows for table in SOURCE_TABLES for f in plan.damaged.get(table, ())):
        plan.losses.append(
            f"`sources` is damaged along with {unknown_rows:,} rows of readings, so there is no telling whether all "
            "of those come back. Any that the inbox no longer has may be lost."
        )
    plan.cells_to_rebuild |= set(cell_of.values())  # That also compares each cell's files with each other again.
    return sources


def restore_files(plan: RepairPlan, copies: Copies, sources: Sequence[Source], declared: Sequence[Row]) -> list[Row]:
    """Returns the rows of `files`: its last whole version, brought up to date with the sources and the cell sheets."""
    if FILES not in plan.damaged:
        return copies.present.rows(FILES)
    earlier = copies.last_whole(FILES)
    files = {row["path"]: row for row in earlier.rows(FILES)}
    read_ids = {row["path"]: row["read_id"] for row in declared}
    oldest_first = sorted(sources, key=lambda source: source.sheet)
    read_ids |= {source.path: source.read_id for source in oldest_first}
    outdated = [path for path, read_id in read_ids.items() if path not in files or read_id_of(files[path]) != read_id]
    unrecorded = copies.inbox_paths().difference(files)
    inbox = copies.read_inbox({*outdated, *unrecorded}, declared).files
    # Refused and ignored files, archives and indexes have no sources. Any other file that has none is new.
    files |= {path: row for path, row in inbox.items() if path in unrecorded and _brings_no_rows(row)}
    for path in outdated:
        is_same_version = path in inbox and read_id_of(inbox[path]) == read_ids[path]
        unread = NO_ROWS | READ_AGAIN | {"path": path, "status": "loaded", "content_hash": None}
        files[path] = inbox[path] if is_same_version else files.get(path, {}) | unread
    sources_of: dict[str, list[Source]] = {}
    for source in (source for source in sources if source.sheet != EARLIER_VERSION):
        sources_of.setdefault(source.path, []).append(source)
    files |= {path: with_counts(files[path], sources_of[path]) for path in outdated if path in sources_of}
    # Only `forget` and a rename take all of a file's sources away.
    for path in {row["path"] for row in earlier.rows(SOURCES)}.intersection(files).difference(read_ids):
        files[path] |= NO_ROWS | {"status": "ignored", "reason": FORGOTTEN_REASON, "context_hash": FORGOTTEN}
    if (missing := sum(file.rows for file in plan.damaged[FILES]) - len(files)) > 0:
        plan.losses.append(
            f"`files` loses the record of {missing:,} file(s) that gave no rows and have left the inbox."
        )
    return FILES.from_rows(files[path] for path in sorted(files)).to_pylist()  # type: ignore[no-any-return]


def _brings_no_rows(file: Row) -> bool:
    return file["status"] in ("refused", "ignored") or file.get("format") in ("archive", "index")


def _stored_ids(copies: Copies) -> tuple[dict[int, str], Counter[int], set[int]]:
    """Returns the cell of each stored `source_id`, its number of readings, and the ids that stand for raw logs."""
    cell_of: dict[int, str] = {}
    row_counts: Counter[int] = Counter()
    log_ids = set()
    for table in SOURCE_TABLES:
        for part in copies.present.reader(table).parts(["source_id", "cell_id"]):
            for group in part.group_by(["source_id", "cell_id"]).aggregate([([], "count_all")]).to_pylist():
                cell_of[group["source_id"]] = group["cell_id"]
                row_counts[group["source_id"]] += 0 if table is STEPS else group["count_all"]
                if table is not REPORTED_CYCLES:
                    log_ids.add(group["source_id"])
    return cell_of, row_counts, log_ids


def _described_by_its_rows(source: Source, copies: Copies, files: dict[str, Row]) -> Source:
    """Returns the source with the path, the count and the span that its stored readings show."""
    source = _described_log(source, copies) if source.is_log else _described_table(source, copies)
    open_steps = _own_rows(copies, source, STEPS, ["read_id"])["read_id"].drop_null()
    if len(open_steps):  # They are used only while they carry their source's `read_id`.
        return replace(source, read_id=open_steps[0].as_py())
    return replace(source, read_id=read_id_of(files[source.path])) if source.path in files else source


def _described_log(source: Source, copies: Copies) -> Source:
    samples = stored_samples(copies.present, [source]).get(source.source_id)
    if samples is None:
        return replace(source, bookmark=None)
    kept, set_aside = (_own_rows(copies, source, table, ["source_file"]) for table in (MEASUREMENTS, SET_ASIDE))
    time, clock = samples[TIME], samples.get(CLOCK)
    return replace(
        source,
        path=pa.concat_tables([kept, set_aside])["source_file"][0].as_py(),
        rows=len(time),
        rows_kept=kept.num_rows,
        start_s=float(time[0]),
        end_s=float(time[-1]),
        start_unix_s=None if clock is None else float(clock[0]) - source.clock_shift_s,
        end_unix_s=None if clock is None else float(clock[-1]) - source.clock_shift_s,
        interval_s=usual_interval(time),
        bookmark=None,
    )


def _described_table(source: Source, copies: Copies) -> Source:
    rows = Store.of(copies.present).by_source(REPORTED_CYCLES, [source])[source.source_id]
    # A reported cycle names no file, but the cycle that was built from it does.
    cycles = copies.present.reader(CYCLES).read_cells([source.cell_id], [CAPACITY, "source_file"])
    own_cycles = cycles.filter(pc.field(CAPACITY).isin(pa.array(rows.get(CAPACITY, []), pa.float64())))
    paths = Counter((own_cycles if own_cycles.num_rows else cycles)["source_file"].drop_null().to_pylist())
    ages = ages_of(rows)
    path = paths.most_common(1)[0][0] if paths else source.path
    return replace(source, path=path, rows=len(ages), start_s=float(ages[0]), end_s=float(ages[-1]))


def _own_rows(copies: Copies, source: Source, table: Table, columns: list[str]) -> pa.Table:
    reader = copies.present.reader(table).narrowed("cell_id", [source.cell_id])
    return reader.read(columns, pc.field("source_id") == source.source_id)
