"""The cells that have raw logs, as read from the tables `cells` and `sources`, without reading any sample."""

from collections import defaultdict
from dataclasses import dataclass

import pyarrow.compute as pc

from fadecast.jobs.lake import Snapshot, TableReader
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.state.stretches import LogSource, Stretch, cut_into_stretches
from fadecast.schemas.contract import Row
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import CELLS, MEASUREMENTS
from fadecast.schemas.tables.sources import SOURCES
from fadecast.schemas.tables.state import STATE_PROGRESS

# The state model's name in the registry.
STATE = "state"


@dataclass(frozen=True)
class LoggedFleet:
    """The cells that have raw logs and are not held back, and where their samples are."""

    cells: dict[str, Row]
    """Each cell's row of `cells`."""
    stretches: dict[str, list[Stretch]]
    """Each cell's stretches, with the cells in order of name."""
    measurements: TableReader

    @classmethod
    def from_lake(cls, lake: Snapshot) -> "LoggedFleet":
        """Read the fleet from the lake's `cells` and `sources`."""
        is_usable = pc.field("is_log") & (pc.field("rows_kept") > 0) & pc.field("conflict").is_null()
        sources = defaultdict(list)
        for row in lake.read(SOURCES, ["cell_id", *LogSource._fields], is_usable).to_pylist():
            cell_id = row.pop("cell_id")
            sources[cell_id].append(LogSource(**row))
        usable = sources.keys() - held_cells(lake)
        cells = {cell["cell_id"]: cell for cell in lake.rows(CELLS) if cell["cell_id"] in usable}
        stretches = {cell_id: cut_into_stretches(cells[cell_id], sources[cell_id]) for cell_id in sorted(cells)}
        return cls(cells, stretches, lake.reader(MEASUREMENTS))


def reason_to_skip(settings: Settings, lake: Snapshot) -> str | None:
    """Return why a night needs neither `train_state` nor `forecast_state`, or None if it needs them."""
    if not settings.state.enabled:
        return "`state.enabled` is off"
    # If the last logs have been removed, `forecast_state` must run once more to clear their forecasts.
    if lake.reader(MEASUREMENTS).rows or lake.reader(STATE_PROGRESS).rows:
        return None
    return "there are no raw logs"
