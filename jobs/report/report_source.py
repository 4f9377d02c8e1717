"""The database from which a report is written."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa

from fadecast.jobs.lake import RunRow
from fadecast.schemas.contract import Row


@dataclass(frozen=True)
class ReportSource:
    """A database with every table under its name, and the runs that the report covers.

    `cell_status_history` and `forecast_history` hold at least those runs.
    """

    database: duckdb.DuckDBPyConnection
    run: RunRow | None
    """Its row of `runs`. None before the first forecast, when there may still be refused files to show."""
    earlier_runs: tuple[RunRow, ...] = ()
    """Those whose forecasts are drawn beside this one's. The first is the run before."""
    is_past: bool = False
    """Whether a newer night has replaced this run's forecasts."""
    backtest: tuple[Row, ...] = ()
    """The rows of `backtest`, if the cells' past was replayed."""

    @property
    def run_id(self) -> str:
        """The id of the report's run, or an empty string if there is none."""
        return str(self.run["run_id"]) if self.run else ""

    @property
    def run_before(self) -> RunRow | None:
        """The row of `runs` of the night before the report's, if there is one."""
        return self.earlier_runs[0] if self.earlier_runs else None

    def table(self, sql: str, **parameters: object) -> pa.Table:
        """Run a query and return its result. `$run_id` in it is the report's run unless it is given."""
        if "$run_id" in sql:
            parameters.setdefault("run_id", self.run_id)
        return self.database.sql(sql, params=parameters).to_arrow_table()

    def rows(self, sql: str, **parameters: object) -> list[Row]:
        """Run a query as `table` does, and return its rows as dictionaries."""
        rows: list[Row] = self.table(sql, **parameters).to_pylist()
        return rows
