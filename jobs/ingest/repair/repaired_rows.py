"""The records that this phase makes of one cell's rows."""

import json
from dataclasses import dataclass, field, replace

from fadecast.jobs.ingest.declaration import DeclaredValues
from fadecast.jobs.ingest.findings import Diagnostics
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.parse.raw_table import DateOrder, RawTable
from fadecast.jobs.ingest.quantities import ages_of
from fadecast.jobs.ingest.repair.sampling import usual_interval
from fadecast.jobs.ingest.source import Source, stable_id
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import CLOCK, TIME


@dataclass(frozen=True)
class RepairedTable:
    """One cell's log or per-cycle table, once it is repaired."""

    table: RawTable
    """It holds the findings, and all columns, those that are not stored too."""
    rows: Frame
    """The columns of `measurements` or of `reported_cycles`."""
    uses_nominal: bool
    declared: DeclaredValues = field(default_factory=dict)
    """What a per-cycle table declares about the cell."""


@dataclass(frozen=True)
class CellRows:
    """What one table of a file holds of one cell."""

    cell_id: str
    sheet: int
    """The table's position in the file."""
    samples: Frame
    """A log's rows of `measurements`. A per-cycle table has none."""
    summary: Frame
    """A log's rows of `steps`, or a per-cycle table's rows of `reported_cycles`."""
    date_order: DateOrder = field(default_factory=DateOrder)
    barcodes: str | None = None
    declared: DeclaredValues = field(default_factory=dict)
    row_indices: Array | None = None
    """For a log that was not split by date, each sample's index among the rows that were parsed."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    """This cell's share of the table's row counts."""

    @property
    def rows(self) -> int:
        """How many of the file's rows these are."""
        return length(self.samples or self.summary)

    def as_source(self, path: str, read_id: int) -> Source:
        """Return the row of `sources` that describes these rows, given the file and the version that they are from."""
        source_id = stable_id(read_id, self.sheet, self.cell_id)
        axis = self.samples[TIME] if self.samples else ages_of(self.summary)
        source = Source(
            source_id=source_id,
            origin_id=source_id,
            read_id=read_id,
            path=path,
            sheet=self.sheet,
            cell_id=self.cell_id,
            is_log=bool(self.samples),
            rows=self.rows,
            rows_kept=self.rows,
            test_id=source_id,
            rows_quarantined=len(self.diagnostics.rejected),
            rows_repeated=self.diagnostics.rows_repeated,
            rows_read=self.diagnostics.rows_read,
            rows_empty=self.diagnostics.rows_empty,
            start_s=float(axis[0]),
            end_s=float(axis[-1]),
            interval_s=usual_interval(axis) if self.samples else 0.0,
            barcodes=self.barcodes,
            declared=json.dumps(self.declared) if self.declared else None,
        )
        clock = self.samples.get(CLOCK)
        if clock is None:
            return source
        return replace(
            source,
            start_unix_s=float(clock[0]),
            end_unix_s=float(max(clock[0], clock[-1])),
            day_first=self.date_order.day_first,
            swap_s=self.date_order.swap_s,
        )
