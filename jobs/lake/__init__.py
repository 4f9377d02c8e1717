"""The Delta tables, and the one way to change them together."""

from jobs.lake.draft import Draft
from jobs.lake.files import DataFile, Staging, TableReader
from jobs.lake.lake import Lake
from jobs.lake.snapshot import Snapshot
from jobs.lake.writer import Writer

__all__ = ["DataFile", "Draft", "Lake", "Snapshot", "Staging", "TableReader", "Writer"]
