"""The cells' declarations as they were on a past date.

A cell's declaration is its row in the user's `cells.csv`: its nominal capacity, chemistry, test conditions and so on.
When one is changed, the table `past_declarations` keeps the old values.
"""

from datetime import date

import pyarrow as pa

from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.sources import BASIS_FIELDS, DECLARED_FIELDS, PAST_DECLARATIONS


def cells_as_declared_on(lake: Snapshot, day: date) -> pa.Table:
    """Return the `cells` table with each cell's declaration as it stood at the end of `day`."""
    declared_then: dict[str, Row] = {}
    for past in sorted(lake.rows(PAST_DECLARATIONS), key=lambda row: row["replaced_on"]):
        if past["replaced_on"] > day:
            # The first declaration to be replaced after the day is the one that held on it.
            declared_then.setdefault(past["cell_id"], _declared_values(past))
    return CELLS.from_rows(row | declared_then.get(row["cell_id"], {}) for row in lake.rows(CELLS))


def _declared_values(past: Row) -> Row:
    """Return the old values, by column of `cells`, that this row of `past_declarations` holds."""
    # A cell with no cycles yet had no SOH basis, but the logs of that time may have come since.
    basis = BASIS_FIELDS if past["cycle_count"] else ("nominal_basis",)
    values = {name: past[name] for name in ("channel", *DECLARED_FIELDS, *basis)}
    if not values["nominal_capacity_ah"]:
        del values["nominal_capacity_ah"], values["nominal_basis"]
    return values
