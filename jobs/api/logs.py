"""`fadecast.read`"""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.sources import Source, read_source, to_frame

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Logs:
    """Cycler logs, read and checked. Each DataFrame has the columns of the table of its name."""

    cycles: "pd.DataFrame" = field(repr=False)
    cells: "pd.DataFrame" = field(repr=False)
    discharge_curves: "pd.DataFrame" = field(repr=False)
    measurements: "pd.DataFrame" = field(repr=False)
    files: "pd.DataFrame" = field(repr=False)
    findings: "pd.DataFrame" = field(repr=False)
    """Every fault, repair and guess, as in `quality_findings`."""


def read(path: Source, **ingest: Any) -> Logs:
    """Reads a file or a folder of cycler logs as a night would, and stores nothing.

    Keywords are settings of [ingest], such as `timezone="Europe/Berlin"`.
    Raises `FadecastError` if nothing in it can be read. Otherwise, `files` says what became of each file.
    """
    tables = read_source(path, None, settings_from(ingest), measurements=True)
    return Logs(**{table.name: to_frame(getattr(tables, table.name)) for table in fields(Logs)})
