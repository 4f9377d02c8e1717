"""Proves that Spark's tasks can write and commit a Delta table in storage, and measures their speed."""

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

PROBE = Table("probe", "One row, written by a task.", (Column("host", "text", ""), Column("speed", "real", "")))


def probe(settings: Settings, say: Callable[[str], None]) -> None:
    context = start_session(settings, "probe").sparkContext
    scratch = Location(settings.storage_uri(f"probe-{uuid.uuid4().hex}"))
    folders = [scratch / str(task) for task in range(context.defaultParallelism)]
    try:
        context.parallelize([0], 1).foreach(_import_tensorflow)
        context.parallelize(folders, len(folders)).foreach(_write_and_commit)
        rows = [row for folder in folders for row in _read(folder)]
    finally:
        scratch.remove()
    if len(rows) != len(folders):
        raise FadecastError(f"{len(folders)} tasks committed to {scratch}, but the driver read {len(rows)} rows.")
    hosts = {row["host"] for row in rows}
    if settings.spark.on_yarn:
        speeds = {host: statistics.median(row["speed"] for row in rows if row["host"] == host) for host in hosts}
        record_node_speeds(settings, speeds)
    say(f"{len(rows)} tasks on {', '.join(sorted(hosts))} each wrote and committed a Delta table.")


def _import_tensorflow(_: int) -> None:
    """Loads TensorFlow, which is the first thing to fail on a node with an older C library or processor than ours."""
    trial = subprocess.run([sys.executable, "-c", "import tensorflow"], capture_output=True, text=True)
    if trial.returncode:
        raise RuntimeError(f"TensorFlow does not load on {socket.gethostname()}: {first_error(trial.stderr)}")


def _write_and_commit(folder: Location) -> None:
    host = os.environ.get("NM_HOST") or socket.gethostname()  # The name by which YARN knows the node.
    log = DeltaLog.create(PROBE, folder)
    log.commit([TableWriter(PROBE, folder).write(PROBE.from_rows([{"host": host, "speed": measure_core_speed()}]))], [])


def _read(folder: Location) -> list[Row]:
    return list(TableReader(PROBE, folder, tuple(DeltaLog(PROBE, folder).data_files())).read().to_pylist())
