"""The database from which a report is written."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa

from fadecast.schemas.contract import Row


@dataclass(frozen=True)
class ReportSource:
    """Every table under its own name, and the runs that the report covers.

    `cell_status_history` and `forecast_history` hold at least those runs.
    """

    database: duckdb.DuckDBPyConnection
    run: Row | None
    """None before the first forecast, when there may still be refused files to show."""
    earlier_runs: tuple[Row, ...] = ()
    """Those whose forecasts are drawn beside this one's. The first is the run before."""
    is_past: bool = False
    backtest: tuple[Row, ...] = ()
    """The rows of `backtest`, if the cells' past was replayed."""

    @property
    def run_id(self) -> str:
        return str(self.run["run_id"]) if self.run else ""

    @property
    def run_before(self) -> Row | None:
        return self.earlier_runs[0] if self.earlier_runs else None

    def table(self, sql: str, **parameters: object) -> pa.Table:
        """The result of a query, in which `$run_id` is the report's run unless it is given."""
        if "$run_id" in sql:
            parameters.setdefault("run_id", self.run_id)
        return self.database.sql(sql, params=parameters).to_arrow_table()

    def rows(self, sql: str, **parameters: object) -> list[Row]:
        rows: list[Row] = self.table(sql, **parameters).to_pylist()
        return rows
