"""The Delta tables, and the one way to change them together."""

from fadecast.jobs.lake.draft import Draft
from fadecast.jobs.lake.lake import Lake
from fadecast.jobs.lake.parquet_files import DataFile, TableReader, TableWriter
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.transaction import Transaction

__all__ = ["DataFile", "Draft", "Lake", "Snapshot", "TableReader", "TableWriter", "Transaction"]
