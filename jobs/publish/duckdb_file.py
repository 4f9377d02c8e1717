"""Publishes to a DuckDB file, written aside and renamed: a reader has the old file or the new."""

import os
import shutil
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa

from fadecast.jobs.lake import Snapshot
from fadecast.schemas import ddl
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.views import VIEWS

# BI drivers lag behind DuckDB's releases.
OLDEST_READER = "v1.0.0"


def publish_to_duckdb(snapshot: Snapshot, runs: pa.Table, path: Path) -> None:
    """`runs` is published in place of the snapshot's own table of that name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name}.draft-"
    for abandoned in (found for found in path.parent.iterdir() if found.name.startswith(prefix)):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as folder:
        draft = Path(folder, "draft.duckdb")
        try:
            with duckdb.connect(draft, config={"storage_compatibility_version": OLDEST_READER}) as database:
                _fill(database, snapshot, runs)
        except duckdb.Error as error:
            raise FadecastError(
                f"Cannot write {path}: {error}. The file there is untouched; correct that and publish again."
            ) from error
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        # A tool that wrote to the old file leaves a log, which DuckDB would replay into the new one.
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
        draft.replace(path)


def _fill(database: duckdb.DuckDBPyConnection, snapshot: Snapshot, runs: pa.Table) -> None:
    database.execute("set enable_progress_bar = false; begin")
    for table in PUBLISHED_TABLES:
        name = ddl.identifier(table.name)
        database.register("lake_rows", runs if table is RUNS else snapshot.reader(table).dataset())
        database.execute(f"{ddl.create_table(table, with_key=False)}; insert into {name} from lake_rows")
        database.execute(";".join(ddl.comments("table", name, table)))
    for view in VIEWS:
        name = ddl.identifier(view.name)
        database.execute(";".join([f"create view {name} as {view.sql}", *ddl.comments("view", name, view)]))
    database.execute("commit; checkpoint")
