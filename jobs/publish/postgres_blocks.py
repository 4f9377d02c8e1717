"""Publishes only the changed parts of the tables that hold every cycle of every cell.

Their rows are grouped into blocks of neighbouring cycles of one cell. PostgreSQL keeps a hash of each block as it was
published, so a night sends a growing cell's last block and nothing of a finished cell.
"""

from collections.abc import Iterator
from typing import NamedTuple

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
FIRST_CYCLE_SQL = f"(floor(cycle / {CYCLES_PER_BLOCK}) * {CYCLES_PER_BLOCK})::bigint"


class BlockKey(NamedTuple):
    """Names one block: a cell's cycles from `first_cycle`, which is a multiple of `CYCLES_PER_BLOCK`."""

    cell_id: str
    first_cycle: int


class BlockSummary(NamedTuple):
    """A block's size and hash, by which a change to it is noticed."""

    row_count: int = 0
    digest: int = 0
    """The sum of the rows' hashes, so that it depends neither on their order nor on which files hold them."""


Blocks = dict[BlockKey, BlockSummary]


def replace_changed_blocks(session: psycopg.Connection, contents: Contents, table: Table) -> None:
    """Make the table in PostgreSQL equal to the lake's, by sending only the blocks whose hashes differ.

    A block is the rows of one cell in a range of `CYCLES_PER_BLOCK` cycles.
    """
    with duckdb.connect() as database:
        wanted = _blocks_in_lake(database, contents, table)
        published = _published_blocks(session, table)
        outdated = [key for key, summary in published.items() if wanted.get(key) != summary]
        new = [key for key, summary in wanted.items() if published.get(key) != summary]
        _delete_blocks(session, table, outdated)
        copy_rows(session, table, _rows_in_blocks(database, contents, table, new))
    copy_rows(session, BLOCKS, [BLOCKS.from_rows(_block_row(table, key, wanted[key]) for key in new)])


def _block_row(table: Table, key: BlockKey, summary: BlockSummary) -> dict[str, object]:
    """Return the row of `fadecast_blocks` that records the row count and hash of one published range of cycles."""
    return {"table_name": table.name, **key._asdict(), "row_count": summary.row_count, "digest": str(summary.digest)}


def _blocks_in_lake(database: duckdb.DuckDBPyConnection, contents: Contents, table: Table) -> Blocks:
    """Return the row count and hash of the lake's rows for each cell and range of `CYCLES_PER_BLOCK` cycles."""
    blocks: Blocks = {}
    for part in contents.parts(table):
        database.register("part", part)
        summaries = database.sql(f"select cell_id, {FIRST_CYCLE_SQL}, count(*), sum(hash(part)) from part group by all")
        for cell_id, first_cycle, row_count, digest in summaries.fetchall():
            key = BlockKey(cell_id, first_cycle)
            so_far = blocks.get(key, BlockSummary())  # A block may span several files.
            blocks[key] = BlockSummary(so_far.row_count + row_count, so_far.digest + digest)
    return blocks


def _published_blocks(session: psycopg.Connection, table: Table) -> Blocks:
    """Return the row count and hash that were last published for each cell and range of cycles of the table.

    If those counts do not add up to the rows in PostgreSQL, delete the table's rows and its entries in
    `fadecast_blocks`, and return nothing, so that all is published anew. That happens on the first publish after an
    upgrade, and after somebody has dropped the table or deleted from it.
    """
    name = ddl.identifier(table.name)
    query = f"select cell_id, first_cycle, row_count, digest from {BLOCKS.name} where table_name = %s"
    blocks = {
        BlockKey(cell_id, first_cycle): BlockSummary(row_count, int(digest))
        for cell_id, first_cycle, row_count, digest in session.execute(query, [table.name])
    }
    recorded_rows = sum(summary.row_count for summary in blocks.values())
    if session.execute(f"select count(*) from {name}").fetchone() == (recorded_rows,):
        return blocks
    session.execute(f"delete from {name}")
    session.execute(f"delete from {BLOCKS.name} where table_name = %s", [table.name])
    return {}


def _delete_blocks(session: psycopg.Connection, table: Table, keys: list[BlockKey]) -> None:
    """Delete these cells' ranges of cycles from the table in PostgreSQL, and their entries from `fadecast_blocks`."""
    values = {"table": table.name, "cells": [cell for cell, _ in keys], "firsts": [first for _, first in keys]}
    using = "using unnest(%(cells)s::text[], %(firsts)s::bigint[]) as block(cell, start) where cell_id = block.cell"
    in_block = f"cycle >= block.start and cycle < block.start + {CYCLES_PER_BLOCK}"
    session.execute(f"delete from {ddl.identifier(table.name)} {using} and {in_block}", values)
    session.execute(
        f"delete from {BLOCKS.name} {using} and first_cycle = block.start and table_name = %(table)s", values
    )


def _rows_in_blocks(
    database: duckdb.DuckDBPyConnection, contents: Contents, table: Table, keys: list[BlockKey]
) -> Iterator[pa.Table]:
    """Yield the lake's rows in the ranges of cycles that `keys` names, each by its cell and first cycle."""
    if not keys:
        return
    database.register("block", pa.table({"cell": [cell for cell, _ in keys], "start": [first for _, first in keys]}))
    for part in contents.parts(table):
        database.register("part", part)
        rows = database.sql(f"from part semi join block on cell_id = cell and {FIRST_CYCLE_SQL} = start")
        yield rows.to_arrow_table().cast(table.schema)
