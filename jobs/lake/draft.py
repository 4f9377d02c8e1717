"""Drafts: uncommitted changes that are stored in a file until an audit has judged them.

An audit may run in another process than the step that it judges. So the step takes its changes out of its transaction
(`Transaction.take_draft`), and the audit puts them into its own (`Transaction.apply`), to commit or roll back.
"""

import hashlib
import time
from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel

from fadecast.infra.storage import Location
from fadecast.jobs.lake.parquet_files import DataFile
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.contract import Table
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.units import DAY_S

DRAFTS_FOLDER = "_drafts"


class DraftedTable(BaseModel):
    """What a draft does to one table."""

    files: list[DataFile]
    """All the files that the table is to hold, old and new."""
    based_on: str
    """The `hash_paths` of the files that it held before the step."""


class Draft(BaseModel):
    """The changes that one step of one run has made, and that no reader sees yet."""

    run_id: str
    step: str
    tables: dict[str, DraftedTable] = {}
    """The changed tables, by name."""
    run_changes: dict[str, Any] = {}
    """The new values in the run's row of `runs`, by column."""
    is_rejected: bool = False
    """Whether the draft has failed its audit, so that its step must run again before another audit."""

    @classmethod
    def find(cls, root: Location, run_id: str, step: str) -> Self | None:
        """Read the draft of this run and step from the lake at `root`, or return None if there is none."""
        file = _draft_file(root, run_id, step)
        return cls.model_validate_json(file.read_bytes()) if file.exists() else None

    @property
    def changed_tables(self) -> list[Table]:
        """The contracts of the tables that the draft changes."""
        return [table for table in ALL_TABLES if table.name in self.tables]

    def store(self, root: Location) -> None:
        """Write the draft to its file in the lake at `root`, replacing any earlier one of its run and step."""
        _draft_file(root, self.run_id, self.step).write_bytes(self.model_dump_json().encode())

    def is_up_to_date(self, lake: Snapshot) -> bool:
        """Return whether the draft can still be applied to the lake.

        It cannot once one of its tables has changed, or a vacuum has deleted its new files as abandoned.
        """
        for table in self.changed_tables:
            drafted = self.tables[table.name]
            present = lake.data_files(table)
            if drafted.based_on != hash_paths(present):
                return False
            new_files = set(drafted.files) - set(present)
            if not all((lake.root / table.name / file.path).exists() for file in new_files):
                return False
        return True


def remove_draft(root: Location, run_id: str, step: str) -> None:
    """Delete the stored draft of this run and step, if there is one."""
    _draft_file(root, run_id, step).remove()


def remove_drafts_older_than(root: Location, days: float) -> None:
    """Delete the drafts that were stored more than `days` ago. One stays behind if its audit fails or never runs."""
    folder = root / DRAFTS_FOLDER
    if not folder.exists():
        return
    for entry in folder.walk():
        if time.time() - entry.modified > days * DAY_S:
            (folder / entry.path).remove()


def hash_paths(files: Collection[DataFile]) -> str:
    """Return a hash of the files' paths that does not depend on their order.

    It tells whether a table has been rewritten. The Delta version would not do, since a vacuum changes that too.
    """
    return hashlib.sha256("\n".join(sorted(file.path for file in files)).encode()).hexdigest()


def _draft_file(root: Location, run_id: str, step: str) -> Location:
    """Return where the draft of this run and step is stored."""
    return root / DRAFTS_FOLDER / f"{run_id}.{step}.json"
