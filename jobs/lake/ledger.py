"""The `runs` table as the lake's commit point.

Delta has no transaction across tables. So the newest row of `runs` names the version of every other table, and readers
open those versions. One Delta commit to `runs` thus changes all tables at once. The same row holds the claim.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from fadecast.infra.storage import Location
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.delta import DeltaLog, OvertakenError
from fadecast.jobs.lake.parquet_files import TableReader, TableWriter
from fadecast.jobs.lake.run_kinds import kind_of
from fadecast.jobs.lake.run_rows import RunRow
from fadecast.schemas.errors import BusyError
from fadecast.schemas.tables.runs import RUNS


@dataclass(frozen=True)
class LakeState:
    """What one commit of `runs` recorded."""

    runs: dict[str, RunRow]
    """Every row of `runs` by its id, in the order of their last commits."""
    table_versions: dict[str, int]
    """The Delta version of each other table, by name."""

    @classmethod
    def read(cls, log: DeltaLog | None) -> Self:
        """Read the version of `runs` that `log` has open. Without a log, return the state of an empty lake."""
        if log is None:
            return cls({}, {})
        rows = TableReader(RUNS, log.folder, tuple(log.data_files())).read().sort_by("commit_number").to_pylist()
        table_versions = json.loads(rows[-1]["table_versions"]) if rows else {}
        return cls({run["run_id"]: run for run in rows}, table_versions)


class Ledger:
    """The `runs` table at the version that was newest when it was opened, or that it has itself committed since.

    Attributes:
        log: The table's Delta log, or None before the first commit.
        runs: Every row, by run id.
        table_versions: The committed Delta version of each other table, by name.
    """

    def __init__(self, root: Location, recovered: LakeState | None = None) -> None:
        """Open the newest commit of the lake at `root`. If its data file is damaged, `recovered` gives what it held."""
        self._folder = root / RUNS.name
        self.log = DeltaLog.newest(RUNS, self._folder)
        self._files = self.log.data_files() if self.log else []
        state = recovered or LakeState.read(self.log)
        self.runs = dict(state.runs)
        self.table_versions = dict(state.table_versions)

    @property
    def newest_run(self) -> RunRow | None:
        """The row of the run that committed last, which is the only one that can hold the claim."""
        return max(self.runs.values(), key=lambda run: run["commit_number"], default=None)

    @property
    def all_versions(self) -> dict[str, int]:
        """The committed Delta version of each table by name, including `runs` itself."""
        version_of_runs = {RUNS.name: self.log.version} if self.log else {}
        return self.table_versions | version_of_runs

    def take_over(self, run_id: str, step: str | None = None) -> None:
        """Check that this step of this run may claim the lake, and mark a dead holder's run as failed in memory.

        A retry displaces its own earlier attempt, which may be hanging or have died on another machine.

        Raises:
            BusyError: Another run, or a live process of this run that is at another step, is writing the lake.
        """
        holder = self.newest_run
        if holder is None or holder["claim"] is None:
            return
        claim = Claim.from_json(holder["claim"])
        is_parallel_step = holder["step"] != step and claim.is_of_other_local_process and not claim.is_void
        if holder["run_id"] == run_id and not is_parallel_step:
            return
        self.require_free()
        holder.update({"claim": None, "state": "failed", "error": f"Its process stopped during {holder['step']}."})

    def require_free(self) -> None:
        """Raise BusyError if any process holds a valid claim on the lake."""
        holder = self.newest_run
        if holder is None or holder["claim"] is None:
            return
        claim = Claim.from_json(holder["claim"])
        if not claim.is_void:
            until = datetime.fromtimestamp(claim.expires, UTC)
            raise BusyError(
                f"Run {holder['run_id']} is writing the lake (process {claim.pid} on {claim.host}). "
                f"Try again when it has ended; its claim lapses by {until:%Y-%m-%d %H:%M} UTC."
            )

    def require_unchanged(self) -> None:
        """Raise OvertakenError if another process has committed to `runs` since this ledger last read or wrote it."""
        newest = DeltaLog.newest(RUNS, self._folder)
        if newest and self.log and newest.version != self.log.version:
            raise OvertakenError(
                "Another run has taken over the lake, so this one stops. What it had committed is kept."
            )

    def commit(
        self, run: RunRow, all_runs: dict[str, RunRow], table_versions: dict[str, int], claim: Claim | None
    ) -> None:
        """Rewrite `runs` in one atomic Delta commit, after which readers see the tables at `table_versions`.

        Args:
            run: The row of the committing run. If it has new forecasts, its `forecast_versions` is set in place.
            all_runs: The rows that the table is to hold, by id. `run` is added, or replaces its own.
            table_versions: The version of each other table, by name.
            claim: The claim to record, or None to release the lake.
        """
        versions_json = json.dumps(table_versions, sort_keys=True)
        stored = self.runs.get(run["run_id"])
        if run["forecast_at"] != (stored["forecast_at"] if stored else None):
            run["forecast_versions"] = versions_json
        previous = self.newest_run
        rows = {run_id: row.copy() for run_id, row in (all_runs | {run["run_id"]: run}).items()}
        rows[run["run_id"]].update(
            {
                "commit_number": previous["commit_number"] + 1 if previous else 1,
                "table_versions": versions_json,
                "claim": claim.to_json() if claim else None,
                "updated_at": datetime.now(UTC),
            }
        )
        for row in rows.values():
            row["kind"] = kind_of(row).value

        self.log = self.log or DeltaLog.create(RUNS, self._folder)
        file = TableWriter(RUNS, self._folder).write(RUNS.from_rows(rows.values()))
        self.log.commit([file], self._files, note=versions_json)  # The note outlives damage to the file.
        self.runs = rows
        self.table_versions = dict(table_versions)
        self._files = [file]
