"""A step's changes, written but not yet committed. Nobody sees them until its audit has passed."""

import hashlib
import time
from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel

from fadecast.infra.storage import Location
from fadecast.jobs.lake.parquet_files import DataFile

DRAFTS_FOLDER = "_drafts"


class DraftedTable(BaseModel):
    files: list[DataFile]
    """All that the table will hold."""
    based_on: str
    """The `fingerprint` of what it held when the draft began."""


class Draft(BaseModel):
    run_id: str
    step: str
    tables: dict[str, DraftedTable] = {}
    run_changes: dict[str, Any] = {}
    """To the run's row of `runs`."""
    is_rejected: bool = False
    """Whether its step must run again before another audit."""

    @classmethod
    def find(cls, root: Location, run_id: str, step: str) -> Self | None:
        file = cls(run_id=run_id, step=step).file(root)
        return cls.model_validate_json(file.read_bytes()) if file.exists() else None

    def file(self, root: Location) -> Location:
        return root / DRAFTS_FOLDER / f"{self.run_id}.{self.step}.json"

    def store(self, root: Location) -> None:
        self.file(root).write_bytes(self.model_dump_json().encode())


def remove_drafts_older_than(root: Location, days: float) -> None:
    """A draft stays behind if its audit failed or never ran."""
    folder = root / DRAFTS_FOLDER
    for entry in folder.walk() if folder.exists() else ():
        if time.time() - entry.modified > days * 86_400:
            (folder / entry.path).remove()


def fingerprint(files: Collection[DataFile]) -> str:
    """Changes when a table's rows do. Its Delta version would also change with a vacuum."""
    return hashlib.sha256("\n".join(sorted(file.path for file in files)).encode()).hexdigest()
