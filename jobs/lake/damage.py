"""Finds the lake's damaged files, so that the user is told which they are and not how some library failed on them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fadecast.jobs.lake.parquet_files import WAY_BACK, DamagedFileError, DataFile, TableReader
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import ALL_TABLES

MOST_NAMED = 10


def require_undamaged(lake: Snapshot) -> int:
    """Reads every file of every table, and returns their number. Raises DamagedFileError if any is damaged."""
    readers = [lake.reader(table) for table in ALL_TABLES]
    _raise_damage(readers)
    return sum(len(reader.files) for reader in readers)


def damaged_files(lake: Snapshot, tables: Iterable[Table]) -> dict[Table, list[DataFile]]:
    """The damaged files of those tables that have any."""
    found = {table: list(filter(lake.reader(table).describe_damage, lake.data_files(table))) for table in tables}
    return {table: files for table, files in found.items() if files}


@contextmanager
def naming_damage(lake: Snapshot, sql: str = "") -> Iterator[None]:
    """Raises DamagedFileError in place of an unexplained error, such as Spark's or DuckDB's, if a file is damaged.

    The raw tables are large, so their files are read only if the error or the query names them.
    """
    try:
        yield
    except FadecastError:
        raise
    except Exception as error:
        text, suspects = str(error), []
        for table in ALL_TABLES:
            reader = lake.reader(table)
            named = [file for file in reader.files if file.path in text]
            suspects.append(reader if table.published or table.name in sql else reader.with_files(named))
        _raise_damage(suspects)
        raise


def _raise_damage(readers: Iterable[TableReader]) -> None:
    found = [damage for reader in readers for file in reader.files if (damage := reader.describe_damage(file))]
    if found:
        others = [f"So are {len(found) - MOST_NAMED:,} more."] if len(found) > MOST_NAMED else []
        raise DamagedFileError(" ".join([*found[:MOST_NAMED], *others, WAY_BACK])) from None
