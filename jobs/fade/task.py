"""What one task does for its group of cells: forecast them, and stage their rows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from fadecast.jobs.fade.changes import RunBefore
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.realised import updated_checks
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.lake import DataFile, TableReader, TableWriter
from fadecast.schemas.contract import Table
from fadecast.schemas.tables import forecasts as tables


class Staged(NamedTuple):
    files: dict[str, DataFile]
    """By the table's name."""
    statuses: pa.Table
    """They go to the driver, which needs the whole fleet's to compare cells and groups."""


@dataclass(frozen=True)
class ForecastTask:
    fleet: Fleet
    forecaster: Forecaster
    before: RunBefore | None
    checks: TableReader
    stagings: list[TableWriter]
    """Of the tables that this run's tasks write."""

    def __call__(self, cell_ids: list[str]) -> list[Staged]:
        forecaster, earlier = self.forecaster, self.before.forecaster if self.before else None
        with_curves = forecaster.reads_curves or bool(earlier and earlier.reads_curves)
        cells = self.fleet.load(cell_ids, with_curves)
        results = forecaster.forecast(cells)
        curves = forecaster.curves(results)
        rows: dict[Table, pa.Table] = {
            tables.FORECAST: curves,
            tables.FORECAST_HISTORY: curves,
            tables.EOL_BY_MONTH: forecaster.by_month(results),
            tables.EOL_WITHIN: forecaster.within(results),
            tables.FORECAST_CHECKS: self._checks(results, cell_ids),
        }
        files = {s.table.name: s.write(rows[s.table]) for s in self.stagings if rows[s.table].num_rows}
        return [Staged(files, self._statuses(results))]

    def _statuses(self, results: list[CellResult]) -> pa.Table:
        rows = [self.forecaster.status_row(result) for result in results]
        if self.before:
            rows = self.before.with_changes(results, rows)
        return tables.CELL_STATUS.from_rows(rows)

    def _checks(self, results: list[CellResult], cell_ids: list[str]) -> pa.Table:
        earlier = defaultdict(list)
        for check in self.checks.read_cells(cell_ids).to_pylist():
            earlier[check["cell_id"]].append(check)
        return tables.FORECAST_CHECKS.from_rows(
            check for r in results for check in updated_checks(self.forecaster, r, earlier[r.forecast.cell_id])
        )
