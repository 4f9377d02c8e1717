"""What a draft of ingest adds to the lake, and the built-in expectations of it."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.validate.frames import Frame, frame_of
from fadecast.jobs.validate.suites import Expectation
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.rules import CYCLE_RULES
from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.tables.ingest import CELLS, CYCLES, FILES, MEASUREMENTS
from fadecast.schemas.tables.sources import SOURCES

BETWEEN = "expect_column_values_to_be_between"
NOT_IN_SET = "expect_column_values_to_not_be_in_set"
UNIQUE = "expect_compound_columns_to_be_unique"
FIX_FILES = "`files` and `quality_findings` say why. Correct the files, or leave them out with `ingest.exclude`."
FIX_CELL = "`fadecast inspect` shows how the cell's files are read. Correct them, or `fadecast forget` the wrong one."


@dataclass(frozen=True)
class NewData:
    stored: Snapshot
    """The lake as readers see it."""
    drafted: Snapshot
    """The lake as it would become."""
    files: list[Row]
    """The rows of `files` that this run has written."""
    known_refusals: set[str]
    """Files that were refused in a batch that passed. Refusing them again is no news."""
    cell_ids: set[str]
    """The cells that have changed, or were held back before."""

    @classmethod
    def between(cls, stored: Snapshot, drafted: Snapshot, run_id: str) -> Self:
        """Return what the run's draft adds to the stored lake, or changes in it."""
        earlier = {row["path"]: row for row in stored.rows(FILES)}
        files = [row for row in drafted.rows(FILES) if row["run_id"] == run_id and row != earlier.get(row["path"])]
        refusals = {path for path, row in earlier.items() if row["status"] == "refused" and row["context_hash"]}
        sources = drafted.reader(SOURCES).read_matching("path", [row["path"] for row in files], ["cell_id"])
        earlier_cells = {row["cell_id"]: row for row in stored.rows(CELLS)}
        changed = {row["cell_id"] for row in drafted.rows(CELLS) if row != earlier_cells.get(row["cell_id"])}
        return cls(stored, drafted, files, refusals, changed | set(sources["cell_id"].to_pylist()) | held_cells(stored))

    @property
    def judged_files(self) -> list[Row]:
        """The run's rows of `files`, without those of ignored files and of files that were refused before."""
        return [
            row
            for row in self.files
            if row["status"] != "ignored" and not (row["status"] == "refused" and row["path"] in self.known_refusals)
        ]

    def frame(self, context: StepContext, table: Table) -> Frame | None:
        """Return the rows of a validated table that are to be judged, or None if there are none.

        `files` and `cells` are pandas frames, since the driver holds them anyway.
        """
        if table is FILES:
            return _with_shares(FILES.from_rows(self.judged_files)) if self.judged_files else None
        if table is CELLS:
            cells = self.drafted.reader(CELLS).read_cells(self.cell_ids)
            return cells.to_pandas() if cells.num_rows else None
        reader = self.drafted.reader(table)
        if table is MEASUREMENTS:
            new_files = set(reader.files) - set(self.stored.data_files(MEASUREMENTS))
            of_held_cells = reader.prune("cell_id", held_cells(self.stored)).files
            reader = reader.with_files(new_files.union(of_held_cells))
        return frame_of(context, reader, self.cell_ids)


def _with_shares(files: pa.Table) -> Frame:
    """Return `files` as a pandas frame, with the added columns `rows_unaccounted` and `quarantined_share`.

    Both are null for refused files, which expectations then pass over.
    """
    frame = files.to_pandas()
    read = frame.rows_read.where((frame.status != "refused") & (frame.rows_read > 0))
    accounted = frame.rows_loaded + frame.rows_quarantined + frame.rows_duplicate + frame.rows_empty.fillna(0)
    return frame.assign(rows_unaccounted=read - accounted, quarantined_share=frame.rows_quarantined / read)


def built_in_expectations(new: NewData, gate: GateSettings) -> list[Expectation]:
    return [*_of_files(new.judged_files, gate), *_of_cycles()]


def _of_files(files: list[Row], gate: GateSettings) -> list[Expectation]:
    """Return the built-in expectations of `files`. Those about shares apply only to a batch of enough files."""

    def expect(name: str, description: str, kind: str, severity: str = "error", **arguments: Any) -> Expectation:
        return Expectation(FILES.name, name, description, kind, arguments, FIX_FILES, severity)

    refusal: Any = {"kind": NOT_IN_SET, "column": "status", "value_set": ["refused"]}
    damage: Any = {"kind": BETWEEN, "column": "quarantined_share", "max_value": gate.max_quarantined_share}
    too_many_rows = f"over {gate.max_quarantined_share:.0%} of"
    accounting = "Each file's rows read = loaded + quarantined + duplicate + empty"
    expectations = [
        expect("no_file_refused", "No file is newly refused", severity="warning", **refusal),
        expect("no_file_damaged", f"No file has {too_many_rows} its rows quarantined", severity="warning", **damage),
        expect("rows_accounted_for", accounting, BETWEEN, column="rows_unaccounted", min_value=0, max_value=0),
    ]
    refused = sum(row["status"] == "refused" for row in files)
    if refused >= gate.fewest_files:
        description = f"At most {gate.max_refused_share:.0%} of the new files are refused"
        expectations.append(
            expect("refused_share", description, mostly=round(1 - gate.max_refused_share, 9), **refusal)
        )
    if len(files) - refused >= gate.fewest_files:
        description = f"At most half of the new files have {too_many_rows} their rows quarantined"
        expectations.append(expect("quarantined_share", description, mostly=0.5, **damage))
    return expectations


def _of_cycles() -> list[Expectation]:
    """Return the built-in expectations of `cycles`, which are derived after ingest has checked the files' rows."""
    once = {"column_list": ["cell_id", "cycle"]}
    expectations = [Expectation(CYCLES.name, "cycle_once", "Each cycle is stored once", UNIQUE, once, FIX_CELL)]
    for rule in (rule for rule in CYCLE_RULES if rule.required):
        limits = {"column": rule.column, "min_value": rule.low, "max_value": rule.high}
        description = f"`{rule.column}` lies between {rule.low:,.0f} and {rule.high:,.0f}"
        expectations.append(Expectation(CYCLES.name, f"{rule.column}_in_range", description, BETWEEN, limits, FIX_CELL))
    return expectations
