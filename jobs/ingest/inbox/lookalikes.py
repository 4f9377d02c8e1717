"""Warns of cells that may be one cell under several names, by comparing all cells of the inventory."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import FileStatus
from fadecast.jobs.ingest.inbox.inventory import Inventory
from fadecast.jobs.ingest.inbox.naming import cell_id_from_path
from fadecast.jobs.ingest.parse.headers.unit_spellings import normalise
from fadecast.jobs.ingest.source import Source

FILE_COPIED = "cell_file_copied"
ID_DIFFERS = "cell_id_differs"
MAY_BE_SPLIT = "cell_may_be_split"
LOOKALIKE_CODES = (FILE_COPIED, ID_DIFFERS, MAY_BE_SPLIT)
# Added to the end of a span, so that it overlaps a span that starts at the same age.
TINY_OVERLAP = 1e-9


def lookalike_findings(inventory: Inventory) -> list[Finding]:
    """Return the warnings about copied files, misspelt names, and cells that continue each other."""
    return [*_copied_files(inventory), *_misspelt_names(inventory), *_cells_that_continue_each_other(inventory)]


def _copied_files(inventory: Inventory) -> Iterator[Finding]:
    """Warn of each file that is loaded under two cells' names, and so would count twice in training."""
    first_path_of: dict[str | None, str] = {}
    for path, sources in sorted(inventory.sources.items()):
        record = inventory.files[path]
        if record.status == FileStatus.LOADED and first_path_of.setdefault(record.content_hash, path) != path:
            detail = f"It is a copy of {first_path_of[record.content_hash]}, which is loaded as another cell."
            finding = Finding.warning(FILE_COPIED, detail, "If it is one cell, remove one with `fadecast forget`.")
            yield replace(finding, path=path, cell_id=sources[0].cell_id)


def _misspelt_names(inventory: Inventory) -> Iterator[Finding]:
    """Warn of each cell that is logged but not declared, while one of nearly its name is declared but not logged."""
    logged = {source.cell_id for source in inventory.all_sources}
    declared = {row.cell_id for row in inventory.declarations}
    without_logs = {_simplify_cell_id(cell_id): cell_id for cell_id in sorted(declared - logged)}
    if not without_logs:
        return
    for cell_id in sorted(logged - declared):
        if other := without_logs.get(_simplify_cell_id(cell_id)):
            detail = f"The logs name a cell `{cell_id}`, and cells.csv `{other}`, so what it declares is not applied."
            yield replace(
                Finding.warning(ID_DIFFERS, detail, "If they are one cell, spell them alike."), cell_id=cell_id
            )


def _simplify_cell_id(cell_id: str) -> str:
    """Return the id in lower case, without punctuation, leading zeros or a final `.0`, so that `A-01` equals `a1`."""
    return normalise(re.sub(r"(?<!\d)0+(?=\d)|\.0+$", "", cell_id))


def _cells_that_continue_each_other(inventory: Inventory) -> Iterator[Finding]:
    """Warn of undeclared cells that may be parts of one test, because no two of them overlap in time.

    Only cells that are named after neighbouring files or folders are compared. The gaps between them may be of any
    length.
    """
    declared = {row.cell_id for row in inventory.declarations}
    name_of = {path: cell_id_from_path(path) for path in inventory.sources}
    named_by_path = (
        source
        for source in inventory.all_sources
        if source.cell_id not in declared and source.cell_id == name_of[source.path]
    )
    for sources in group_by(named_by_path, lambda source: posixpath.dirname(posixpath.dirname(source.path))).values():
        are_dated = all(source.clock_span for source in sources)
        spans = {
            cell_id: _span(of_cell, are_dated)
            for cell_id, of_cell in group_by(sources, lambda source: source.cell_id).items()
        }
        cells = sorted(spans, key=lambda cell_id: (spans[cell_id], cell_id))
        if len(cells) > 1 and all(spans[earlier][1] <= spans[later][0] for earlier, later in pairwise(cells)):
            detail = f"Each of the {len(cells)} cells from {cells[0]} to {cells[-1]} begins after the one before."
            action = (
                "If they are parts of one cell, put their files into one sub-folder. If not, list them in cells.csv."
            )
            yield replace(Finding.warning(MAY_BE_SPLIT, detail, action), cell_id=cells[0])


def _span(sources: Sequence[Source], by_clock: bool) -> tuple[float, float]:
    """Return when a cell's sources start and end: in Unix time if `by_clock`, and otherwise in test time or age."""
    spans = [
        source.clock_span if by_clock and source.clock_span else (source.start_s, source.end_s + TINY_OVERLAP)
        for source in sources
    ]
    return min(start for start, _ in spans), max(end for _, end in spans)
