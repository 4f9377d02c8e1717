"""`fadecast.query`, which runs SQL over a home's tables."""

import os
from typing import TYPE_CHECKING

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.jobs.api.keywords import load_home_settings
from fadecast.jobs.lake import Lake

if TYPE_CHECKING:
    import pandas as pd


def query(sql: str, home: "str | os.PathLike[str] | None" = None) -> "pd.DataFrame":
    """Run a SQL query over the tables and views that nightly runs have stored.

    Args:
        sql: A query in DuckDB's dialect. `show tables` lists the tables, and docs/tables.md explains them.
        home: The folder with `fadecast.toml`. The default is $FADECAST_HOME, or else `fadecast-home`.

    Returns:
        The result, as a pandas DataFrame.

    Raises:
        FadecastError: If the home has no tables yet, or the query fails.

    Example:
        >>> fadecast.query("select cell_id, soh, eol_date_p50 from cell_status where at_risk")
    """
    from fadecast.jobs.lake.sql import run_query

    settings = load_home_settings(home)
    with hadoop_access(settings):
        snapshot = Lake.of(settings).require().snapshot()
        with run_query(snapshot, sql) as result:
            return result.df()
