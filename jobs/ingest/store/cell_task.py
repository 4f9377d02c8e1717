"""Builds cells in tasks, from what the lake holds of their sources, and writes their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.ingest.cycles.build_cell import CellInputs, build_cell
from fadecast.jobs.ingest.cycles.cell import BuiltCell
from fadecast.jobs.ingest.cycles.cell_samples import CellSamples, StoredSamples
from fadecast.jobs.ingest.inbox.inventory import Changes
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.data_files import BulkStore, BulkWriter, DataFiles
from fadecast.jobs.workers import Workers
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CYCLES, DISCHARGE_CURVES, MEASUREMENTS
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SET_ASIDE, STEPS

# What one task takes on, what a cell costs however small it is, and how many samples a step usually has.
STEPS_PER_TASK = 200_000
STEPS_PER_CELL = 200
ROWS_PER_STEP = 100
# Memory keeps a task of cells short, so that this many are done before Spark would have paid for its start.
TASKS_WITHOUT_SPARK = 8
# The samples of a cell with up to this many are fetched at once, which is quicker than file by file.
SMALL_CELL_ROWS = 1_000_000


def build_cells(
    changes: Changes, store: BulkStore, life: LifeSettings, workers: Workers
) -> tuple[list[BuiltCell], BulkStore]:
    """Build the changed cells. Return them without their cycles and curves, and the store with those written."""
    cells = changes.cells_to_build()
    shares = workers.split(cells, [_work_in_steps(cell) for cell in cells], STEPS_PER_TASK, TASKS_WITHOUT_SPARK)
    results = workers.map(_CellTask(store, life), shares, "building cells")
    return [cell for built, _ in results for cell in built], store.with_new_files(*(files for _, files in results))


def _work_in_steps(cell: CellInputs) -> int:
    """Return about how many steps and table rows it takes to build a cell."""
    return STEPS_PER_CELL + sum(
        source.rows // ROWS_PER_STEP if source.is_log else source.rows for source in cell.sources
    )


@dataclass(frozen=True)
class _CellTask:
    """The task that a worker runs to build its share of the cells."""

    store: BulkStore
    life: LifeSettings

    def __call__(self, share: Sequence[CellInputs]) -> tuple[list[BuiltCell], DataFiles]:
        """Build each cell and write its rows. Return the cells without those rows, and the files that were written."""
        sources = [source for inputs in share for source in inputs.sources]
        summaries = self.store.by_source(STEPS, [source for source in sources if source.is_log])
        summaries |= self.store.by_source(REPORTED_CYCLES, [source for source in sources if not source.is_log])
        cells = []
        with BulkWriter(self.store) as output:
            for inputs in share:
                logs = [source for source in inputs.sources if source.is_log]
                samples = CellSamples(logs, _SampleFetcher(self.store, logs))
                cell = build_cell(inputs, summaries, samples, self.life)
                for log in cell.revised_logs:
                    rows = samples.load(log.source)
                    output.add(MEASUREMENTS, take(rows, log.is_kept), log.source)
                    output.add(SET_ASIDE, take(rows, ~log.is_kept), log.source)
                    output.add(STEPS, log.steps, log.source)
                output.add(CYCLES, cell.cycles)
                output.add(DISCHARGE_CURVES, cell.curves)
                output.add(INCREMENTAL_CAPACITY, cell.incremental_capacity)
                cells.append(replace(cell, cycles={}, curves={}, incremental_capacity={}, revised_logs=()))
        return cells, dict(output.files)


class _SampleFetcher:
    """Reads the samples of one cell's logs from the lake, and remembers those that it read last."""

    def __init__(self, store: BulkStore, logs: Sequence[Source]) -> None:
        """Prepare to read the samples of these logs: all at once if they are few, else log by log."""
        self._store = store
        self._logs = logs
        self._is_small = sum(log.rows for log in logs) <= SMALL_CELL_ROWS
        self._kept: dict[int, Frame] = {}
        self._set_aside: dict[int, Frame] = {}

    def __call__(self, log: Source) -> StoredSamples:
        """Return the log's samples as they are stored."""
        if log.source_id not in self._kept and log.source_id not in self._set_aside:
            wanted = self._logs if self._is_small else [log]
            self._kept = self._store.by_source(MEASUREMENTS, wanted)
            self._set_aside = self._store.by_source(SET_ASIDE, wanted)
        return StoredSamples(self._kept.get(log.source_id, {}), self._set_aside.get(log.source_id, {}))
