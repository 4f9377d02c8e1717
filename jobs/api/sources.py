"""Reads what a caller hands over, a DataFrame or a path, by the same code as a night reads its inbox."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from fadecast.infra.storage import Location
from fadecast.jobs.api.curves import with_curves
from fadecast.jobs.api.frames import as_arrow, checked, why_unreadable
from fadecast.jobs.ingest.folder import FolderTables, read_folder
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    import pandas as pd


class ArrowTable(Protocol):
    """A table of Polars, Arrow or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = "pd.DataFrame | ArrowTable | str | os.PathLike[str]"
# The names under which DataFrames are read, and so those that `findings` shows. The first names a lone cell.
# Whatever a file is called, its content says what it is.
CYCLES_FILE, CELLS_FILE = "cell.csv", "cells.csv"


def read_source(
    logs: Source,
    cells: "Source | None",
    settings: Settings,
    measurements: bool = False,
    curves: "pd.DataFrame | ArrowTable | None" = None,
) -> FolderTables:
    """Returns the tables of these logs, declarations and discharge curves. Raises if no cell has any data."""
    with tempfile.TemporaryDirectory(prefix="fadecast-") as scratch:
        folder = Path(scratch)
        if cells is None and isinstance(logs, str | os.PathLike):
            tables = read_folder(_existing(logs), settings, measurements)
        else:
            _place(logs, folder / CYCLES_FILE, "cycles")
            if cells is not None:
                (folder / CELLS_FILE).unlink(missing_ok=True)
                _place(cells, folder / CELLS_FILE, "cells")
            tables = read_folder(Location(scratch), settings, measurements)
    _require_data(tables, logs, has_cells=cells is not None)
    return tables if curves is None else with_curves(tables, curves)


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Whole numbers with gaps become floats with NaN, as in any DataFrame."""
    frame: pd.DataFrame = table.to_pandas()
    return frame


def _existing(path: "str | os.PathLike[str]") -> Location:
    location = Location(os.path.expanduser(path))  # noqa: PTH111 - a Path would spoil the slashes of a URI.
    if not location.exists():
        raise UsageError(f"{location} does not exist. Name a file or a folder of cycler logs.")
    return location


def _place(source: Source, target: Path, argument: str) -> None:
    """Puts a table, or links to files, into the folder that is read."""
    if isinstance(source, str | os.PathLike):
        _existing(source)
        path = Path(source).expanduser().resolve()
        if argument == "cells" and path.is_dir():
            raise UsageError(f"`cells` is the folder {path}. Name one file, such as cells.csv.")
        for entry in path.iterdir() if path.is_dir() else [path]:
            (target if argument == "cells" else target.parent / entry.name).symlink_to(entry)
        return
    frame = checked(source, argument)
    if frame.empty and argument == "cycles":
        raise UsageError("`cycles` is empty. Give it a row for each cell and cycle, with its `discharge_capacity_ah`.")
    if not frame.empty:
        pq.write_table(as_arrow(frame, argument), target, compression="none", write_statistics=False)


def _require_data(tables: FolderTables, logs: Source, has_cells: bool) -> None:
    unread = [file for file in tables.files.to_pylist() if file["status"] in ("refused", "ignored")]
    unread.sort(key=lambda file: file["status"] != "refused")
    if has_cells and (sheet := next((file for file in unread if Path(file["path"]).stem == "cells"), None)):
        raise UsageError(f"`cells` cannot be read. {sheet['reason']}")
    if tables.cycles.num_rows or tables.measurements.num_rows:
        return
    is_path = isinstance(logs, str | os.PathLike)
    if not is_path and (cause := why_unreadable(checked(logs, "cycles"))):
        raise UsageError(cause)
    if unread:
        raise UsageError(f"{unread[0]['path'] if is_path else '`cycles`'} cannot be read. {unread[0]['reason']}")
    faults = [row["detail"] for row in tables.findings.to_pylist() if row["severity"] != "info"]
    fix = faults[0] if faults else "Give cycler logs, or a table of cell_id, cycle and discharge_capacity_ah."
    raise UsageError(f"{logs if is_path else '`cycles`'} holds no cycle. {fix}")
