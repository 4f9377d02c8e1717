"""Finds the lake's damaged files, so that the user is told their names in place of a library's error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fadecast.jobs.lake.parquet_files import RECOVERY_ADVICE, DamagedFileError, TableReader
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import ALL_TABLES

MAX_FILES_NAMED = 10


def require_undamaged(lake: Snapshot) -> int:
    """Read every file of every table, and return their number. Raise DamagedFileError if any is damaged."""
    readers = [lake.reader(table) for table in ALL_TABLES]
    _raise_if_damaged(readers)
    return sum(len(reader.files) for reader in readers)


@contextmanager
def explain_damage(lake: Snapshot, sql: str = "") -> Iterator[None]:
    """Turn an unexplained error in the block, such as Spark's or DuckDB's, into DamagedFileError if a file is damaged.

    It checks every file of the published tables. The others are large, so their files are checked only if the error
    names the file or the query `sql` names the table.
    """
    try:
        yield
    except FadecastError:
        raise
    except Exception as error:
        message = str(error)
        suspects = []
        for table in ALL_TABLES:
            reader = lake.reader(table)
            if not table.published and table.name not in sql:
                reader = reader.with_files([file for file in reader.files if file.path in message])
            suspects.append(reader)
        _raise_if_damaged(suspects)
        raise


def _raise_if_damaged(readers: Iterable[TableReader]) -> None:
    """Read all of the readers' files, and raise a DamagedFileError that names the damaged ones, if there are any."""
    descriptions = (reader.describe_damage(file) for reader in readers for file in reader.files)
    damages = [description for description in descriptions if description]
    if not damages:
        return
    sentences = damages[:MAX_FILES_NAMED]
    if len(damages) > MAX_FILES_NAMED:
        sentences.append(f"So are {len(damages) - MAX_FILES_NAMED:,} more.")
    raise DamagedFileError(" ".join([*sentences, RECOVERY_ADVICE])) from None
