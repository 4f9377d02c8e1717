"""Writes a table as a CSV or Parquet file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

FORMULA_START = r"^([=+\-@\t\r])"


def write_csv(rows: pa.RecordBatchReader, path: Path) -> None:
    """Write the rows as CSV. Text is quoted, with a leading apostrophe if a spreadsheet would run it as a formula."""
    with pyarrow.csv.CSVWriter(str(path), rows.schema) as writer:
        for batch in rows:
            columns = [
                pc.replace_substring_regex(column, FORMULA_START, r"'\1") if pa.types.is_string(column.type) else column
                for column in batch.columns
            ]
            writer.write(pa.record_batch(columns, schema=rows.schema))


def write_parquet(rows: pa.RecordBatchReader, path: Path) -> None:
    """Write the rows as a Parquet file, one batch at a time."""
    with pq.ParquetWriter(path, rows.schema) as writer:
        for batch in rows:
            writer.write(batch)
