"""Reads what a caller hands over, a DataFrame or a path, by the same stages as a night reads its inbox."""

import os
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pyarrow as pa

from fadecast.infra.storage import Location
from fadecast.jobs.api.curve_input import with_curves
from fadecast.jobs.api.dataframe_input import as_arrow, checked, why_unreadable
from fadecast.jobs.ingest.findings import Severity
from fadecast.jobs.ingest.in_memory import FolderTables, LoadedInbox, load_in_memory
from fadecast.jobs.ingest.inbox.file_record import FileStatus
from fadecast.jobs.ingest.inbox.listing import CELL_SHEET_PATH, Inbox, list_location, list_table
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    import pandas as pd


class ArrowTable(Protocol):
    """A table of Polars, Arrow or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


TableOrPath: TypeAlias = "pd.DataFrame | ArrowTable | str | os.PathLike[str]"


def read_input_tables(
    logs: TableOrPath,
    cells: "TableOrPath | None",
    settings: Settings,
    curves: "pd.DataFrame | ArrowTable | None" = None,
) -> FolderTables:
    """Return the tables of these logs, declarations and discharge curves. Raise `UsageError` if no cell has a cycle."""
    loaded = load_input(logs, cells, settings)
    if not any(cell.cycle_count for cell in loaded.cells):
        raise _no_data_error(loaded, logs)
    return loaded.tables() if curves is None else with_curves(loaded.tables(), curves)


def load_input(logs: TableOrPath, cells: "TableOrPath | None", settings: Settings) -> LoadedInbox:
    """Return the files and cells of these logs and declarations. Raise `UsageError` if no row of them can be read."""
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


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Return the table as a DataFrame. Whole numbers with gaps become floats with NaN, as in any DataFrame."""
    frame: pd.DataFrame = table.to_pandas()
    return frame


def _list_logs(logs: TableOrPath, settings: Settings) -> Inbox:
    """Return the files at a path, or a table as an inbox of its own."""
    if isinstance(logs, str | os.PathLike):
        return list_location(_existing(logs), settings)
    frame = checked(logs, "cycles")
    if frame.empty:
        raise UsageError("`cycles` is empty. Give it a row for each cell and cycle, with its `discharge_capacity_ah`.")
    return list_table(as_arrow(frame, "cycles"))


def _with_cells(inbox: Inbox, cells: TableOrPath) -> Inbox:
    """Return the inbox with this file or table as its `cells.csv`. An empty table declares nothing."""
    if isinstance(cells, str | os.PathLike):
        location = _existing(cells)
        if location.is_folder():
            raise UsageError(f"`cells` is the folder {location}. Name one file, such as cells.csv.")
        return inbox.with_cell_sheet(location)
    frame = checked(cells, "cells")
    return inbox if frame.empty else inbox.with_cell_sheet(as_arrow(frame, "cells"))


def _existing(path: "str | os.PathLike[str]") -> Location:
    """Return the location of a path or URI. Raise `UsageError` if there is nothing there."""
    location = Location(os.path.expanduser(path))  # noqa: PTH111 - a Path would spoil the slashes of a URI.
    if not location.exists():
        raise UsageError(f"{location} does not exist. Name a file or a folder of cycler logs.")
    return location


def _no_data_error(loaded: LoadedInbox, logs: TableOrPath) -> UsageError:
    """Return the error that best explains why the logs have given nothing."""
    is_path = isinstance(logs, str | os.PathLike)
    records = loaded.changes.after.files.values()
    unread = [
        record for status in (FileStatus.REFUSED, FileStatus.IGNORED) for record in records if record.status == status
    ]
    offers_mapping = bool(unread) and "columns = {" in (unread[0].reason or "")
    if not is_path and not offers_mapping and (cause := why_unreadable(checked(logs, "cycles"))):
        return UsageError(cause)
    if unread:
        return UsageError(f"{unread[0].path if is_path else '`cycles`'} cannot be read. {unread[0].reason}")
    faults = [finding.detail for finding in loaded.findings if finding.severity != Severity.INFO]
    fix = faults[0] if faults else "Give cycler logs, or a table of cell_id, cycle and discharge_capacity_ah."
    return UsageError(f"{logs if is_path else '`cycles`'} holds no cycle. {fix}")
