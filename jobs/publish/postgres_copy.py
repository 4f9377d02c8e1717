"""Sends Arrow rows to a table in PostgreSQL."""

from collections.abc import Iterable

import psycopg
import pyarrow as pa
import pyarrow.csv

from fadecast.schemas import ddl
from fadecast.schemas.contract import Table

ROWS_PER_WRITE = 50_000


def copy_rows(session: psycopg.Connection, table: Table, parts: Iterable[pa.Table]) -> None:
    """Append the rows to the table, with one COPY."""
    columns = ", ".join(map(ddl.identifier, table.schema.names))
    with session.cursor().copy(f"copy {ddl.identifier(table.name)} ({columns}) from stdin (format csv)") as copy:
        for batch in (batch for part in parts for batch in part.to_batches(ROWS_PER_WRITE)):
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
            # PostgreSQL's text cannot hold NUL, which a damaged file can put into a reason.
            copy.write(text.getvalue().to_pybytes().replace(b"\0", "\N{SYMBOL FOR NULL}".encode()))
