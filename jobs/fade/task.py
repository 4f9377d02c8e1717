"""What one task does for its group of cells: forecast them, and stage their rows."""

from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa

from jobs.fade.changes import RunBefore
from jobs.fade.fleet import Fleet
from jobs.fade.outlook import Outlook
from jobs.fade.realised import updated_checks
from jobs.fade.status import Verdict
from jobs.lake import DataFile, Staging, TableReader
from schemas.contract import Table
from schemas.tables import forecasts as tables


@dataclass(frozen=True)
class ForecastTask:
    fleet: Fleet
    outlook: Outlook
    before: RunBefore | None
    checks: TableReader
    stagings: list[Staging]
    """Of the tables that this run writes."""

    def __call__(self, cell_ids: list[str]) -> list[tuple[str, DataFile]]:
        models = [self.outlook.model, self.before.outlook.model if self.before else None]
        cells = self.fleet.load(cell_ids, with_curves=any(model.reads_curves for model in models if model))
        verdicts = [self.outlook.judge(cell) for cell in cells]
        curves, statuses = self.outlook.curves(verdicts), self._statuses(verdicts, cell_ids)
        rows: dict[Table, pa.Table] = {
            tables.FORECAST: curves,
            tables.FORECAST_HISTORY: curves,
            tables.CELL_STATUS: statuses,
            tables.CELL_STATUS_HISTORY: statuses,
            tables.EOL_BY_MONTH: self.outlook.by_month(verdicts),
            tables.EOL_WITHIN: self.outlook.within(verdicts),
            tables.FORECAST_CHECKS: self._checks(verdicts, cell_ids),
        }
        return [(s.table.name, s.write(rows[s.table])) for s in self.stagings if rows[s.table].num_rows]

    def _statuses(self, verdicts: list[Verdict], cell_ids: list[str]) -> pa.Table:
        rows = [self.outlook.status_row(verdict) for verdict in verdicts]
        if self.before:
            earlier = self.before.rows(cell_ids)
            for verdict, row in zip(verdicts, rows, strict=True):
                if row["cell_id"] in earlier:
                    row.update(self.before.changes(verdict, row, earlier[row["cell_id"]]))
        return tables.CELL_STATUS.from_rows(rows)

    def _checks(self, verdicts: list[Verdict], cell_ids: list[str]) -> pa.Table:
        earlier = defaultdict(list)
        for check in self.checks.read_cells(cell_ids).to_pylist():
            earlier[check["cell_id"]].append(check)
        return tables.FORECAST_CHECKS.from_rows(
            check for v in verdicts for check in updated_checks(self.outlook, v, earlier[v.forecast.cell_id])
        )
