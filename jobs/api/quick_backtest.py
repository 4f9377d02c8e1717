"""Decides whether the report of cells that were forecast in memory gets a back-test."""

from collections.abc import Mapping

import pyarrow as pa

from fadecast.jobs.api.replay import replay
from fadecast.schemas.settings.life import LifeSettings

# A back-test forecasts every cell seven more times, which for this many cells takes a few seconds.
MOST_CELLS_TO_BACKTEST = 300


def with_backtest(tables: Mapping[str, pa.Table], life: LifeSettings, is_wanted: bool | None) -> dict[str, pa.Table]:
    """Returns the tables with `backtest` among them if that is wanted, or, with None, if it is quick to work out."""
    if is_wanted is None:
        is_wanted = 0 < tables["cell_status"].num_rows <= MOST_CELLS_TO_BACKTEST
    return {**tables, "backtest": replay(tables, life)} if is_wanted else dict(tables)
