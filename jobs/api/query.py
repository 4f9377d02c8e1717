"""`fadecast.query`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.jobs.lake import Lake
from fadecast.schemas.settings import Settings, load_settings

if TYPE_CHECKING:
    import pandas as pd


def query(sql: str, home: "str | os.PathLike[str] | None" = None) -> "pd.DataFrame":
    """Runs SQL, in DuckDB's dialect, over the tables of a home: by default FADECAST_HOME, or else `fadecast-home`.

    Raises `FadecastError` if the home has no tables or the query is wrong.
    """
    from fadecast.jobs.lake.sql import run_query

    settings = settings_of(home)
    with hadoop_access(settings), run_query(Lake.of(settings).require().snapshot(), sql) as result:
        return result.df()


def settings_of(home: "str | os.PathLike[str] | None") -> Settings:
    return load_settings(Path(home or os.environ.get("FADECAST_HOME") or "fadecast-home"))
