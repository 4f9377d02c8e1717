"""The cells that have raw logs, as the driver knows them: from `cells` and `sources`, with no sample read."""

from collections import defaultdict
from dataclasses import dataclass

import pyarrow.compute as pc

from fadecast.jobs.lake import Snapshot, TableReader
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.state.stretches import Stretch, stretches_of
from fadecast.schemas.contract import Row
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import CELLS, MEASUREMENTS
from fadecast.schemas.tables.sources import SOURCES
from fadecast.schemas.tables.state import STATE_PROGRESS

STATE = "state"
SOURCE_COLUMNS = [
    *("cell_id", "source_id", "path", "rows_kept", "test_id"),
    *("start_s", "end_s", "test_shift_s", "start_unix_s", "clock_shift_s"),
]


@dataclass(frozen=True)
class Fleet:
    cells: dict[str, Row]
    stretches: dict[str, list[Stretch]]
    """By cell, in order of name."""
    measurements: TableReader

    @classmethod
    def of(cls, lake: Snapshot) -> "Fleet":
        is_usable = pc.field("is_log") & (pc.field("rows_kept") > 0) & pc.field("conflict").is_null()
        sources = defaultdict(list)
        for source in lake.read(SOURCES, SOURCE_COLUMNS, is_usable).to_pylist():
            sources[source["cell_id"]].append(source)
        usable = sources.keys() - held_cells(lake)
        cells = {cell["cell_id"]: cell for cell in lake.rows(CELLS) if cell["cell_id"] in usable}
        stretches = {cell_id: stretches_of(cells[cell_id], sources[cell_id]) for cell_id in sorted(cells)}
        return cls(cells, stretches, lake.reader(MEASUREMENTS))


def reason_to_skip(settings: Settings, lake: Snapshot) -> str | None:
    """For the catalog: why a night needs neither step."""
    if not settings.state.enabled:
        return "`state.enabled` is off"
    return None if lake.reader(MEASUREMENTS).rows or lake.reader(STATE_PROGRESS).rows else "there are no raw logs"
