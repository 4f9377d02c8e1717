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
from fadecast.jobs.fade.groups import map_cell_groups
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
    """The table `cells`, and readers that load any of those cells up to the run's cutoff."""

    cells: pa.Table
    cycles: TableReader
    curves: TableReader
    life: LifeSettings
    cutoff: Cutoff

    @classmethod
    def on(cls, day: date, lake: Snapshot, life: LifeSettings) -> "Fleet":
        """Return the fleet as the run of `day` may see it, which is without later cycles.

        A backfill, which is a run for a date before the newest forecast, takes `cells` as it was declared on that day.
        """
        if is_backfill(lake, day):
            cells = cells_as_declared_on(lake, day)
            cutoff = Cutoff.after(day, _cycles_reached(lake, day))
        else:
            cells = lake.read(CELLS)
            cutoff = Cutoff.after(day)
        return cls(cells, lake.reader(CYCLES), lake.reader(DISCHARGE_CURVES), life, cutoff)

    def cell_ids(self) -> list[str]:
        """Return the ids of all cells, sorted."""
        return sorted(self.cells["cell_id"].to_pylist())

    def load(self, cell_ids: Sequence[str], with_curves: bool) -> list[Cell]:
        """Read these cells from the lake, with or without their discharge curves."""
        curves = self.curves.read_cells(cell_ids if with_curves else [])
        cycles = self.cycles.read_cells(cell_ids, CYCLE_COLUMNS)
        cells = self.cells.filter(pc.field("cell_id").isin(pa.array(cell_ids, pa.string())))
        return build_cells(cells, cycles, curves, self.life, self.cutoff)

    def histories(self, cell_ids: Sequence[str], with_curves: bool, measure: str = CAPACITY) -> list[CellHistory]:
        """Read these cells, and return their histories of capacity, energy or resistance, for those that have it."""
        return histories_of(self.load(cell_ids, with_curves), measure)

    def pools(self, context: StepContext | None) -> dict[str, SiblingPool]:
        """Return the cells that a forecast may draw on as similar ones, for capacity and each measure with a limit.

        The result is keyed by the measure's name. The fleet's cycles are read once: in the step's tasks, or with no
        `context`, in this process.
        """
        measures = measures_in_use(self.cells, self.life)
        groups = map_cell_groups(context, partial(self._summarise, measures), self.cell_ids())
        pools = {}
        for measure in measures:
            summaries = [summary for group in groups for summary in group[measure]]
            pools[measure] = SiblingPool(summaries, partial(self.histories, with_curves=True, measure=measure))
        return pools

    def cycles_past_cutoff(self) -> int:
        """Return how many cycles in the lake are dated at or after the cutoff."""
        parts = self.cycles.parts(["start_time", "end_time"])
        return sum(int((cycle_times(part) >= self.cutoff.unix_s).sum()) for part in parts)

    def _summarise(self, measures: Sequence[str], cell_ids: Sequence[str]) -> list[dict[str, list[CellSummary]]]:
        """Load one group of cells, and return summary statistics of their histories, keyed by the measure's name.

        The result is wrapped in a list of one item, since `map_cell_groups` concatenates lists.
        """
        cells = self.load(cell_ids, with_curves=False)
        return [{measure: summarise_cells(histories_of(cells, measure)) for measure in measures}]


def _cycles_reached(lake: Snapshot, day: date) -> dict[str, int]:
    """Return, by cell id, the cycle of the last SOH reading that the newest forecast run up to `day` used."""
    nights = [run["run_id"] for run in forecast_runs(lake) if run["run_date"] <= day]
    statuses = lake.reader(CELL_STATUS_HISTORY).read_matching("run_id", nights[-1:], ["cell_id", "origin_cycle"])
    return {row["cell_id"]: row["origin_cycle"] for row in statuses.filter(pc.field("origin_cycle") >= 0).to_pylist()}
