"""The tables of validation."""

from schemas.contract import Table

TABLES: tuple[Table, ...] = ()
