"""The class with which a plug-in describes a cycler's format."""

from jobs.ingest.readers.formats import Format

__all__ = ["Format"]
