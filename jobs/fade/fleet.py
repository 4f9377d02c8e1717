"""The fleet in the lake as one run sees it. It is small and picklable: each task loads only its own cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.context import StepContext
from fadecast.jobs.fade.cells import CYCLE_COLUMNS, Cell, Cutoff, build_cells, cycle_times, histories_of
from fadecast.jobs.fade.criteria import CAPACITY, measures_in_use
from fadecast.jobs.fade.groups import for_each_group
from fadecast.jobs.lake import Snapshot, TableReader
from fadecast.jobs.lake.declared import cells_as_declared_on
from fadecast.jobs.lake.nights import forecast_runs, is_backfill
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.summary import CellSummary, summarise_cells
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import CELL_STATUS_HISTORY
from fadecast.schemas.tables.ingest import CELLS, CYCLES, DISCHARGE_CURVES


@dataclass(frozen=True)
class Fleet:
    cells: pa.Table
    cycles: TableReader
    curves: TableReader
    life: LifeSettings
    cutoff: Cutoff

    @classmethod
    def on(cls, day: date, lake: Snapshot, life: LifeSettings) -> "Fleet":
        if is_backfill(lake, day):
            cells, cutoff = cells_as_declared_on(lake, day), Cutoff.after(day, _cycles_reached(lake, day))
        else:
            cells, cutoff = lake.read(CELLS), Cutoff.after(day)
        return cls(cells, lake.reader(CYCLES), lake.reader(DISCHARGE_CURVES), life, cutoff)

    def cell_ids(self) -> list[str]:
        return sorted(self.cells["cell_id"].to_pylist())

    def load(self, cell_ids: Sequence[str], with_curves: bool) -> list[Cell]:
        curves = self.curves.read_cells(cell_ids if with_curves else [])
        cycles = self.cycles.read_cells(cell_ids, CYCLE_COLUMNS)
        cells = self.cells.filter(pc.field("cell_id").isin(pa.array(cell_ids, pa.string())))
        return build_cells(cells, cycles, curves, self.life, self.cutoff)

    def histories(self, cell_ids: Sequence[str], with_curves: bool, measure: str = CAPACITY) -> list[CellHistory]:
        """Returns the histories of one measure, for those of the cells that have it."""
        return histories_of(self.load(cell_ids, with_curves), measure)

    def summaries(self, cell_ids: Sequence[str], measure: str) -> list[CellSummary]:
        return summarise_cells(self.histories(cell_ids, with_curves=False, measure=measure))

    def pools(self, context: StepContext | None) -> dict[str, SiblingPool]:
        """Returns by measure the cells that others learn from. With a context, the fleet is read in its tasks."""
        pools = {}
        for measure in measures_in_use(self.cells, self.life):
            summaries = for_each_group(context, partial(self.summaries, measure=measure), self.cell_ids())
            pools[measure] = SiblingPool(summaries, partial(self.histories, with_curves=True, measure=measure))
        return pools

    def cycles_past_cutoff(self) -> int:
        parts = self.cycles.parts(["start_time", "end_time"])
        return sum(int((cycle_times(part) >= self.cutoff.unix_s).sum()) for part in parts)


def _cycles_reached(lake: Snapshot, day: date) -> dict[str, int]:
    nights = [run["run_id"] for run in forecast_runs(lake) if run["run_date"] <= day]
    statuses = lake.reader(CELL_STATUS_HISTORY).read_matching("run_id", nights[-1:], ["cell_id", "origin_cycle"])
    return {row["cell_id"]: row["origin_cycle"] for row in statuses.filter(pc.field("origin_cycle") >= 0).to_pylist()}
