"""Restores `files`, the record of every file that a load has seen."""

from collections.abc import Sequence

from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import FileRecord, FileStatus, read_id_of
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import FILES
from fadecast.schemas.tables.sources import SOURCES

# With these in its row of `files`, a file is read again by the next load.
READ_AGAIN = {"context_hash": None, "size_bytes": 0, "modified_unix_s": 0.0}


def restore_files(plan: RepairPlan, copies: Copies, sources: Sequence[Source], declared: Sequence[Row]) -> list[Row]:
    """Return the rows of `files`: its last undamaged version, updated from the sources and the cell sheets."""
    if FILES not in plan.damaged:
        return copies.present.rows(FILES)
    earlier = copies.last_undamaged(FILES)
    files = {row["path"]: row for row in earlier.rows(FILES)}
    read_ids = _newest_read_ids(sources, declared)
    outdated = [path for path, read_id in read_ids.items() if path not in files or read_id_of(files[path]) != read_id]
    unrecorded = copies.inbox_paths().difference(files)
    in_inbox = copies.read_inbox({*outdated, *unrecorded}, declared).files

    # Refused and ignored files, archives and indexes have no sources. Any other file that has none is new.
    files |= {path: row for path, row in in_inbox.items() if path in unrecorded and _never_has_sources(row)}

    sources_by_path = _current_sources_by_path(sources)
    for path in outdated:
        if path in in_inbox and read_id_of(in_inbox[path]) == read_ids[path]:
            files[path] = in_inbox[path]
        else:  # It has changed or gone since the lake read it.
            files[path] = _row_to_read_again(path, files.get(path, {}))
        if path in sources_by_path:
            files[path] = FileRecord.from_row(files[path]).with_counts_of(sources_by_path[path]).as_row()

    # Only `forget` and a rename take all of a file's sources away.
    had_sources = {row["path"] for row in earlier.rows(SOURCES)}
    for path in had_sources.intersection(files).difference(read_ids):
        files[path] = FileRecord.from_row(files[path]).as_forgotten().as_row()

    if (missing := sum(file.rows for file in plan.damaged[FILES]) - len(files)) > 0:
        plan.losses.append(
            f"`files` loses the record of {missing:,} file(s) that gave no rows and have left the inbox."
        )
    rows: list[Row] = FILES.from_rows(files[path] for path in sorted(files)).to_pylist()
    return rows


def _row_to_read_again(path: str, earlier: Row) -> Row:
    """Return a row of `files` that makes the next load read the file again, keeping its earlier format."""
    kept = {name: earlier.get(name) for name in ("format", "run_id")}
    return FileRecord(path, size_bytes=0, modified_unix_s=0.0, context_hash=None).as_row() | kept


def _newest_read_ids(sources: Sequence[Source], declared: Sequence[Row]) -> dict[str, int]:
    """Return by path the `read_id` of the newest version of each log and cell sheet that the lake has rows of."""
    earlier_versions_first = sorted(sources, key=lambda source: source.sheet)
    of_logs = {source.path: source.read_id for source in earlier_versions_first}
    return {row["path"]: row["read_id"] for row in declared} | of_logs


def _current_sources_by_path(sources: Sequence[Source]) -> dict[str, list[Source]]:
    """Group the sources by file path, leaving out those of a file's earlier versions."""
    return group_by((source for source in sources if not source.is_earlier_version), lambda source: source.path)


def _never_has_sources(file: Row) -> bool:
    """Return whether a row of `files` describes a file that never has sources, such as a refused one."""
    return file["status"] in (FileStatus.REFUSED, FileStatus.IGNORED) or file.get("format") in ("archive", "index")
