"""The tables of decisions."""

from schemas.contract import Column, Table

# Columns of `cell_status`.
CELL_COLUMNS: tuple[Column, ...] = ()
TABLES: tuple[Table, ...] = ()
