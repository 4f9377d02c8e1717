"""The cells whose new cycles `validate` is holding back."""

import pyarrow.compute as pc

from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS

CELL_HELD_BACK = "cell_held_back"


def held_reasons(lake: Snapshot) -> dict[str, str]:
    """Return why each cell is being held back by `validate`, by cell id."""
    findings = lake.read(QUALITY_FINDINGS, ["cell_id", "detail"], where=pc.field("code") == CELL_HELD_BACK)
    return {row["cell_id"]: row["detail"] for row in findings.to_pylist()}


def held_cells(lake: Snapshot) -> set[str]:
    """Return the ids of the cells that `validate` is holding back."""
    return set(held_reasons(lake))
