"""The record of what a repair will change."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import pyarrow as pa

from fadecast.jobs.ingest.source import Source
from fadecast.jobs.lake import DataFile, TableReader
from fadecast.jobs.lake.ledger import Ledger
from fadecast.schemas.contract import Table

# A message names this many files or cells, and counts the rest.
MAX_NAMES_SHOWN = 20


@dataclass
class RepairPlan:
    """The changes that a repair will make to the lake, and what it cannot restore."""

    ledger: Ledger
    """The commit of the lake that the plan was made for."""
    damaged: dict[Table, list[DataFile]]
    """The files to take out of each table."""
    replaced: dict[Table, pa.Table] = field(default_factory=dict)
    """All the rows that some small tables will hold."""
    superseded: dict[Table, list[Source]] = field(default_factory=lambda: defaultdict(list))
    """The sources whose remaining rows are deleted, because a complete copy replaces them."""
    restored: list[TableReader] = field(default_factory=list)
    """The rows to add. Their files lie outside the lake until the plan is applied."""
    cells_to_rebuild: set[str] = field(default_factory=set)
    losses: list[str] = field(default_factory=list)
    """One sentence for each thing that cannot be rebuilt."""

    def may_have_lost(self, cell_id: str, tables: Collection[Table]) -> bool:
        """Return whether a damaged file of one of the tables may have held rows of the cell."""
        return any(file.may_hold("cell_id", [cell_id]) for table in tables for file in self.damaged.get(table, ()))


def format_names(names: Collection[str]) -> str:
    """Format names as a sorted list for a message, ending in "and N more" if there are too many."""
    shown = ", ".join(map(repr, sorted(names)[:MAX_NAMES_SHOWN]))
    return shown if len(names) <= MAX_NAMES_SHOWN else f"{shown} and {len(names) - MAX_NAMES_SHOWN:,} more"
