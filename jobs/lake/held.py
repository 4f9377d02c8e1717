"""The cells whose new cycles `validate` is holding back."""

import pyarrow.compute as pc

from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS

CELL_HELD_BACK = "cell_held_back"


def held_cells(lake: Snapshot) -> set[str]:
    findings = lake.read(QUALITY_FINDINGS, ["cell_id"], where=pc.field("code") == CELL_HELD_BACK)
    return set(findings["cell_id"].to_pylist())
