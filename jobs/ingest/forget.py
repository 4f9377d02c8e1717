"""Removes files or cells from the lake on purpose."""

import difflib
from collections.abc import Collection
from dataclasses import replace

from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.commit import commit
from fadecast.jobs.ingest.outcomes import FORGOTTEN, NO_ROWS, Outcome
from fadecast.jobs.lake import Writer
from fadecast.jobs.workers import Workers
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

REASON = "It was removed with `fadecast forget`. It is read again if it changes."


def forget(writer: Writer, settings: Settings, paths: Collection[str], cell_ids: Collection[str]) -> list[str]:
    """Removes the files and cells. Returns the files that name such a cell among others, and may bring it back."""
    batch = Batch(writer, settings, Workers())
    _require_known("file", paths, batch.files, "select path from files")
    _require_known("cell", cell_ids, batch.cells, "select cell_id from cells")
    shared = {row["path"] for row in batch.declared if row["cell_id"] in cell_ids}
    whole = {path for path in batch.files if path in paths or path.startswith(tuple(f"{one}/" for one in paths))}
    for path, sources in list(batch.sources.items()):
        others = [source for source in sources if source.cell_id not in cell_ids]
        if not others:
            whole.add(path)
        elif len(others) < len(sources):
            # The file's quarantined rows stay, so their count must too.
            moved = sum(s.rows_quarantined for s in sources) - sum(s.rows_quarantined for s in others)
            batch.sources[path] = [replace(others[0], rows_quarantined=others[0].rows_quarantined + moved), *others[1:]]
            shared.add(path)
            if batch.files[path]["status"] == "refused":  # Perhaps for lacking this cell, so it is read again.
                batch.files[path] |= {"context_hash": None}
    for path in sorted(whole):
        row = batch.files[path] | NO_ROWS | {"status": "ignored", "reason": REASON, "context_hash": FORGOTTEN}
        batch.record(Outcome(row, sources=[]))
    batch.declare([row for row in batch.declared if row["path"] not in whole and row["cell_id"] not in cell_ids])
    batch.touched |= set(cell_ids)
    batch.finish()
    commit(batch, writer)
    return sorted(shared - whole)


def _require_known(what: str, wanted: Collection[str], known: Collection[str], query: str) -> None:
    for name in (name for name in wanted if name not in known):
        close = difflib.get_close_matches(name, list(known), n=1)
        hint = f"Did you mean `{close[0]}`?" if close else f'List them with: fadecast query "{query}"'
        raise UsageError(f"The lake has no {what} `{name}`, so nothing is forgotten. {hint}")
