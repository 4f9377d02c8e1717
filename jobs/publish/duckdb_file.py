"""Publishes to a DuckDB file. Each night gets a new file in a folder of its own, and the known name links to it.

DuckDB goes by a file's real path. Were one path used every night, a process with any connection still open would get
the old night on each new connection too, and a tool that writes to the old file would leave a write-ahead log that
DuckDB replays into the new one.
"""

import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from fadecast.jobs.lake.damage import explain_damage
from fadecast.jobs.publish.contents import Contents
from fadecast.schemas import ddl
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.runs import DAILY_RUNS
from fadecast.schemas.views import VIEWS

# BI drivers lag behind DuckDB's releases.
OLDEST_READER_VERSION = "v1.0.0"


def publish_to_duckdb(contents: Contents, path: Path) -> None:
    """Write the contents to a new DuckDB file, and point `path` at it. A reader gets the old file or the new, whole.

    Files older than the one that `path` pointed at are deleted.
    """
    nights = path.with_name(f"{path.name}.nights")
    nights.mkdir(parents=True, exist_ok=True)
    with (nights / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The record of a failed run is published without a claim on the lake.
        for folder in nights.iterdir():
            is_linked_now = folder.name == path.resolve().parent.name
            if folder.is_dir() and not is_linked_now:
                shutil.rmtree(folder, ignore_errors=True)
        file = nights / uuid.uuid4().hex / path.name
        file.parent.mkdir()
        try:
            with explain_damage(contents.lake), _path_safe_for_duckdb(file) as safe_path:
                if not contents.is_everything and path.exists():
                    shutil.copyfile(path, safe_path)
                _write_tables(contents, safe_path)
        except duckdb.Error as error:
            raise FadecastError(
                f"Cannot write {path}: {error}. The file there is untouched; correct that and publish again."
            ) from error
        with file.open("rb") as written:
            os.fsync(written.fileno())
        _switch_link(path, file)


@contextmanager
def _path_safe_for_duckdb(file: Path) -> Iterator[Path]:
    """Yield the path at which DuckDB is to write `file`: that path, or a temporary one that is moved there afterwards.

    DuckDB cuts a path at `?` to name its log, so a file whose path has one is made elsewhere.
    """
    if "?" not in str(file.resolve()):
        yield file
        return
    with tempfile.TemporaryDirectory(prefix="fadecast-publish-") as folder:
        safe_path = Path(folder, file.name.replace("?", "_"))
        yield safe_path
        shutil.move(safe_path, file)


def _write_tables(contents: Contents, file: Path) -> None:
    """Replace the contents' tables in the DuckDB file. A new file also gets every other table, empty, and the views."""
    is_new = not file.exists()
    with duckdb.connect(file, config={"storage_compatibility_version": OLDEST_READER_VERSION}) as database:
        database.execute("set enable_progress_bar = false; begin")
        for table in PUBLISHED_TABLES if is_new else contents.tables:
            name = ddl.identifier(table.name)
            database.execute(f"drop table if exists {name}; {ddl.create_table(table, with_key=table is DAILY_RUNS)}")
            database.execute(";".join(ddl.comments("table", name, table)))
        for table in contents.tables:
            for part in contents.parts(table):
                database.from_arrow(part).insert_into(table.name)
        if is_new:
            _add_views(database)
        database.execute("commit; checkpoint")


def _add_views(database: duckdb.DuckDBPyConnection) -> None:
    """Create the published views. One with a key is stored as a table, so that BI tools can see the key."""
    for view in VIEWS:
        name = ddl.identifier(view.name)
        if view.key:
            database.execute(f"{ddl.create_table(view, with_key=True)}; insert into {name} {view.sql}")
        else:
            database.execute(f"create view {name} as {view.sql}")
        database.execute(";".join(ddl.comments("table" if view.key else "view", name, view)))


def _switch_link(path: Path, file: Path) -> None:
    """Make `path` a link to `file`, atomically. Without links, as on a Windows share, move the file there."""
    link = file.with_name(f"{file.name}.link")
    try:
        link.symlink_to(file.relative_to(path.parent))
    except OSError:
        link = file
    # Older drivers do not follow the link, and keep their log beside it.
    path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
    link.replace(path)
