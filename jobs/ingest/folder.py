"""Ingest with neither Spark nor a lake, for logs that are to be forecast but not kept."""

import tempfile
from dataclasses import dataclass

import pyarrow as pa

from infra.storage import Location
from jobs.ingest.batch import Batch, ThisProcess
from jobs.ingest.commit import cells_table, files_table, findings_of, findings_table
from jobs.ingest.inbox import Inbox
from jobs.lake import Snapshot
from schemas.settings import Settings
from schemas.tables.ingest import CYCLES, DISCHARGE_CURVES


@dataclass(frozen=True)
class FolderTables:
    files: pa.Table
    cells: pa.Table
    cycles: pa.Table
    discharge_curves: pa.Table
    findings: pa.Table


def read_folder(folder: Location, settings: Settings) -> FolderTables:
    """What loading `folder` into an empty lake would put in these tables, sorted by their keys."""
    survey = Inbox(folder, settings, {}).survey([])
    with tempfile.TemporaryDirectory(prefix="fadecast-") as scratch:
        batch = Batch(Snapshot(Location(scratch), {}), settings, ThisProcess())
        batch.read(folder, survey)
        batch.finish(sweep=False)
        cycles, curves = (batch.store.reader(table).read() for table in (CYCLES, DISCHARGE_CURVES))
    return FolderTables(
        files_table(batch, None), cells_table(batch), cycles, curves, findings_table(findings_of(batch), "")
    )
