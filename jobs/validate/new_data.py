"""What a draft of ingest adds to the lake, which is all that `validate` judges."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.validate.frames import Frame, read_frame
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.tables.ingest import CELLS, FILES, MEASUREMENTS
from fadecast.schemas.tables.sources import SOURCES


@dataclass(frozen=True)
class NewData:
    """The files and cells that a draft of ingest adds to the lake or changes in it."""

    stored: Snapshot
    """The lake as readers see it."""
    drafted: Snapshot
    """The lake as it would become."""
    files: list[Row]
    """The rows of `files` that this run has written."""
    known_refusals: set[str]
    """Files that were refused in a batch that passed. They are not counted again."""
    cell_ids: set[str]
    """The cells that have changed, or were held back before."""

    @classmethod
    def between(cls, stored: Snapshot, drafted: Snapshot, run_id: str) -> Self:
        """Return what the run's draft adds to the stored lake, or changes in it."""
        earlier = {row["path"]: row for row in stored.rows(FILES)}
        files = [row for row in drafted.rows(FILES) if row["run_id"] == run_id and row != earlier.get(row["path"])]
        # The files of a rejected batch have no `context_hash`.
        refusals = {path for path, row in earlier.items() if row["status"] == "refused" and row["context_hash"]}
        sources = drafted.reader(SOURCES).read_matching("path", [row["path"] for row in files], ["cell_id"])
        earlier_cells = {row["cell_id"]: row for row in stored.rows(CELLS)}
        changed = {row["cell_id"] for row in drafted.rows(CELLS) if row != earlier_cells.get(row["cell_id"])}
        cell_ids = changed | set(sources["cell_id"].to_pylist()) | held_cells(stored)
        return cls(stored, drafted, files, refusals, cell_ids)

    @property
    def judged_files(self) -> list[Row]:
        """The run's rows of `files`, without those of ignored files and of files that are refused once again."""
        return [
            row
            for row in self.files
            if row["status"] != "ignored" and not (row["status"] == "refused" and row["path"] in self.known_refusals)
        ]

    def rows_to_judge(self, context: StepContext, table: Table) -> Frame | None:
        """Return the rows of this table that validation checks, as a data frame, or None if there are none.

        Of `files` they are `judged_files`. Of `cells` and `cycles` they are all rows of the changed or held-back cells,
        and of `measurements` only those cells' rows in data files that are new or may hold a held-back cell. `files`
        and `cells` are always pandas frames, since the driver holds them anyway.
        """
        if table is FILES:
            return _with_row_accounting(FILES.from_rows(self.judged_files)) if self.judged_files else None
        if table is CELLS:
            cells = self.drafted.reader(CELLS).read_cells(self.cell_ids)
            return cells.to_pandas() if cells.num_rows else None
        reader = self.drafted.reader(table)
        if table is MEASUREMENTS:
            new_files = set(reader.files) - set(self.stored.data_files(MEASUREMENTS))
            of_held_cells = reader.prune("cell_id", held_cells(self.stored)).files
            reader = reader.with_files(new_files.union(of_held_cells))
        return read_frame(context, reader, self.cell_ids)


def _with_row_accounting(files: pa.Table) -> Frame:
    """Return `files` as a pandas frame, with the added columns `rows_unaccounted` and `quarantined_share`.

    Both are null for a file that was refused or had no rows, which expectations then pass over.
    """
    frame = files.to_pandas()
    read = frame.rows_read.where((frame.status != "refused") & (frame.rows_read > 0))
    accounted = frame.rows_loaded + frame.rows_quarantined + frame.rows_duplicate + frame.rows_empty.fillna(0)
    return frame.assign(rows_unaccounted=read - accounted, quarantined_share=frame.rows_quarantined / read)
