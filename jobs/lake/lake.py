"""The entry to the lake, for reading and for writing."""

import json
from datetime import UTC, date, datetime
from typing import Any, Self, cast

from fadecast.infra.storage import Location
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.run_rows import RunRow
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.transaction import Transaction
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.runs import RUNS

FORMAT_VERSION = 1
FORMAT_FILE = "format.json"


class Lake:
    """A folder of Delta tables. It is created by the first transaction."""

    def __init__(self, root: Location, claim_hours: float = 1) -> None:
        """Open the lake at `root`, and raise if a newer release wrote it.

        A transaction's claim on the lake lapses `claim_hours` after its last commit.
        """
        self.root = root
        self._claim_hours = claim_hours
        if self.exists():
            self._require_known_format()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Open the lake that the settings name."""
        return cls(Location(settings.storage_uri("lake")), settings.storage.claim_hours)

    def exists(self) -> bool:
        """Return whether the lake has been created."""
        return (self.root / FORMAT_FILE).exists()

    def require(self) -> Self:
        """Return this lake, or raise UsageError if it has not been created yet."""
        if not self.exists():
            raise UsageError(f"There is no lake at {self.root}. Run `fadecast run INBOX` first, or check --home.")
        return self

    def snapshot(self) -> Snapshot:
        """Return a read-only view of every table as of the newest commit."""
        ledger = Ledger(self.root)
        return Snapshot(self.root, ledger.all_versions)

    def begin(self, run_id: str, run_date: date, ledger: Ledger | None = None, /, **run_changes: Any) -> Transaction:
        """Claim the lake for a new or resumed run, and return its transaction.

        Args:
            run_id: The run. It gets a row in `runs` if it has none.
            run_date: The day that the run is for.
            ledger: A ledger that was opened earlier, to fail if anyone has committed since.
            **run_changes: Values for the run's row, by column, which are committed with the claim.

        Raises:
            BusyError: Another process holds the claim.
            OvertakenError: Another process has committed since the ledger was opened.
        """
        if not self.exists():
            (self.root / FORMAT_FILE).write_bytes(json.dumps({"format_version": FORMAT_VERSION}).encode())
        ledger = ledger or Ledger(self.root)
        ledger.take_over(run_id, run_changes.get("step"))
        new_run = dict.fromkeys(RUNS.schema.names) | {
            "run_id": run_id,
            "state": "running",
            "started_at": datetime.now(UTC),
            "versions_read": json.dumps(ledger.table_versions),
        }
        run = {**ledger.runs.get(run_id, new_run), "run_date": run_date, **run_changes}
        return Transaction(self.root, ledger, cast(RunRow, run), self._claim_hours)

    def _require_known_format(self) -> None:
        """Raise if the lake's format file is damaged, or names a version that this release cannot read."""
        marker = self.root / FORMAT_FILE
        try:
            version = int(json.loads(marker.read_bytes())["format_version"])
        except (ValueError, KeyError, TypeError):
            raise FadecastError(f"{marker} is damaged. Restore it from a backup.") from None
        if version > FORMAT_VERSION:
            raise FadecastError(
                f"The lake at {self.root} has format {version}, and this fadecast reads up to {FORMAT_VERSION}. "
                "Upgrade fadecast; the lake has not been touched."
            )
