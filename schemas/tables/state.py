"""The tables of state."""

from schemas.contract import Table

TABLES: tuple[Table, ...] = ()
