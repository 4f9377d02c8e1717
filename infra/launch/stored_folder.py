"""Storage as the flat folder that training writes checkpoints and event files to."""

from dataclasses import dataclass

from fadecast.infra.storage import Location


@dataclass(frozen=True)
class StoredFolder:
    location: Location

    def names(self) -> list[str]:
        """Leaves out the hidden drafts of writes in progress."""
        return [child.name for child in self.location.children() if not child.name.startswith(".")]

    def read(self, name: str) -> bytes:
        return (self.location / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        (self.location / name).write_bytes(content)

    def remove(self, name: str) -> None:
        (self.location / name).remove()
