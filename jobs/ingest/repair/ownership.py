"""Decides which cell each row of a file belongs to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fadecast.jobs.ingest.declaration import ChannelPeriod
from fadecast.jobs.ingest.findings import Diagnostics
from fadecast.jobs.ingest.frames import length, split_by
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.schemas.arrays import Array, Frame, take


@dataclass(frozen=True)
class FileContext:
    """What is known about a file from outside it: its cell's name, its channel's periods and nominal capacities."""

    cell_id: str
    """The name that the file's path or an index gives to its cell."""
    is_name_binding: bool = False
    """Whether `ingest.cell_id_pattern` gave that name. Then it wins over an id column that names a single cell."""
    start_unix_s: float | None = None
    """When the test began, if an index says so."""
    periods: tuple[tuple[str, ChannelPeriod], ...] = ()
    """If `cell_id` is the name of a channel, each cell that was on it, and when."""
    nominals_ah: Mapping[str, float] = field(default_factory=dict)
    """The nominal capacity of every cell in `cells.csv`."""

    def nominal_ah(self, cell_id: str) -> float | None:
        """Return the nominal capacity of this cell, or else of a cell that was on the file's channel."""
        names = [cell_id, *(name for name, _ in self.periods)]
        return next((self.nominals_ah[name] for name in names if name in self.nominals_ah), None)


def split_by_cell(table: RawTable, context: FileContext) -> Iterator[tuple[str, RawTable]]:
    """Yield each cell's name, and its rows as a table with empty diagnostics."""
    table = replace(table, diagnostics=Diagnostics())
    hint = table.cell_hint
    names = table.labels.get("cell_id", [])
    if hint.ids_are_channels:
        names = [f"{hint.name or context.cell_id}-{channel}" for channel in names]
    if len(names) > 1:
        for code, rows in split_by(table.columns, "cell_id"):
            yield names[code], replace(table, columns=rows)
    elif hint.name:
        yield hint.name, table
    elif names and not context.is_name_binding:
        yield names[0], table
    else:
        name = f"{context.cell_id}-{hint.suffix}" if hint.suffix else context.cell_id
        yield name, table


def split_by_period(
    channel: str, rows: Frame, clock: Array | None, context: FileContext
) -> Iterator[tuple[str, Frame]]:
    """Yield the id and the rows of each cell that was on a channel, going by the rows' `clock` times.

    Where two of `context.periods` overlap, the later one wins. Rows in no period are yielded under the name `channel`.
    """
    if not context.periods:
        yield channel, rows
        return
    names = list(dict.fromkeys([channel, *(cell_id for cell_id, _ in context.periods)]))
    owners = np.zeros(length(rows), int)
    earliest_first = sorted(context.periods, key=lambda pair: (pair[1].start_unix_s, pair[1].end_unix_s, pair[0]))
    for cell_id, period in earliest_first:
        if not period.is_dated:
            owners[:] = names.index(cell_id)
        elif clock is not None:
            owners[(clock >= period.start_unix_s) & (clock < period.end_unix_s)] = names.index(cell_id)
    for owner in np.unique(owners):
        yield names[owner], take(rows, owners == owner)
