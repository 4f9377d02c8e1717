"""Warns of cells that may be one cell under several names. No cell alone can show that."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.naming import by_place
from fadecast.jobs.ingest.outcomes import Row
from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.logs import Finding, Source

CODES = COPIED, MISSPELT, SPLIT = "cell_file_copied", "cell_id_differs", "cell_may_be_split"


def lookalikes(batch: Batch) -> list[Finding]:
    return [*_copies(batch), *_near_names(batch), *_chains(batch)]


def _copies(batch: Batch) -> Iterator[Finding]:
    """A file that is loaded under two cells' names would count twice in training."""
    first: dict[str, Row] = {}
    for path, sources in sorted(batch.sources.items()):
        row = batch.files[path]
        if row["status"] == "loaded" and (original := first.setdefault(row["content_hash"], row)) is not row:
            detail = f"It is a copy of {original['path']}, which is loaded as another cell."
            action = "If it is one cell, remove one with `fadecast forget`."
            yield Finding(COPIED, "warning", detail, action, None, path, sources[0].cell_id)


def _near_names(batch: Batch) -> Iterator[Finding]:
    """A cell that is logged but not declared, beside one that is declared under nearly its name but not logged."""
    logged, declared = {source.cell_id for source in batch.all_sources}, {row["cell_id"] for row in batch.declared}
    waiting = {_essence(cell_id): cell_id for cell_id in sorted(declared - logged)}
    for cell_id in sorted(logged - declared) if waiting else ():
        if other := waiting.get(_essence(cell_id)):
            detail = f"The logs name a cell `{cell_id}`, and cells.csv `{other}`, so what it declares is not applied."
            yield Finding(MISSPELT, "warning", detail, "If they are one cell, spell them alike.", cell_id=cell_id)


def _essence(cell_id: str) -> str:
    """The name without case, punctuation or zeros that a spreadsheet adds or takes."""
    return bare(re.sub(r"(?<!\d)0+(?=\d)|\.0+$", "", cell_id))


def _chains(batch: Batch) -> Iterator[Finding]:
    """Undeclared cells, named by their files or folders in one place, each of which begins where another ends."""
    declared = {row["cell_id"] for row in batch.declared}
    by_folder: dict[str, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
    for source in batch.all_sources:
        if source.cell_id not in declared and source.cell_id == by_place(source.path):
            by_folder[posixpath.dirname(posixpath.dirname(source.path))][source.cell_id].append(source)
    for cells in by_folder.values():
        is_dated = all(source.clock_span for sources in cells.values() for source in sources)
        spans = sorted((*_span(sources, is_dated), cell_id) for cell_id, sources in cells.items())
        if len(spans) > 1 and all(earlier[1] <= later[0] for earlier, later in pairwise(spans)):
            detail = f"Each of the {len(spans)} cells from {spans[0][2]} to {spans[-1][2]} begins after the one before."
            action = (
                "If they are parts of one cell, put their files into one sub-folder. If not, list them in cells.csv."
            )
            yield Finding(SPLIT, "warning", detail, action, cell_id=spans[0][2])


def _span(sources: list[Source], by_clock: bool) -> tuple[float, float]:
    spans = [(source.clock_span if by_clock else None) or (source.start_s, source.end_s + 1e-9) for source in sources]
    return min(start for start, _ in spans), max(end for _, end in spans)
