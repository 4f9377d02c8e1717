"""Forecasts each active cell's coming hour, and searches every cell's new samples for anomalies, in Spark tasks."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import TableReader
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.models.findings import replace_findings
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.state.findings import record_anomalies
from fadecast.jobs.state.fleet import STATE, Fleet
from fadecast.jobs.state.loads import read_loads
from fadecast.jobs.state.rows import Forecaster
from fadecast.jobs.state.stretches import ROWS_PER_TASK, Stretch, latest, read_logs
from fadecast.lstm.state.answer import Load
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables.state import STATE_FORECAST, STATE_PROGRESS

LOAD_FILE = "loads.csv"
ACTIONS = {"loads_refused": f"Correct {LOAD_FILE}. Until then every cell is forecast under its own routine."}


@dataclass(frozen=True)
class CellWork:
    stretches: list[Stretch]
    searched_until_s: float
    is_active: bool
    load: Load | None

    def new_rows(self) -> float:
        new = [stretch for stretch in self.stretches[:-1] if stretch.stop_s > self.searched_until_s]
        return sum(stretch.rows for stretch in (*new, self.stretches[-1]))


class CellResult(NamedTuple):
    forecast: pa.Table
    anomalies: list[tuple[Row, list[Row]]]


def run(context: StepContext) -> None:
    lake, settings = context.transaction, context.settings
    registry = Registry.of(lake, settings, STATE)
    if is_backfill(lake, context.run_date) or registry.current is None:
        context.log("a backfill leaves the state forecast as it is" if registry.current else "there is no state model")
        return
    fleet = Fleet.of(lake)
    loads, before = _planned_loads(context, fleet), {row["cell_id"]: row for row in lake.rows(STATE_PROGRESS)}
    work, progress = {}, []
    for cell_id, stretches in fleet.stretches.items():
        load, is_active = loads.get(cell_id), fleet.cells[cell_id]["state"] == "active"
        planned = load and [column.tolist() for column in load]
        key = fingerprint([stretches, planned, is_active, registry.current, settings.state])
        earlier = before.get(cell_id, {"searched_until_s": float("-inf"), "fingerprint": None})
        if key != earlier["fingerprint"]:
            work[cell_id] = CellWork(stretches, earlier["searched_until_s"], is_active, load)
        progress.append({"cell_id": cell_id, "searched_until_s": stretches[-1].stop_s, "fingerprint": key})
    context.counts["model_version"] = registry.current
    if not work and before.keys() == fleet.cells.keys():
        context.log("logs, loads and model are unchanged, so the state forecast stands")
        return
    forecaster = Forecaster(registry.load(registry.current), registry.current, settings.state, context.run_id)
    task = partial(forecast_cells, forecaster, fleet.measurements)
    results = context.workers.flat_map(task, list(work.values()), "searching logs", ROWS_PER_TASK, CellWork.new_rows)
    unchanged = pa.array(sorted(fleet.cells.keys() - work.keys()), pa.string())
    kept = lake.read(STATE_FORECAST, where=pc.field("cell_id").isin(unchanged))
    forecast = pa.concat_tables([kept, *(result.forecast for result in results)])
    lake.replace(STATE_FORECAST, forecast.sort_by([(name, "ascending") for name in STATE_FORECAST.key]))
    lake.replace(STATE_PROGRESS, STATE_PROGRESS.from_rows(progress))
    found = record_anomalies(lake, [anomaly for result in results for anomaly in result.anomalies])
    context.counts.update(cells=len(pc.unique(forecast["cell_id"])), anomalies=found)
    context.log(f"{context.counts['cells']:,} cells forecast with model {registry.current}; new anomalies: {found:,}")


def forecast_cells(forecaster: Forecaster, measurements: TableReader, cells: list[CellWork]) -> list[CellResult]:
    """Runs in a Spark task. Each stretch is read with the one before it, which shows what is usual for the cell."""
    wanted: dict[Stretch, tuple[CellWork, float]] = {}
    for cell in cells:
        for count, stretch in enumerate(cell.stretches, 1):
            if stretch.stop_s > cell.searched_until_s or count == len(cell.stretches):
                since_s = max(cell.searched_until_s, stretch.start_s)
                wanted[latest(cell.stretches[max(0, count - 2) : count])] = (cell, since_s)
    forecasts = {}
    anomalies: dict[str, list[tuple[Row, list[Row]]]] = defaultdict(list)
    for stretch, log in read_logs(measurements, wanted):
        cell, since_s = wanted[stretch]
        if log.time_s[-1] > since_s:
            anomalies[stretch.cell_id] += forecaster.anomalies(stretch, log, since_s)
        if stretch == latest(cell.stretches) and (cell.is_active or cell.load):
            forecasts[stretch.cell_id] = forecaster.forecast(stretch, log, cell.load)
    none = STATE_FORECAST.schema.empty_table()
    cell_ids = (cell.stretches[0].cell_id for cell in cells)
    return [CellResult(forecasts.get(cell_id, none), anomalies[cell_id]) for cell_id in cell_ids]


def _planned_loads(context: StepContext, fleet: Fleet) -> dict[str, Load]:
    """A mistake in the load file costs only the planned loads."""
    files = (file for file in context.inbox.children() if file.name.casefold() == LOAD_FILE)
    loads, refusal = {}, None
    try:
        if file := next(files, None):
            loads = read_loads(file, fleet.cells.keys())
    except UsageError as error:
        context.log(refusal := str(error))
    replace_findings(context.transaction, {"loads_refused": refusal}, ACTIONS)
    return loads
