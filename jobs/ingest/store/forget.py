"""Removes files or cells from the lake on purpose."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import replace

from fadecast.jobs.ingest.inbox.file_record import FileOutcome, FileStatus
from fadecast.jobs.ingest.inbox.inventory import apply_outcomes
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.write import load_inventory, rebuild_and_write
from fadecast.jobs.lake import Transaction
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import CELLS


def forget(
    transaction: Transaction, settings: Settings, paths: Collection[str], cell_ids: Collection[str]
) -> list[str]:
    """Remove the files and cells from the lake.

    Return the paths of the remaining files that name a removed cell, and so may bring it back when they change.
    """
    before = load_inventory(transaction)
    _require_known("file", paths, before.files, "select path from files")
    _require_known("cell", cell_ids, [row["cell_id"] for row in transaction.rows(CELLS)], "select cell_id from cells")
    archives = tuple(f"{path}/" for path in paths)
    whole_files = {path for path in before.files if path in paths or path.startswith(archives)}
    for path, of_file in before.sources.items():
        if all(source.cell_id in cell_ids for source in of_file):
            whole_files.add(path)
    outcomes = [FileOutcome(before.files[path].as_forgotten(), sources=()) for path in sorted(whole_files)]
    declarations = [row for row in before.declarations if row.path not in whole_files and row.cell_id not in cell_ids]
    changes = apply_outcomes(before, outcomes, declarations).with_cells_to_rebuild(cell_ids)

    files, sources = dict(changes.after.files), dict(changes.after.sources)
    shared_files = {path for path, of_file in sources.items() if any(source.cell_id in cell_ids for source in of_file)}
    for path in shared_files:
        sources[path] = _without_cells(sources[path], cell_ids)
        if files[path].status == FileStatus.REFUSED:  # Perhaps for lacking this cell, so it is read again.
            files[path] = replace(files[path], context_hash=None)
    rebuild_and_write(
        transaction, replace(changes, after=replace(changes.after, files=files, sources=sources)), settings.life
    )
    sheets = {row.path for row in before.declarations if row.cell_id in cell_ids}
    return sorted((shared_files | sheets) - whole_files)


def _without_cells(sources: Sequence[Source], cell_ids: Collection[str]) -> list[Source]:
    """Return a file's sources without those of the given cells.

    The file's quarantined rows stay in the lake, so the first remaining source takes over their count.
    """
    first, *others = (source for source in sources if source.cell_id not in cell_ids)
    quarantined = sum(source.rows_quarantined for source in sources if source.cell_id in cell_ids)
    first = replace(
        first, rows_quarantined=first.rows_quarantined + quarantined, rows_read=first.rows_parsed + quarantined
    )
    return [first, *others]


def _require_known(what: str, wanted: Collection[str], known: Collection[str], query: str) -> None:
    """Raise `UsageError` for a name that the lake does not have, with the nearest one that it does."""
    for name in wanted:
        if name in known:
            continue
        close = difflib.get_close_matches(name, list(known), n=1)
        hint = f"Did you mean `{close[0]}`?" if close else f'List them with: fadecast query "{query}"'
        raise UsageError(f"The lake has no {what} `{name}`, so nothing is forgotten. {hint}")
