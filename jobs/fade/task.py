"""What one task of the forecast step does for its group of cells: forecast them, and write their rows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from fadecast.jobs.fade.changes import PreviousRun
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.realised import updated_checks
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.lake import DataFile, TableReader, TableWriter
from fadecast.schemas.contract import Table
from fadecast.schemas.tables import forecasts as tables


class TaskOutput(NamedTuple):
    """What one task sends back to the driver."""

    files: dict[str, DataFile]
    """The Parquet files that it wrote, not yet committed, by the table's name."""
    statuses: pa.Table
    """Its rows of `cell_status`. They go to the driver, which compares cells and groups over the whole fleet."""


@dataclass(frozen=True)
class ForecastTask:
    """A picklable function that forecasts a group of cells and writes their rows."""

    fleet: Fleet
    forecaster: Forecaster
    previous: PreviousRun | None
    checks: TableReader
    """Reads `forecast_checks` as the previous runs left it."""
    writers: list[TableWriter]
    """One for each table that this run's tasks write."""

    def __call__(self, cell_ids: list[str]) -> list[TaskOutput]:
        """Load and forecast these cells, write their rows to new files, and return the one `TaskOutput`."""
        forecaster = self.forecaster
        earlier = self.previous.forecaster if self.previous else None
        with_curves = forecaster.reads_curves or bool(earlier and earlier.reads_curves)
        cells = self.fleet.load(cell_ids, with_curves)
        results = forecaster.forecast(cells)
        curves = forecaster.forecast_rows(results)
        rows: dict[Table, pa.Table] = {
            tables.FORECAST: curves,
            tables.FORECAST_HISTORY: curves,
            tables.EOL_BY_MONTH: forecaster.eol_by_month_rows(results),
            tables.EOL_WITHIN: forecaster.eol_within_rows(results),
            tables.FORECAST_CHECKS: self._checks(results, cell_ids),
        }
        writers = [writer for writer in self.writers if rows[writer.table].num_rows]
        files = {writer.table.name: writer.write(rows[writer.table]) for writer in writers}
        return [TaskOutput(files, self._statuses(results))]

    def _statuses(self, results: list[CellResult]) -> pa.Table:
        """Return these cells' rows of `cell_status`, with what has changed since the previous run."""
        rows = [self.forecaster.status_row(result) for result in results]
        if self.previous:
            rows = self.previous.with_changes(results, rows)
        return tables.CELL_STATUS.from_rows(rows)

    def _checks(self, results: list[CellResult], cell_ids: list[str]) -> pa.Table:
        """Return these cells' past SOH forecasts that are kept for scoring, as rows of `forecast_checks`.

        This run's forecasts are added to them, and the actual SOH is filled in where it is now known.
        """
        earlier = defaultdict(list)
        for check in self.checks.read_cells(cell_ids).to_pylist():
            earlier[check["cell_id"]].append(check)
        checks = []
        for result in results:
            checks += updated_checks(self.forecaster, result, earlier[result.forecast.cell_id])
        return tables.FORECAST_CHECKS.from_rows(checks)
