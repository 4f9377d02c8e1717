"""`fadecast.read`, and the `Logs` that it returns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.log_input import TableOrPath, load_input
from fadecast.jobs.api.output import to_frame
from fadecast.jobs.ingest.in_memory import LoadedInbox

if TYPE_CHECKING:
    import pandas as pd


class Logs:
    """The result of `fadecast.read`: cycler logs that have been read, checked and split into cycles.

    Each attribute is a pandas DataFrame. docs/tables.md explains its columns, under the table of the same name. The
    column `run_id` is left out.

    Example:
        >>> logs = fadecast.read("logs/")
        >>> logs.files[["path", "status", "reason"]]
    """

    def __init__(self, loaded: LoadedInbox) -> None:
        """Wrap what ingest has loaded. Use `fadecast.read` to make one."""
        self._loaded = loaded
        self._tables = loaded.tables()

    @cached_property
    def cycles(self) -> "pd.DataFrame":
        """A row for each cell and cycle, with its kind, capacities, energies and resistance."""
        return to_frame(self._tables.cycles)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        """A row for each cell, with its values from `cells.csv`, and the kind of cycle that its SOH is measured on."""
        return to_frame(self._tables.cells)

    @cached_property
    def discharge_curves(self) -> "pd.DataFrame":
        """A row for each full discharge, with the charge discharged so far at each of 50 evenly spaced voltages."""
        return to_frame(self._tables.discharge_curves)

    @cached_property
    def measurements(self) -> "pd.DataFrame":
        """Every sample of the raw logs. If the logs exceed 128 MiB in all, they are read again on first access."""
        return to_frame(self._loaded.measurements())

    @cached_property
    def files(self) -> "pd.DataFrame":
        """A row for each file, with its status, and the reason if it was not loaded."""
        return to_frame(self._tables.files)

    @cached_property
    def findings(self) -> "pd.DataFrame":
        """Every fault found, and every repair or guess made, as in `quality_findings`."""
        return to_frame(self._tables.findings)

    def __repr__(self) -> str:
        """Return the numbers of files, cells and cycles."""
        tables = self._tables
        return f"<Logs: {len(tables.files):,} files, {len(tables.cells):,} cells, {len(tables.cycles):,} cycles>"


def read(path: TableOrPath, **ingest: Any) -> Logs:
    """Read cycler logs into cycles, exactly as a nightly run would, and store nothing.

    Args:
        path: A file, a folder or a zip archive of logs, or a pandas, Polars or Arrow table.
        **ingest: Settings such as `timezone="Europe/Berlin"`. docs/fadecast.toml lists them in its section [ingest].

    Returns:
        A `Logs`, which holds the cycles, cells, samples and findings. Its `files` says what became of each file.

    Raises:
        FadecastError: If nothing there can be read, or a setting is wrong.

    Example:
        >>> logs = fadecast.read("logs/")
        >>> logs.cycles[["cell_id", "cycle", "discharge_capacity_ah"]]
    """
    return Logs(load_input(path, None, settings_from(ingest)))
