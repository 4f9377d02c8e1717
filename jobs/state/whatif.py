"""The current state model on logs held in memory, under a planned load. It needs neither Spark nor TensorFlow."""

from collections import defaultdict
from collections.abc import Callable, Collection

import pyarrow as pa

from fadecast.jobs.lake import Lake
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.state.fleet import STATE
from fadecast.jobs.state.rows import Forecaster
from fadecast.jobs.state.stretches import by_source, latest, stretches_of
from fadecast.lstm.state.answer import Load
from fadecast.schemas.errors import UsageError
from fadecast.schemas.measurement_columns import CLOCK, TIME
from fadecast.schemas.settings import Settings


def current_forecaster(settings: Settings) -> Forecaster:
    registry = Registry.of(Lake.of(settings).require().snapshot(), settings, STATE)
    if registry.current is None:
        raise UsageError("No state model has been trained yet. Run `fadecast run INBOX` on raw logs, or check --home.")
    return Forecaster(registry.load(registry.current), registry.current, settings.state, "whatif")


def whatif(
    forecaster: Forecaster,
    cells: pa.Table,
    measurements: pa.Table,
    read_loads: Callable[[Collection[str]], dict[str, Load]],
) -> pa.Table:
    """Rows of `state_forecast`, one for each row of the loads. `read_loads` is given the cells that have logs."""
    sources = defaultdict(list)
    spans = [(TIME, "min"), (TIME, "max"), (TIME, "count"), (CLOCK, "min")]
    for span in measurements.group_by(["cell_id", "source_id", "source_file"]).aggregate(spans).to_pylist():
        sources[span["cell_id"]].append(
            {
                "source_id": span["source_id"],
                "test_id": span["source_id"],
                "path": span["source_file"],
                "rows_kept": span[f"{TIME}_count"],
                "start_s": span[f"{TIME}_min"],
                "end_s": span[f"{TIME}_max"],
                "start_unix_s": span[f"{CLOCK}_min"],
                "test_shift_s": 0,
                "clock_shift_s": 0,
            }
        )
    if not sources:
        raise UsageError("There is no raw log among these files. The state model needs time, current and voltage.")
    loads, by_id = read_loads(sources.keys()), {cell["cell_id"]: cell for cell in cells.to_pylist()}
    stretches = [latest(stretches_of(by_id[cell_id], sources[cell_id])) for cell_id in loads]
    samples = by_source([measurements], [piece for stretch in stretches for piece in stretch.pieces])
    return pa.concat_tables(forecaster.forecast(s, s.log(samples), loads[s.cell_id]) for s in stretches)
