"""Recovers the lake's commit point when the newest file of `runs` is damaged."""

import json
from dataclasses import dataclass

from fadecast.infra.storage import Location
from fadecast.jobs.lake import DataFile, Snapshot
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.ledger import LakeState
from fadecast.jobs.maintain.repair.copies import readable_states
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.runs import RUNS


@dataclass(frozen=True)
class RecoveredRuns:
    """The best reconstruction of a damaged `runs` table, its damaged files, and a sentence for each loss."""

    state: LakeState
    damaged: list[DataFile]
    losses: list[str]


def recover_runs(root: Location) -> RecoveredRuns | None:
    """Reconstruct the lake's state if the newest version of `runs` is damaged. Return None if it is not.

    The rows of `runs` come from its last version that can be read. Each commit also notes the version of every other
    table in the Delta log of `runs`. Those versions are used, so that no other table is rolled back.
    """
    log = DeltaLog.newest(RUNS, root / RUNS.name)
    if log is None:
        return None
    reader = Snapshot(root, {RUNS.name: log.version}).reader(RUNS)
    damaged = [file for file in reader.files if reader.describe_damage(file)]
    if not damaged:
        return None
    version, earlier = next(readable_states(root), (0, LakeState({}, {})))
    noted = log.newest_note()
    if noted is None and not earlier.runs:
        raise FadecastError(f"No version of {log.folder} can be read, so nothing was changed. Restore a backup.")
    losses = [] if noted else _describe_rollbacks(root, earlier)
    # A run's last commit only releases its claim on the lake, so to lose just that one version loses nothing.
    if version < log.version - 1:
        last_update = max((run["updated_at"] for run in earlier.runs.values()), default=None)
        since = f"after {last_update:%Y-%m-%d %H:%M:%S} UTC" if last_update else "so far"
        losses.append(f"`runs` loses all that it recorded {since}. Those runs' forecasts leave the published history.")
    runs = {run_id: run | {"claim": None} for run_id, run in earlier.runs.items()}
    return RecoveredRuns(LakeState(runs, json.loads(noted) if noted else earlier.table_versions), damaged, losses)


def _describe_rollbacks(root: Location, earlier: LakeState) -> list[str]:
    """Return a sentence for each table that loses its last change if the lake returns to `earlier`.

    This happens only to commits of fadecast 0.2 and before, whose Delta log has no note of the tables' versions.
    """
    then = Snapshot(root, earlier.table_versions)
    losses = []
    for table in ALL_TABLES:
        newest = None if table is RUNS else DeltaLog.newest(table, root / table.name)
        if newest and set(newest.data_files()) != set(then.data_files(table)):
            rows = sum(file.rows for file in newest.data_files())
            losses.append(f"`{table.name}` loses its last change: {rows:,} rows become {then.reader(table).rows:,}.")
    return losses
