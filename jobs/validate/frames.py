"""A table's rows as Great Expectations reads them: a pandas or a Spark data frame."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import TableReader
from fadecast.jobs.validate.suites import Expectation
from fadecast.schemas.contract import Table

Frame = Any
"""A pandas or a Spark DataFrame."""

# Spark SQL takes some seconds to warm up, in which pandas has judged this many rows within the driver's memory.
MAX_ROWS_FOR_PANDAS = 500_000


@dataclass(frozen=True)
class Batch:
    """Rows of one table, and the expectations by which they are to be judged."""

    table: Table
    frame: Frame
    expectations: Sequence[Expectation]


def read_frame(context: StepContext, reader: TableReader, cell_ids: Collection[str]) -> Frame | None:
    """Return the reader's rows of these cells as a data frame, or None if they have no rows.

    It is a Spark frame if there are too many rows for pandas, or the step already uses Spark, and else a pandas frame.
    """
    reader = reader.prune("cell_id", cell_ids)
    if not reader.files:
        return None
    if context.workers.needs_spark(reader.rows, MAX_ROWS_FOR_PANDAS):
        frame = _spark_frame(context, reader, cell_ids)
    else:
        frame = reader.read_cells(cell_ids).to_pandas()
    return None if is_empty(frame) else frame


def without_rows_in(
    context: StepContext, frame: Frame, reader: TableReader, cell_ids: Collection[str], columns: list[str]
) -> Frame:
    """Return the frame without the rows that equal, in `columns`, a row that the reader has of these cells."""
    if isinstance(frame, pd.DataFrame):
        known = reader.read_cells(cell_ids, columns).to_pandas().drop_duplicates()
        found_in = frame[columns].merge(known, how="left", indicator=True)["_merge"]
        return frame[(found_in == "left_only").to_numpy()]
    known = _spark_frame(context, reader.prune("cell_id", cell_ids), cell_ids)
    known = known.select(columns).toDF(*(f"known_{column}" for column in columns))
    is_same = [frame[column].eqNullSafe(known[f"known_{column}"]) for column in columns]
    return frame.join(known, on=is_same, how="left_anti")


def is_empty(frame: Frame) -> bool:
    """Return whether a pandas or Spark frame has no rows."""
    return bool(frame.empty if isinstance(frame, pd.DataFrame) else frame.isEmpty())


def _spark_frame(context: StepContext, reader: TableReader, cell_ids: Collection[str]) -> Frame:
    """Return the reader's rows of these cells as a Spark frame."""
    spark = context.spark
    from fadecast.jobs.lake.dataframes import read_dataframe

    wanted = spark.createDataFrame(pa.table({"cell_id": sorted(cell_ids)}))
    return read_dataframe(spark, reader).join(wanted.hint("broadcast"), on="cell_id", how="left_semi")
