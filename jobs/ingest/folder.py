"""Reads logs with neither Spark nor a lake, for cells that are to be forecast but not kept."""

import tempfile
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.commit import cells_table, files_table, findings_of, findings_table
from fadecast.jobs.ingest.inbox import Inbox
from fadecast.jobs.ingest.store import CELL_TABLES
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.workers import Workers
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import MEASUREMENTS


@dataclass(frozen=True)
class FolderTables:
    files: pa.Table
    cells: pa.Table
    cycles: pa.Table
    discharge_curves: pa.Table
    findings: pa.Table
    incremental_capacity: pa.Table
    measurements: pa.Table
    """Empty unless it was asked for."""


def read_folder(location: Location, settings: Settings, measurements: bool = False) -> FolderTables:
    """Returns what loading a folder into an empty lake would put in these tables, sorted by their keys.

    `location` may also be one file, which is read with the `cells.csv` beside it.
    """
    is_one_file = location.exists() and not location.is_folder()
    folder = location.parent if is_one_file else location
    survey = Inbox(folder, settings, {}, only=location.name if is_one_file else None).survey([])
    with tempfile.TemporaryDirectory(prefix="fadecast-") as scratch:
        batch = Batch(Snapshot(Location(scratch), {}), settings, Workers())
        batch.read(folder, survey)
        if is_one_file:  # `cells.csv` also names the cells of the files that were not asked for.
            batch.touched &= {source.cell_id for source in batch.all_sources}
        batch.finish(sweep=False)
        cycles, curves, dq_dv = (batch.store.reader(table).read() for table in CELL_TABLES)
        samples = _measurements(batch) if measurements else MEASUREMENTS.schema.empty_table()
    findings = findings_table(findings_of(batch), "")
    return FolderTables(files_table(batch, None), cells_table(batch), cycles, curves, findings, dq_dv, samples)


def _measurements(batch: Batch) -> pa.Table:
    """Each sample once, by cell, file and time."""
    is_current = pc.field("source_id").isin(pa.array([source.source_id for source in batch.all_sources], pa.int64()))
    samples = batch.store.reader(MEASUREMENTS).read(where=is_current)
    return samples.sort_by([(name, "ascending") for name in ("cell_id", "source_file", "test_time_second")])
