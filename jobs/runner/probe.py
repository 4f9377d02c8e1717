"""The Spark job of `fadecast doctor`, which tests the executors and measures their speed."""

import os
import socket
import statistics
import subprocess
import sys
import uuid
from collections.abc import Callable

from fadecast.infra.cluster_description import measure_core_speed, record_node_speeds
from fadecast.infra.spark import start_session
from fadecast.infra.storage import Location
from fadecast.infra.yarn.diagnostics import first_error
from fadecast.jobs.lake import TableReader, TableWriter
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.schemas.contract import Column, Row, Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

PROBE_TABLE = Table("probe", "One row, written by a task.", (Column("host", "text", ""), Column("speed", "real", "")))


def run_probe(settings: Settings, log: Callable[[str], None]) -> None:
    """Check that a task can load TensorFlow, and that a task for each slot can write and commit a Delta table.

    On YARN it also stores each node's speed for the planner.
    """
    context = start_session(settings, "probe").sparkContext
    scratch = Location(settings.storage_uri(f"probe-{uuid.uuid4().hex}"))
    folders = [scratch / str(task) for task in range(context.defaultParallelism)]
    try:
        context.parallelize([0], 1).foreach(_import_tensorflow)
        context.parallelize(folders, len(folders)).foreach(_write_and_commit)
        rows = [row for folder in folders for row in _read_probe_table(folder)]
    finally:
        scratch.remove()
    if len(rows) != len(folders):
        raise FadecastError(f"{len(folders)} tasks committed to {scratch}, but the driver read {len(rows)} rows.")
    hosts = {row["host"] for row in rows}
    if settings.spark.on_yarn:
        speeds = {host: statistics.median(row["speed"] for row in rows if row["host"] == host) for host in hosts}
        record_node_speeds(settings, speeds)
    log(f"{len(rows)} tasks on {', '.join(sorted(hosts))} each wrote and committed a Delta table.")


def _import_tensorflow(_: int) -> None:
    """Import TensorFlow in a subprocess, and raise if that fails.

    It is the first thing to fail on a node with an older C library or processor than ours.
    """
    trial = subprocess.run([sys.executable, "-c", "import tensorflow"], capture_output=True, text=True)
    if trial.returncode:
        raise RuntimeError(f"TensorFlow does not load on {socket.gethostname()}: {first_error(trial.stderr)}")


def _write_and_commit(folder: Location) -> None:
    """Create a Delta table in the folder, and commit one row with this node's name and speed."""
    host = os.environ.get("NM_HOST") or socket.gethostname()  # The name by which YARN knows the node.
    delta_log = DeltaLog.create(PROBE_TABLE, folder)
    rows = PROBE_TABLE.from_rows([{"host": host, "speed": measure_core_speed()}])
    delta_log.commit(add=[TableWriter(PROBE_TABLE, folder).write(rows)], remove=[])


def _read_probe_table(folder: Location) -> list[Row]:
    """Return the rows that a task has committed to the table in the folder."""
    files = DeltaLog(PROBE_TABLE, folder).data_files()
    return list(TableReader(PROBE_TABLE, folder, tuple(files)).read().to_pylist())
