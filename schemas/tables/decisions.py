"""The tables of decisions."""

from schemas.contract import Table

TABLES: tuple[Table, ...] = ()
