"""`fadecast.read`"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.log_input import TableOrPath, load_input, to_frame
from fadecast.jobs.ingest.in_memory import LoadedInbox

if TYPE_CHECKING:
    import pandas as pd


class Logs:
    """Cycler logs, read and checked. Each DataFrame has the columns of the table of its name."""

    def __init__(self, loaded: LoadedInbox) -> None:
        self._loaded = loaded
        self._tables = loaded.tables()

    @cached_property
    def cycles(self) -> "pd.DataFrame":
        """A row for each cell and cycle, with its kind, capacities, energies and resistance."""
        return to_frame(self._tables.cycles)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        """A row for each cell, with what is declared of it and the basis of its state of health."""
        return to_frame(self._tables.cells)

    @cached_property
    def discharge_curves(self) -> "pd.DataFrame":
        """The charge that each full discharge had given by each of some even steps of voltage."""
        return to_frame(self._tables.discharge_curves)

    @cached_property
    def measurements(self) -> "pd.DataFrame":
        """Every sample of the raw logs. Logs of over 128 MiB in all are read again for this."""
        return to_frame(self._loaded.measurements())

    @cached_property
    def files(self) -> "pd.DataFrame":
        """A row for each file, with its status and the reason if it is not loaded."""
        return to_frame(self._tables.files)

    @cached_property
    def findings(self) -> "pd.DataFrame":
        """Every fault, repair and guess, as in `quality_findings`."""
        return to_frame(self._tables.findings)

    def __repr__(self) -> str:
        tables = self._tables
        return f"<Logs: {len(tables.files):,} files, {len(tables.cells):,} cells, {len(tables.cycles):,} cycles>"


def read(path: TableOrPath, **ingest: Any) -> Logs:
    """Read cycler logs as a night would, and store nothing.

    Args:
        path: A file, a folder or a zip archive of logs, or a pandas, Polars or Arrow table.
        **ingest: Settings of [ingest], such as `timezone="Europe/Berlin"`.

    Returns:
        The cycles, cells, samples and findings. Its `files` says what became of each file.

    Raises:
        FadecastError: If nothing in it can be read.

    Example:
        >>> logs = fadecast.read("logs/")
        >>> logs.cycles[["cell_id", "cycle", "discharge_capacity_ah"]]
    """
    return Logs(load_input(path, None, settings_from(ingest)))
