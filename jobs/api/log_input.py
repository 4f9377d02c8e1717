"""Reads a caller's logs, given as a table or a path, with the same code that a nightly run uses.

That code reads an `Inbox`: a list of log files, and optionally a `cells.csv` that describes the cells. So a caller's
path or table is first presented as one.
"""

import os
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from fadecast.infra.storage import Location
from fadecast.jobs.api.curve_input import with_curves
from fadecast.jobs.api.dataframe_input import explain_no_cycles, parse_table, to_arrow_table
from fadecast.jobs.ingest.findings import Severity
from fadecast.jobs.ingest.in_memory import FolderTables, LoadedInbox, load_in_memory
from fadecast.jobs.ingest.inbox.file_record import FileStatus
from fadecast.jobs.ingest.inbox.listing import CELL_SHEET_PATH, Inbox, list_location, list_table
from fadecast.jobs.ingest.parse.headers.advice import proposes_mapping
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    import pandas as pd


class ArrowTable(Protocol):
    """A table of Polars, Arrow or any other library that exports the Arrow C stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Export the table as an Arrow C stream."""


TableOrPath: TypeAlias = "pd.DataFrame | ArrowTable | str | os.PathLike[str]"


def read_input_tables(
    logs: TableOrPath,
    cells: "TableOrPath | None",
    settings: Settings,
    curves: "pd.DataFrame | ArrowTable | None" = None,
) -> FolderTables:
    """Return the tables that a forecast needs, from the caller's logs, table of cells and discharge curves.

    Raises:
        UsageError: If an argument cannot be read, or no cell has a cycle.
    """
    loaded = load_input(logs, cells, settings)
    if not any(cell.cycle_count for cell in loaded.cells):
        raise _no_data_error(loaded, logs)
    return loaded.tables() if curves is None else with_curves(loaded.tables(), curves)


def load_input(logs: TableOrPath, cells: "TableOrPath | None", settings: Settings) -> LoadedInbox:
    """Load the caller's logs into memory, with `cells` as their `cells.csv` if it is given.

    Raises:
        UsageError: If `cells` cannot be read, or the logs give neither samples nor cycles.
    """
    inbox = _list_logs(logs, settings)
    if cells is not None:
        inbox = _with_cells(inbox, cells)
    loaded = load_in_memory(inbox, settings)
    sheet = loaded.changes.after.files.get(CELL_SHEET_PATH)
    if cells is not None and sheet and sheet.status == FileStatus.REFUSED:
        raise UsageError(f"`cells` cannot be read. {sheet.reason}")
    has_samples = any(source.is_log and source.rows_kept for source in loaded.changes.after.all_sources)
    if not has_samples and not any(cell.cycle_count for cell in loaded.cells):
        raise _no_data_error(loaded, logs)
    return loaded


def _list_logs(logs: TableOrPath, settings: Settings) -> Inbox:
    """Return the logs as an `Inbox`: of the files at a path, or with a table as its only file."""
    if isinstance(logs, str | os.PathLike):
        return list_location(_existing_location(logs, "a file or a folder of cycler logs"), settings)
    frame = parse_table(logs, "cycles")
    if frame.empty:
        raise UsageError("`cycles` is empty. Give it a row for each cell and cycle, with its `discharge_capacity_ah`.")
    return list_table(to_arrow_table(frame, "cycles"))


def _with_cells(inbox: Inbox, cells: TableOrPath) -> Inbox:
    """Return the inbox with this file or table in place of its `cells.csv`, or unchanged if the table is empty."""
    if isinstance(cells, str | os.PathLike):
        location = _existing_location(cells, "a file with a row for each cell, such as cells.csv")
        if location.is_folder():
            raise UsageError(f"`cells` is the folder {location}. Name one file, such as cells.csv.")
        return inbox.with_cell_sheet(location)
    frame = parse_table(cells, "cells")
    return inbox if frame.empty else inbox.with_cell_sheet(to_arrow_table(frame, "cells"))


def _existing_location(path: "str | os.PathLike[str]", expected: str) -> Location:
    """Return the location of a path or URI. If nothing is there, raise a `UsageError` that asks for `expected`."""
    location = Location(os.path.expanduser(path))  # noqa: PTH111 - a Path would spoil the slashes of a URI.
    if not location.exists():
        raise UsageError(f"{location} does not exist. Name {expected}.")
    return location


def _no_data_error(loaded: LoadedInbox, logs: TableOrPath) -> UsageError:
    """Return the error that best explains why the logs gave no cycles."""
    is_path = isinstance(logs, str | os.PathLike)
    records = loaded.changes.after.files.values()
    refused = [record for record in records if record.status == FileStatus.REFUSED]
    ignored = [record for record in records if record.status == FileStatus.IGNORED]
    unread = [*refused, *ignored]
    reason = unread[0].reason if unread else None
    # For a table, explain the fault by its columns, unless ingest has proposed a setting that would fix it.
    if not is_path and not proposes_mapping(reason) and (cause := explain_no_cycles(parse_table(logs, "cycles"))):
        return UsageError(cause)
    if unread:
        subject = unread[0].path if is_path else "`cycles`"
        return UsageError(f"{subject} cannot be read. {reason}")
    subject = str(logs) if is_path else "`cycles`"
    faults = [finding.detail for finding in loaded.findings if finding.severity != Severity.INFO]
    fix = faults[0] if faults else "Give cycler logs, or a table of cell_id, cycle and discharge_capacity_ah."
    return UsageError(f"{subject} holds no cycle. {fix}")
