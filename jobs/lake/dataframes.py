"""Reads a table's files as a Spark DataFrame. The executors read the rows, and the driver sees only file names."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from fadecast.infra.storage import Location
from fadecast.jobs.lake.parquet_files import TableReader

GLOB_CHARACTERS = re.compile(r"([\\*?\[\]{}])")
ROWS_PER_BATCH = 100_000


def read_dataframe(spark: SparkSession, reader: TableReader) -> DataFrame:
    """Return the rows of the reader's files as a lazy Spark DataFrame. A column that an older file lacks is null."""
    schema = from_arrow_schema(reader.table.schema)
    if not reader.files:
        return spark.createDataFrame([], schema)
    if reader.folder.is_s3:  # PySpark comes without Hadoop's S3 client, so Python tasks read these with Arrow's.
        file_numbers = spark.range(len(reader.files), numPartitions=len(reader.files))
        return file_numbers.mapInArrow(partial(_read_files, reader), schema)
    return spark.read.schema(schema).parquet(*(_hadoop_path(reader.folder / file.path) for file in reader.files))


def _read_files(reader: TableReader, file_numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the rows of those of the reader's files whose indices arrive in the `id` column of `file_numbers`."""
    for numbers in file_numbers:
        for rows in reader.with_files([reader.files[number] for number in numbers["id"].to_pylist()]).parts():
            yield from rows.to_batches(ROWS_PER_BATCH)


def _hadoop_path(file: Location) -> str:
    """Return the file's path with a scheme and with glob characters escaped.

    Spark takes every path for a pattern, and looks for one without a scheme on HDFS.
    """
    scheme_and_host = "/".join(file.uri.split("/")[:3]) if file.is_hdfs else "file://"
    return scheme_and_host + GLOB_CHARACTERS.sub(r"\\\1", file.path)
