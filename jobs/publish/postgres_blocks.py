"""Publishes only the changed parts of the tables that hold every cycle of every cell.

Their rows are grouped into blocks of neighbouring cycles of one cell. PostgreSQL keeps a hash of each block as it was
published, so a night sends a growing cell's last block and nothing of a finished cell.
"""

from collections.abc import Iterator

import duckdb
import psycopg
import pyarrow as pa

from fadecast.jobs.publish.contents import Contents
from fadecast.jobs.publish.postgres_copy import copy_rows
from fadecast.schemas import ddl
from fadecast.schemas.contract import Column, Table
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CYCLES

TABLES_IN_BLOCKS = (CYCLES, INCREMENTAL_CAPACITY)
# Some days of a cell's cycles: a night sends few of them again, and there are still far fewer blocks than rows.
CYCLES_PER_BLOCK = 100
BLOCKS = Table(
    "fadecast_blocks",
    "Kept by fadecast: what was last published of each block of a cell's cycles.",
    (
        Column("table_name", "text", "The table that the block is part of.", required=True),
        Column("cell_id", "text", "The cell.", required=True),
        Column("first_cycle", "integer", "The lowest cycle number that belongs to the block.", required=True),
        Column("row_count", "integer", "How many rows it has.", required=True),
        Column("digest", "text", "The sum of its rows' hashes.", required=True),
    ),
    key=("table_name", "cell_id", "first_cycle"),
)
FIRST_CYCLE = f"(floor(cycle / {CYCLES_PER_BLOCK}) * {CYCLES_PER_BLOCK})::bigint"

BlockKey = tuple[str, int]
"""A cell and a first cycle."""
Blocks = dict[BlockKey, tuple[int, int]]
"""Each block's number of rows and digest."""


def replace_changed_blocks(session: psycopg.Connection, contents: Contents, table: Table) -> None:
    """Make the table in PostgreSQL equal to the lake's, by replacing the blocks that differ."""
    with duckdb.connect() as database:
        wanted, published = _blocks_in_lake(database, contents, table), _published_blocks(session, table)
        outdated = [key for key, summary in published.items() if wanted.get(key) != summary]
        new = [key for key, summary in wanted.items() if published.get(key) != summary]
        _delete(session, table, outdated)
        copy_rows(session, table, _rows_of(database, contents, table, new))
    records = (_record(table, *key, *wanted[key]) for key in new)
    copy_rows(session, BLOCKS, [BLOCKS.from_rows(records)])


def _record(table: Table, cell_id: str, first_cycle: int, row_count: int, digest: int) -> dict[str, str | int]:
    key: dict[str, str | int] = {"table_name": table.name, "cell_id": cell_id, "first_cycle": first_cycle}
    return key | {"row_count": row_count, "digest": str(digest)}


def _blocks_in_lake(database: duckdb.DuckDBPyConnection, contents: Contents, table: Table) -> Blocks:
    blocks: Blocks = {}
    for part in contents.parts(table):
        database.register("part", part)
        summaries = database.sql(f"select cell_id, {FIRST_CYCLE}, count(*), sum(hash(part)) from part group by all")
        for cell_id, first_cycle, row_count, digest in summaries.fetchall():
            earlier_count, earlier_digest = blocks.get((cell_id, first_cycle), (0, 0))  # It may span several files.
            blocks[cell_id, first_cycle] = earlier_count + row_count, earlier_digest + digest
    return blocks


def _published_blocks(session: psycopg.Connection, table: Table) -> Blocks:
    """Return the blocks on record. If the table does not match them, empty both, so that all is published anew.

    That happens on the first publish after an upgrade, and after somebody has dropped the table or deleted from it.
    """
    name = ddl.identifier(table.name)
    query = f"select cell_id, first_cycle, row_count, digest from {BLOCKS.name} where table_name = %s"
    blocks = {(cell, first): (rows, int(digest)) for cell, first, rows, digest in session.execute(query, [table.name])}
    if session.execute(f"select count(*) from {name}").fetchone() == (sum(rows for rows, _ in blocks.values()),):
        return blocks
    session.execute(f"delete from {name}")
    session.execute(f"delete from {BLOCKS.name} where table_name = %s", [table.name])
    return {}


def _delete(session: psycopg.Connection, table: Table, keys: list[BlockKey]) -> None:
    values = {"table": table.name, "cells": [cell for cell, _ in keys], "firsts": [first for _, first in keys]}
    using = "using unnest(%(cells)s::text[], %(firsts)s::bigint[]) as block(cell, start) where cell_id = block.cell"
    in_block = f"cycle >= block.start and cycle < block.start + {CYCLES_PER_BLOCK}"
    session.execute(f"delete from {ddl.identifier(table.name)} {using} and {in_block}", values)
    session.execute(
        f"delete from {BLOCKS.name} {using} and first_cycle = block.start and table_name = %(table)s", values
    )


def _rows_of(
    database: duckdb.DuckDBPyConnection, contents: Contents, table: Table, keys: list[BlockKey]
) -> Iterator[pa.Table]:
    if not keys:
        return
    database.register("block", pa.table({"cell": [cell for cell, _ in keys], "start": [first for _, first in keys]}))
    for part in contents.parts(table):
        database.register("part", part)
        rows = database.sql(f"from part semi join block on cell_id = cell and {FIRST_CYCLE} = start")
        yield rows.to_arrow_table().cast(table.schema)
