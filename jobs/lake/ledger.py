"""The `runs` table as the lake's commit point: its newest row names the version of every other table."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from fadecast.infra.storage import Location
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.delta import DeltaLog, OvertakenError
from fadecast.jobs.lake.parquet_files import TableReader, TableWriter
from fadecast.jobs.lake.run_kinds import kind_of
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import BusyError
from fadecast.schemas.tables.runs import RUNS


@dataclass(frozen=True)
class LakeState:
    """What one commit of `runs` recorded."""

    runs: dict[str, Row]
    """Every row of `runs` by its id, in the order of their last commits."""
    table_versions: dict[str, int]

    @classmethod
    def read(cls, log: DeltaLog | None) -> "LakeState":
        """Reads the version of `runs` at which `log` stands. Without a log, the lake is empty."""
        if log is None:
            return cls({}, {})
        rows = TableReader(RUNS, log.folder, tuple(log.data_files())).read().sort_by("commit_number").to_pylist()
        return cls({run["run_id"]: run for run in rows}, json.loads(rows[-1]["table_versions"]) if rows else {})


class Ledger:
    def __init__(self, root: Location, recovered: LakeState | None = None) -> None:
        """Opens the newest commit. If its file is damaged, `recovered` says what it held."""
        self._folder = root / RUNS.name
        self.log = DeltaLog.newest(RUNS, self._folder)
        self._files = self.log.data_files() if self.log else []
        state = recovered or LakeState.read(self.log)
        self.runs, self._table_versions = dict(state.runs), state.table_versions

    @property
    def head(self) -> Row | None:
        return max(self.runs.values(), key=lambda run: run["commit_number"], default=None)

    @property
    def table_versions(self) -> dict[str, int]:
        return dict(self._table_versions)

    def take_over(self, run_id: str, step: str | None = None) -> None:
        """Raises BusyError if another run, or another branch of this one, is writing the lake.

        A retry displaces its own earlier attempt, which may be hanging or have died on another machine.
        """
        holder = self.head
        if holder is None or holder["claim"] is None:
            return
        claim = Claim.from_json(holder["claim"])
        is_other_branch = holder["step"] != step and claim.is_of_another_process_here and not claim.is_void
        if holder["run_id"] == run_id and not is_other_branch:
            return
        self.require_free()
        holder.update(claim=None, state="failed", error=f"Its process stopped during {holder['step']}.")

    def require_free(self) -> None:
        """Raises BusyError if any process is writing the lake."""
        holder = self.head
        if holder and holder["claim"] and not (claim := Claim.from_json(holder["claim"])).is_void:
            until = datetime.fromtimestamp(claim.expires, UTC)
            raise BusyError(
                f"Run {holder['run_id']} is writing the lake (process {claim.pid} on {claim.host}). "
                f"Try again when it has ended; its claim lapses by {until:%Y-%m-%d %H:%M} UTC."
            )

    def require_unchanged(self) -> None:
        newest = DeltaLog.newest(RUNS, self._folder)
        if newest and self.log and newest.version != self.log.version:
            raise OvertakenError("Another run has taken over the lake, so this one stops. Nothing of it is lost.")

    def record(self, run: Row, others: dict[str, Row], table_versions: dict[str, int], claim: Claim | None) -> None:
        """The atomic commit after which readers see `table_versions`, and `runs` holds `run` and `others`."""
        versions = json.dumps(table_versions, sort_keys=True)
        if run["forecast_at"] != self.runs.get(run["run_id"], {}).get("forecast_at"):
            run["forecast_versions"] = versions
        row: Row = run | {
            "commit_number": self.head["commit_number"] + 1 if self.head else 1,
            "table_versions": versions,
            "claim": claim.to_json() if claim else None,
            "updated_at": datetime.now(UTC),
        }
        runs = {run_id: each | {"kind": kind_of(each)} for run_id, each in (others | {row["run_id"]: row}).items()}
        self.log = self.log or DeltaLog.create(RUNS, self._folder)
        file = TableWriter(RUNS, self._folder).write(RUNS.from_rows(runs.values()))
        self.log.commit([file], self._files, note=versions)  # The note outlives damage to the file.
        self.runs, self._files, self._table_versions = runs, [file], dict(table_versions)
