"""The Delta tables in which fadecast keeps everything.

`Lake.snapshot` opens them for reading. `Lake.begin` opens a `Transaction`, which is the only way to change them.
"""

from fadecast.jobs.lake.draft import Draft
from fadecast.jobs.lake.lake import Lake
from fadecast.jobs.lake.parquet_files import DataFile, TableReader, TableWriter
from fadecast.jobs.lake.run_rows import RunRow
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.transaction import Savepoint, Transaction

__all__ = ["DataFile", "Draft", "Lake", "RunRow", "Savepoint", "Snapshot", "TableReader", "TableWriter", "Transaction"]
