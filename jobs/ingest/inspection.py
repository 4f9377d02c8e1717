"""What ingest would make of one file, worked out in memory."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from fadecast.infra.storage import Entry, Location
from fadecast.jobs.ingest.archives import InboxFiles, is_archive
from fadecast.jobs.ingest.cutting.cell import Cell, build_cell
from fadecast.jobs.ingest.declarations import as_stored
from fadecast.jobs.ingest.file import FileContent, FileContext, FileReader
from fadecast.jobs.ingest.readers.cell_sheet import Declaration, declarations, is_cell_sheet
from fadecast.jobs.ingest.readers.file_index import may_be_index, read_index
from fadecast.jobs.ingest.readers.layout import require_known_names
from fadecast.jobs.ingest.readers.reading import read_tables
from fadecast.jobs.ingest.stitching.order import settle_dates
from fadecast.schemas.frames import without_null_columns
from fadecast.schemas.logs import Finding, RefusalError
from fadecast.schemas.settings import Settings

# How far above a file its inbox's `cells.csv` is looked for.
FOLDERS_UP = 2


@dataclass
class Inspection:
    content: FileContent
    cells: list[Cell] = field(default_factory=list)
    declared: list[Declaration] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def files_in(path: Path) -> dict[Path, Callable[[], bytes]]:
    """The file, or each file of an archive, with a way to read it."""
    files, entry = InboxFiles(Location(str(path.absolute().parent))), Entry(path.name, path.stat().st_size, 0)
    members = files.members(entry) if is_archive(path.name) else None
    return {path.parent / one.path: partial(files.read, one) for one in ([entry] if members is None else members)}


def inspect_file(path: Path, content: bytes, settings: Settings) -> Inspection:
    """Reads one file and builds its cells. Raises RefusalError where ingest would not load it."""
    require_known_names(settings.ingest.columns)
    if may_be_index(path.name) and (index := read_index(content, settings.ingest)) is not None:
        detail = f"It is an index that names the cell of {len(index):,} files."
        return Inspection(FileContent(), findings=[Finding("index", "info", detail)])
    if is_cell_sheet(path.name):
        sheet = FileContent(read_tables(content, settings.ingest, ("cells",))[:1])
        return Inspection(sheet, [], list(map(as_stored, declarations(sheet.readings[0]))), sheet.findings)
    inbox, declared = _cell_sheet_above(path.absolute(), settings)
    nominals = {row["cell_id"]: row["nominal_capacity_ah"] for row in declared if row["nominal_capacity_ah"]}
    context = FileContext(path.absolute().relative_to(inbox).as_posix())
    read = FileReader(context, settings.ingest, nominals).read(content)
    inspection = Inspection(read, findings=read.findings)
    for cell_id in dict.fromkeys(part.cell_id for part in read.parts):
        parts = [part for part in read.parts if part.cell_id == cell_id]
        sources, doubts = settle_dates([part.as_source(context.path, 0) for part in parts])
        summaries = {s.source_id: without_null_columns(part.summary) for s, part in zip(sources, parts, strict=True)}
        with np.errstate(all="ignore"):
            cell = build_cell(
                cell_id, sources, summaries, [r for r in declared if r["cell_id"] == cell_id], settings.life
            )
        inspection.cells.append(cell)
        inspection.findings += [*doubts, *cell.findings]
    return inspection


def _cell_sheet_above(path: Path, settings: Settings) -> tuple[Path, list[Declaration]]:
    """The folder that seems to be the inbox, and what is declared there."""
    for folder in path.parents[:FOLDERS_UP]:
        with suppress(RefusalError, OSError):
            sheet = read_tables((folder / "cells.csv").read_bytes(), settings.ingest, ("cells",))[0]
            return folder, list(map(as_stored, declarations(sheet)))
    return path.parent, []
