"""A table's rows as Great Expectations reads them: a pandas or a Spark data frame."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import TableReader

# Spark SQL takes some seconds to warm up, in which pandas has judged this many rows within the driver's memory.
MOST_ROWS_FOR_PANDAS = 500_000


def frame_of(context: StepContext, reader: TableReader, cell_ids: Collection[str]) -> Any:
    """The rows of these cells: on Spark if they may be many, or if the step was submitted to Spark anyway."""
    reader = reader.narrowed("cell_id", cell_ids)

    if not reader.rows or (reader.rows <= MOST_ROWS_FOR_PANDAS and not context.submitted):
        return reader.read_cells(cell_ids).to_pandas()
    from pyspark.sql.pandas.types import from_arrow_schema

    scheme = "file://" if reader.folder.is_local else ""
    literal_paths = [scheme + re.sub(r"([\\*?\[\]{}])", r"\\\1", uri) for uri in reader.uris]
    rows = context.spark.read.schema(from_arrow_schema(reader.table.schema)).parquet(*literal_paths)
    wanted = context.spark.createDataFrame(pa.table({"cell_id": sorted(cell_ids)}))
    return rows.join(wanted.hint("broadcast"), on="cell_id", how="left_semi")
