"""`fadecast.spark_table`"""

import os

from pyspark.sql import DataFrame, SparkSession

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.jobs.api.query import settings_of
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.dataframes import read_dataframe
from fadecast.jobs.lake.nights import daily_runs
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import HISTORIES


def spark_table(name: str, home: str | os.PathLike[str] | None = None) -> DataFrame:
    """Return a table of the lake as a DataFrame of the current Spark session, which is started if there is none.

    The DataFrame holds the rows that `fadecast.query` would show now, whatever is committed later. `home` is by
    default FADECAST_HOME, or else `fadecast-home`. Raises `FadecastError` if there is no such lake or table.
    """
    tables = {table.name: table for table in ALL_TABLES} | {f"{table.name}_all": table for table in HISTORIES}
    if name not in tables:
        raise UsageError(
            f"The lake has no table `{name}`. It has {', '.join(sorted(tables))}. For a view, use `fadecast.query`."
        )
    settings, table = settings_of(home), tables[name]
    with hadoop_access(settings):
        lake = Lake.of(settings).require().snapshot()
        rows = read_dataframe(SparkSession.builder.getOrCreate(), lake.reader(table))
        if table in HISTORIES and name == table.name:  # As it is published, a history has one run for each day.
            return rows.where(rows["run_id"].isin(daily_runs(lake)["run_id"].to_pylist()))
        return rows
