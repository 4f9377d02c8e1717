"""The Delta tables, and the one way to change them together."""

from fadecast.jobs.lake.draft import Draft
from fadecast.jobs.lake.files import DataFile, Staging, TableReader
from fadecast.jobs.lake.lake import Lake
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.writer import Writer

__all__ = ["DataFile", "Draft", "Lake", "Snapshot", "Staging", "TableReader", "Writer"]
