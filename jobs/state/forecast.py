"""The `forecast_state` step, which forecasts each active cell's next hour and searches new samples for anomalies."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import TableReader, Transaction
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.model_warnings import replace_warnings
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.state.anomaly_records import record_anomalies
from fadecast.jobs.state.fleet import STATE, LoggedFleet
from fadecast.jobs.state.forecaster import Anomaly, StateForecaster
from fadecast.jobs.state.loads import read_loads
from fadecast.jobs.state.stretches import Stretch, join_last_two, read_logs
from fadecast.lstm.state.load_forecast import Load
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables.state import STATE_FORECAST, STATE_PROGRESS

LOAD_FILE = "loads.csv"
WARNING_ACTIONS = {"loads_refused": f"Correct {LOAD_FILE}. Until then every cell is forecast under its own routine."}
ROWS_PER_TASK = 3_000_000


@dataclass(frozen=True)
class CellWork:
    """What a task needs to forecast one cell and to search its new samples.

    A stretch is a part of the cell's raw log that fits in memory.
    """

    stretches: list[Stretch]
    """All of the cell's, in order of time."""
    searched_until_s: float
    """The time on the cell's time line up to which earlier nights have searched for anomalies."""
    is_active: bool
    load: Load | None
    """What `loads.csv` plans for it."""

    @property
    def indices_to_read(self) -> list[int]:
        """The indices of the log segments to read: those with new samples, and always the last."""
        earlier = [index for index, stretch in enumerate(self.stretches[:-1]) if stretch.stop_s > self.searched_until_s]
        return [*earlier, len(self.stretches) - 1]

    def rows_to_read(self) -> float:
        """Return about how many samples the segments in `indices_to_read` hold: the cell's weight in a task.

        The segment before each, which is read with it as history, is not counted.
        """
        return sum(self.stretches[index].rows for index in self.indices_to_read)


class CellOutput(NamedTuple):
    """One cell's rows of `state_forecast`, of which there may be none, and its anomalies."""

    forecast: pa.Table
    anomalies: list[Anomaly]


def run(context: StepContext) -> None:
    """Update `state_forecast` and the anomalies, for the cells whose logs, load, model or settings have changed."""
    lake = context.transaction
    registry = Registry.of(lake, context.settings, STATE)
    version = registry.current
    if version is None:
        context.log("there is no state model")
        return
    if is_backfill(lake, context.run_date):
        context.log("a backfill leaves the state forecast as it is")
        return
    context.counts["model_version"] = version
    fleet = LoggedFleet.from_lake(lake)
    last_progress = {row["cell_id"]: row for row in lake.rows(STATE_PROGRESS)}
    work, progress = _plan_work(context, fleet, version, last_progress)
    if not work and last_progress.keys() == fleet.cells.keys():
        context.log("logs, loads and model are unchanged, so the state forecast stands")
        return

    forecaster = StateForecaster(registry.load(version), version, context.settings.state, context.run_id)
    task = partial(forecast_cells, forecaster, fleet.measurements)
    outputs = context.workers.flat_map(
        task, list(work.values()), "searching logs", ROWS_PER_TASK, CellWork.rows_to_read
    )
    cell_count = _store_forecasts(lake, outputs, unchanged_cells=fleet.cells.keys() - work.keys())
    lake.replace(STATE_PROGRESS, STATE_PROGRESS.from_rows(progress))
    anomaly_count = record_anomalies(lake, [anomaly for output in outputs for anomaly in output.anomalies])
    context.counts.update(cells=cell_count, anomalies=anomaly_count)
    context.log(f"{cell_count:,} cells forecast with model {version}; new anomalies: {anomaly_count:,}")


def forecast_cells(forecaster: StateForecaster, measurements: TableReader, cells: list[CellWork]) -> list[CellOutput]:
    """Return each cell's forecast and the anomalies in its new samples. This runs in a Spark task.

    The forecast has no rows unless the cell is active or has a planned load. Each log segment is read with the one
    before it, which shows what is usual for the cell.
    """
    to_read: dict[Stretch, tuple[CellWork, float]] = {}  # With its cell, and the time from which it is searched.
    for cell in cells:
        for index in cell.indices_to_read:
            since_s = max(cell.searched_until_s, cell.stretches[index].start_s)
            to_read[join_last_two(cell.stretches[: index + 1])] = (cell, since_s)
    forecasts = {}
    anomalies: dict[str, list[Anomaly]] = defaultdict(list)
    for stretch, log in read_logs(measurements, to_read):
        cell, since_s = to_read[stretch]
        if log.time_s[-1] > since_s:
            anomalies[stretch.cell_id] += forecaster.find_anomalies(stretch, log, since_s)
        is_newest = stretch == join_last_two(cell.stretches)
        if is_newest and (cell.is_active or cell.load):
            forecasts[stretch.cell_id] = forecaster.forecast(stretch, log, cell.load)
    no_forecast = STATE_FORECAST.schema.empty_table()
    cell_ids = (cell.stretches[0].cell_id for cell in cells)
    return [CellOutput(forecasts.get(cell_id, no_forecast), anomalies[cell_id]) for cell_id in cell_ids]


def _plan_work(
    context: StepContext, fleet: LoggedFleet, model_version: int, last_progress: Mapping[str, Row]
) -> tuple[dict[str, CellWork], list[Row]]:
    """Return the work to do, by cell id, and the new rows of `state_progress` for all cells.

    `last_progress` has each cell's stored row of that table. A cell gets work only if its logs, load, state, model or
    settings differ from those that the row's fingerprint records.
    """
    loads = _read_planned_loads(context, fleet)
    work = {}
    progress = []
    for cell_id, stretches in fleet.stretches.items():
        load = loads.get(cell_id)
        is_active = fleet.cells[cell_id]["state"] == "active"
        load_columns = [column.tolist() for column in load] if load else None
        inputs = fingerprint([stretches, load_columns, is_active, model_version, context.settings.state])
        last = last_progress.get(cell_id, {"searched_until_s": -math.inf, "fingerprint": None})
        if inputs != last["fingerprint"]:
            work[cell_id] = CellWork(stretches, last["searched_until_s"], is_active, load)
        progress.append({"cell_id": cell_id, "searched_until_s": stretches[-1].stop_s, "fingerprint": inputs})
    return work, progress


def _read_planned_loads(context: StepContext, fleet: LoggedFleet) -> dict[str, Load]:
    """Return each cell's load from the inbox's `loads.csv`. A mistake in it gives a finding and no loads."""
    loads = {}
    refusal = None
    try:
        file = next((file for file in context.inbox.children() if file.name.casefold() == LOAD_FILE), None)
        if file:
            loads = read_loads(file, fleet.cells.keys())
    except UsageError as error:
        refusal = str(error)
        context.log(refusal)
    replace_warnings(context.transaction, {"loads_refused": refusal}, WARNING_ACTIONS)
    return loads


def _store_forecasts(lake: Transaction, outputs: Sequence[CellOutput], unchanged_cells: Collection[str]) -> int:
    """Store the new forecasts beside those of the unchanged cells, and return how many cells then have one."""
    is_unchanged = pc.field("cell_id").isin(pa.array(sorted(unchanged_cells), pa.string()))
    forecast = pa.concat_tables(
        [lake.read(STATE_FORECAST, where=is_unchanged), *(output.forecast for output in outputs)]
    )
    lake.replace(STATE_FORECAST, forecast.sort_by([(name, "ascending") for name in STATE_FORECAST.key]))
    return len(pc.unique(forecast["cell_id"]))
