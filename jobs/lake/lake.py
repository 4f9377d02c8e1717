"""Opens the lake for reading or writing."""

import json
from datetime import UTC, date, datetime
from typing import Any

from fadecast.infra.storage import Location
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.transaction import Transaction
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.runs import RUNS

FORMAT_VERSION = 1
FORMAT_FILE = "format.json"


class Lake:
    def __init__(self, root: Location, claim_hours: float = 1) -> None:
        self.root, self._claim_hours = root, claim_hours
        if self.exists():
            self._require_known_format()

    @classmethod
    def of(cls, settings: Settings) -> "Lake":
        return cls(Location(settings.storage_uri("lake")), settings.storage.claim_hours)

    def exists(self) -> bool:
        return (self.root / FORMAT_FILE).exists()

    def require(self) -> "Lake":
        """For commands that need something loaded."""
        if not self.exists():
            raise UsageError(f"There is no lake at {self.root}. Run `fadecast run INBOX` first, or check --home.")
        return self

    def snapshot(self) -> Snapshot:
        """Every table as of the last commit of `runs`, whatever is written meanwhile."""
        ledger = Ledger(self.root)
        return Snapshot(self.root, ledger.table_versions | ({RUNS.name: ledger.log.version} if ledger.log else {}))

    def begin(self, run_id: str, run_date: date, ledger: Ledger | None = None, /, **changes: Any) -> Transaction:
        """Makes this process the only writer, on behalf of a new or resumed run with `changes` to its row.

        Given a `ledger` that was opened earlier, it fails if anyone has written the lake since.
        """
        if not self.exists():
            (self.root / FORMAT_FILE).write_bytes(json.dumps({"format_version": FORMAT_VERSION}).encode())
        ledger = ledger or Ledger(self.root)
        ledger.take_over(run_id, changes.get("step"))
        fresh = dict.fromkeys(RUNS.schema.names) | {
            "run_id": run_id,
            "state": "running",
            "started_at": datetime.now(UTC),
            "versions_read": json.dumps(ledger.table_versions),
        }
        run = ledger.runs.get(run_id, fresh) | {"run_date": run_date, **changes}
        return Transaction(self.root, ledger, run, self._claim_hours)

    def _require_known_format(self) -> None:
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
