"""A table's rows as Great Expectations reads them: a pandas or a Spark data frame."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Draft, Snapshot, TableReader
from fadecast.jobs.lake.draft import fingerprint
from fadecast.jobs.validate.suites import VALIDATED_TABLES, site_expectations
from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.tables.ingest import CYCLES

# Spark SQL takes some seconds to warm up, in which pandas has judged this many rows within the driver's memory.
MOST_ROWS_FOR_PANDAS = 500_000


def needs_spark(draft: Draft, stored: Snapshot, gate: GateSettings) -> bool:
    """Whether a draft of ingest has too many rows to judge with pandas, or must first be made again."""
    judged = {CYCLES.name, *(expectation.table for expectation in site_expectations(gate))}
    for table in (table for table in VALIDATED_TABLES if table.name in draft.tables):
        drafted, present = draft.tables[table.name], stored.data_files(table)
        new_rows = sum(file.rows for file in set(drafted.files) - set(present))
        if drafted.based_on != fingerprint(present) or (table.name in judged and new_rows > MOST_ROWS_FOR_PANDAS):
            return True
    return draft.is_rejected


def frame_of(context: StepContext, reader: TableReader, cell_ids: Collection[str]) -> Any:
    """The rows of these cells: on Spark if they may be many. Only a submitted step can reach Spark on YARN."""
    reader = reader.narrowed("cell_id", cell_ids)
    # PySpark has no client for S3.
    is_beyond_spark = reader.folder.is_s3 or (context.settings.spark.on_yarn and not context.submitted)
    if reader.rows <= MOST_ROWS_FOR_PANDAS or is_beyond_spark:
        return reader.read_cells(cell_ids).to_pandas()
    from pyspark.sql.pandas.types import from_arrow_schema

    scheme = "file://" if reader.folder.is_local else ""
    literal_paths = [scheme + re.sub(r"([\\*?\[\]{}])", r"\\\1", uri) for uri in reader.uris]
    rows = context.spark.read.schema(from_arrow_schema(reader.table.schema)).parquet(*literal_paths)
    wanted = context.spark.createDataFrame(pa.table({"cell_id": sorted(cell_ids)}))
    return rows.join(wanted.hint("broadcast"), on="cell_id", how="left_semi")
