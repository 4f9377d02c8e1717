"""One table's Delta log: the only code that calls the `deltalake` package."""

import json
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from fadecast.infra.storage import Location
from fadecast.jobs.lake.delta_address import LOG_FOLDER, DeltaAddress
from fadecast.jobs.lake.parquet_files import ATTEMPT_PREFIX, BOUNDED_COLUMNS, DataFile, sort_by_cell
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError

# Without retries, a writer that another has overtaken fails instead of writing on top of it.
NO_RETRIES = CommitProperties(max_commit_retries=0)
# Automatic clean-up could delete the log of a version that `runs` still names.
KEEP_LOGS = PostCommitHookProperties(cleanup_expired_logs=False)
CONFIGURATION = {
    "delta.checkpointInterval": "20",
    "delta.enableExpiredLogCleanup": "false",
    # A checkpoint forgets when older files went out of use. Until maintenance sets the retention, it forgets none.
    "delta.deletedFileRetentionDuration": "interval 3650 days",
}
RETENTIONS = ("delta.logRetentionDuration", "delta.deletedFileRetentionDuration")
MIN_RETENTION_HOURS = 7 * 24
EMPTY_VERSION = 0  # The version that creates a table, with no rows.
NOTE_KEY = "fadecast.note"
VACUUM_COMMITS = ("VACUUM START", "VACUUM END")
# Far longer than a commit takes, and shorter than HDFS's lease of a minute.
ABANDONED_AFTER_S = 30
# `deltalake` gives each cause of an error a line of its own, behind a coloured arrow.
CAUSE_MARK = re.compile(r"\s*(\x1b\[[\d;]*m)*↳(\x1b\[[\d;]*m)*")


class OvertakenError(FadecastError):
    """Another writer has committed since this one last did."""


