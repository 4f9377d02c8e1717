"""A folder in storage, in the form that the trainer writes checkpoints and event files to."""

from dataclasses import dataclass

from fadecast.infra.storage import Location


@dataclass(frozen=True)
class StoredFolder:
    """A flat folder on a disk, HDFS or S3. It implements `schemas.workers.Folder`."""

    location: Location

    def names(self) -> list[str]:
        """Return the names of the files, without the hidden temporary files of writes in progress."""
        return [child.name for child in self.location.children() if not child.name.startswith(".")]

    def read(self, name: str) -> bytes:
        """Return the content of the named file."""
        return (self.location / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        """Create or replace the named file."""
        (self.location / name).write_bytes(content)

    def remove(self, name: str) -> None:
        """Delete the named file."""
        (self.location / name).remove()
