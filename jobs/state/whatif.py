"""Runs the current state model on logs held in memory, under a planned load. It needs neither Spark nor TensorFlow."""

from collections import defaultdict
from collections.abc import Callable, Collection

import pyarrow as pa

from fadecast.jobs.lake import Lake
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.state.fleet import STATE
from fadecast.jobs.state.forecaster import StateForecaster
from fadecast.jobs.state.stretches import LogSource, cut_into_stretches, join_last_two, samples_by_source
from fadecast.lstm.state.load_forecast import Load
from fadecast.schemas.errors import UsageError
from fadecast.schemas.measurement_columns import CLOCK, TIME
from fadecast.schemas.settings import Settings


def current_forecaster(settings: Settings) -> StateForecaster:
    """Load the home's current state model. Raise `UsageError` if none has been trained."""
    registry = Registry.of(Lake.of(settings).require().snapshot(), settings, STATE)
    if registry.current is None:
        raise UsageError("No state model has been trained yet. Run `fadecast run INBOX` on raw logs, or check --home.")
    return StateForecaster(registry.load(registry.current), registry.current, settings.state, run_id="whatif")


def whatif(
    forecaster: StateForecaster,
    cells: pa.Table,
    measurements: pa.Table,
    read_loads: Callable[[Collection[str]], dict[str, Load]],
) -> pa.Table:
    """Return a row of `state_forecast` for each row of the planned loads.

    Args:
        forecaster: The model to forecast with.
        cells: The table `cells` of the logs that were loaded.
        measurements: Their table `measurements`.
        read_loads: Takes the ids of the cells that have raw logs, and returns the load of each cell to forecast.
    """
    sources = _sources_by_cell(measurements)
    if not sources:
        raise UsageError("There is no raw log among these files. The state model needs time, current and voltage.")
    loads = read_loads(sources.keys())
    cell_rows = {cell["cell_id"]: cell for cell in cells.to_pylist()}
    stretches = [join_last_two(cut_into_stretches(cell_rows[cell_id], sources[cell_id])) for cell_id in loads]
    samples = samples_by_source([measurements], [piece for stretch in stretches for piece in stretch.pieces])
    return pa.concat_tables(
        forecaster.forecast(stretch, stretch.assemble_log(samples), loads[stretch.cell_id]) for stretch in stretches
    )


def _sources_by_cell(measurements: pa.Table) -> dict[str, list[LogSource]]:
    """Return each cell's sources, as its samples describe them. Each source is taken for a test of its own."""
    summaries = measurements.group_by(["cell_id", "source_id", "source_file"]).aggregate(
        [(TIME, "min"), (TIME, "max"), (TIME, "count"), (CLOCK, "min")]
    )
    sources = defaultdict(list)
    for summary in summaries.to_pylist():
        source = LogSource(
            source_id=summary["source_id"],
            test_id=summary["source_id"],
            path=summary["source_file"],
            rows_kept=summary[f"{TIME}_count"],
            start_s=summary[f"{TIME}_min"],
            end_s=summary[f"{TIME}_max"],
            start_unix_s=summary[f"{CLOCK}_min"],
        )
        sources[summary["cell_id"]].append(source)
    return sources