class DeltaLog:
    """One table's Delta log, open at one version. A commit succeeds only if that is still the newest."""

    def __init__(self, table: Table, folder: Location, version: int | None = None) -> None:
        """Open the table in `folder` at `version`, or by default at the newest."""
        self.table = table
        self.folder = folder
        self._address = DeltaAddress(folder)
        with self._translate_errors():
            self._delta = _open_table(self._address, version)

    @classmethod
    def newest(cls, table: Table, folder: Location) -> "DeltaLog | None":
        """Open the table at its newest version, or return None if it has not been created."""
        try:
            return cls(table, folder) if (folder / LOG_FOLDER).exists() else None
        except FadecastError as error:
            if isinstance(error.__cause__, TableNotFoundError):  # Its creation was cut short.
                return None
            raise

    @classmethod
    def create(cls, table: Table, folder: Location) -> "DeltaLog":
        """Create the table unless it exists, and return its log at the empty first version."""
        folder.make_folder()
        address = DeltaAddress(folder)
        try:
            DeltaTable.create(
                address.uri, table.schema, mode="ignore", description=table.meaning, configuration=CONFIGURATION,
                storage_options=address.storage_options,
            )  # fmt: skip
        except (DeltaError, OSError) as error:
            raise FadecastError(
                f"Cannot create the table {folder}: {_on_one_line(error)}. Check that it can be written."
            ) from error
        return cls(table, folder, EMPTY_VERSION)

    @property
    def version(self) -> int:
        """The version that is open."""
        return self._delta.version()

    def data_files(self) -> list[DataFile]:
        """Return the Parquet files of the open version, ordered by cell."""
        with self._translate_errors():
            actions = pa.table(self._delta.get_add_actions(flatten=True)).to_pylist()
        return sort_by_cell(map(_parse_add_action, actions))

    def commit(self, add: Collection[DataFile], remove: Collection[DataFile], note: str | None = None) -> None:
        """Add and remove files in one Delta commit, after checking that each added file is whole.

        `note` is kept in the log itself, so it survives damage to the data files.
        """
        for file in add:  # `deltalake` would commit a missing or unfinished file.
            location = self.folder / file.path
            if not location.exists() or location.size() != file.bytes:
                raise FadecastError(f"The new file {location} is missing or cut short. Run the step again.")
        self._write_commit(add, remove, note)

    def newest_note(self) -> str | None:
        """Return the note of the newest commit that changed the table's rows, if it was given one."""
        with self._translate_errors():
            history = self._delta.history()
        newest_write = next((commit for commit in history if commit.get("operation") == "WRITE"), {})
        return newest_write.get(NOTE_KEY)

    def _write_commit(self, add: Collection[DataFile], remove: Collection[DataFile], note: str | None = None) -> None:
        """Write a Delta commit that adds and removes these files, without checking that they exist."""
        properties = CommitProperties(max_commit_retries=0, custom_metadata={NOTE_KEY: note} if note else None)
        now_ms = int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [
            *(AddAction(file.path, file.bytes, {}, now_ms, True, _statistics_json(file)) for file in add),
            *(RemoveAction(file.path, True, now_ms, file.bytes, {}) for file in remove),
        ]
        self._add_new_columns()
        with self._next_version():
            self._delta.create_write_transaction(
                actions, "append", self._delta.schema(), commit_properties=properties,
                post_commithook_properties=KEEP_LOGS,
            )  # fmt: skip

    def restore(self, version: int) -> None:
        """Commit a new version with the files of `version`, if they differ, even if one has since gone missing."""
        wanted = set(DeltaLog(self.table, self.folder, version).data_files())
        present = set(self.data_files())
        if wanted != present:
            self._write_commit(wanted - present, present - wanted)

    def set_retention(self, hours: int) -> None:
        """Set for how long the log keeps its entries and remembers removed files: `hours`, but at least a week."""
        wanted = dict.fromkeys(RETENTIONS, f"interval {max(hours, MIN_RETENTION_HOURS)} hours")
        if not wanted.items() <= self._delta.metadata().configuration.items():
            with self._next_version():
                self._delta.alter.set_table_properties(wanted, commit_properties=NO_RETRIES)

    def vacuum(self, retention_hours: int) -> int:
        """Delete unused files and log entries older than the retention, and empty folders. Return the file count."""
        self._address.link_data_files()
        with self._translate_errors():
            # The log goes first. A vacuum adds versions, and a checkpoint at one of those would let the clean-up
            # delete the version that `runs` still names.
            self._delta.create_checkpoint()
            self._delta.cleanup_metadata()
            deleted = self._delta.vacuum(
                retention_hours, dry_run=False, enforce_retention_duration=False, full=True,
                commit_properties=NO_RETRIES, post_commithook_properties=KEEP_LOGS,
            )  # fmt: skip
        for subfolder in self.folder.children():
            if subfolder.name.startswith(ATTEMPT_PREFIX) and not subfolder.children():
                subfolder.remove()
        return len(deleted)

    def _add_new_columns(self) -> None:
        """Add to the stored schema any columns that a later release has added to the contract. Older rows get nulls."""
        stored = {field.name for field in self._delta.schema().fields}
        new = [field.with_nullable(True) for field in self.table.schema if field.name not in stored]
        if new:
            with self._next_version():
                fields = Schema.from_arrow(pa.schema(new)).fields
                self._delta.alter.add_columns(
                    fields, commit_properties=NO_RETRIES, post_commithook_properties=KEEP_LOGS
                )

    @contextmanager
    def _next_version(self) -> Iterator[None]:
        """Wrap a block that writes one Delta commit: clear stale commit files first, and open the new version after."""
        version = self.version + 1
        self._remove_abandoned_commit_files()
        with self._translate_errors():
            yield
            self._delta.load_as_version(version)

    def _remove_abandoned_commit_files(self) -> None:
        """Delete temporary commit files that a killed writer left on HDFS, which would block later commits."""
        if not self.folder.is_hdfs:
            return
        log = self.folder / LOG_FOLDER
        for entry in log.walk():
            if ".json.tmp." in entry.path and time.time() - entry.modified > ABANDONED_AFTER_S:
                (log / entry.path).remove()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn the errors that `deltalake` raises in the block into one-line errors that name cause and fix."""
        try:
            yield
        except CommitFailedError as error:
            raise OvertakenError(
                f"Another run wrote `{self.table.name}` in the meantime, so this one stops. Run it again afterwards."
            ) from error
        except DeltaError as error:
            raise FadecastError(
                f"Cannot use the table {self.folder}: {_on_one_line(error)}. "
                "Check its disk and permissions, or restore a backup."
            ) from error
        except OSError as error:
            if error.errno:  # It comes from Python, and is on one line.
                raise
            raise type(error)(_on_one_line(error)) from error


def _on_one_line(error: Exception) -> str:
    """Return an error of `deltalake` as one line, since an alert shows only the last line that a command prints."""
    return " ".join(CAUSE_MARK.sub(":", str(error)).split())


def _open_table(address: DeltaAddress, version: int | None) -> DeltaTable:
    """Open the table at `version`, or at the newest version if that is None.

    If the log entry of `version` is gone and the next commits are those of a vacuum, one of them is opened instead,
    since a vacuum changes no rows. Maintenance in fadecast 0.1 could delete the entry and then fail before it recorded
    the vacuum's version in `runs`.
    """
    open_table = partial(DeltaTable, address.uri, storage_options=address.storage_options)
    try:
        return open_table(version=version)
    except DeltaError:
        if version is None:
            raise
        operations = {commit["version"]: commit.get("operation") for commit in open_table().history()}
        for later, operation in enumerate(VACUUM_COMMITS, version + 1):
            if operations.get(later) == operation:
                with suppress(DeltaError):
                    return open_table(version=later)
        raise


def _statistics_json(file: DataFile) -> str:
    """Return the file's row count and column bounds as the JSON that Delta stores with an added file."""
    smallest = {column: low for column, (low, _) in file.bounds.items()}
    largest = {column: high for column, (_, high) in file.bounds.items()}
    return json.dumps({"numRecords": file.rows, "minValues": smallest, "maxValues": largest})


def _parse_add_action(action: dict[str, Any]) -> DataFile:
    """Return the file that one flattened `add` action of a Delta log describes."""
    bounds = {}
    for column in BOUNDED_COLUMNS:
        smallest = action.get(f"min.{column}")
        largest = action.get(f"max.{column}")
        if smallest is not None and largest is not None:
            bounds[column] = (smallest, largest)
    return DataFile(action["path"], action["num_records"], action["size_bytes"], bounds)
