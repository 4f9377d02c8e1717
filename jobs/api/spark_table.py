"""`fadecast.spark_table`, which opens a table of the lake in a user's Spark job."""

import os

from pyspark.sql import DataFrame, SparkSession

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.jobs.api.keywords import load_home_settings
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.dataframes import read_dataframe
from fadecast.jobs.lake.nights import daily_runs
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import HISTORIES


def spark_table(name: str, home: str | os.PathLike[str] | None = None) -> DataFrame:
    """Open a table that nightly runs have stored as a Spark DataFrame, for use in your own Spark job.

    It uses the current Spark session, and starts one if there is none. This is the only function that needs Java.

    Args:
        name: The table's name. Views are not available here; use `query` for those.
        home: The folder with `fadecast.toml`. The default is $FADECAST_HOME, or else `fadecast-home`.

    Returns:
        A Spark DataFrame, which the executors read. It holds the rows that `query` would show now, whatever is
        committed later.

    Raises:
        FadecastError: If the home has no tables yet, or none of that name.

    Example:
        >>> fadecast.spark_table("measurements").groupBy("cell_id").count().show()
    """
    tables = {table.name: table for table in ALL_TABLES}
    tables |= {f"{table.name}_all": table for table in HISTORIES}
    if name not in tables:
        raise UsageError(
            f"The lake has no table `{name}`. It has {', '.join(sorted(tables))}. For a view, use `fadecast.query`."
        )
    settings = load_home_settings(home)
    table = tables[name]
    with hadoop_access(settings):
        lake = Lake.of(settings).require().snapshot()
        rows = read_dataframe(SparkSession.builder.getOrCreate(), lake.reader(table))
        # Without the suffix `_all`, a table of past forecasts shows one run for each day, as it does when published.
        if table in HISTORIES and name == table.name:
            return rows.where(rows["run_id"].isin(daily_runs(lake)["run_id"].to_pylist()))
        return rows
