"""The `models` table and the model folders that it names."""

from dataclasses import dataclass

from infra.storage import Location
from jobs.lake import Snapshot, Writer
from jobs.lake.snapshot import Row
from lstm.folder import from_files, to_files
from lstm.model import Model
from schemas.errors import FadecastError, UsageError
from schemas.settings import Settings
from schemas.tables.models import MODELS


@dataclass(frozen=True)
class Registry:
    root: Location
    rows: list[Row]
    """Oldest first."""

    @classmethod
    def of(cls, lake: Snapshot, settings: Settings) -> "Registry":
        rows = sorted(lake.rows(MODELS), key=lambda row: row["model_version"])
        return cls(Location(settings.stored("models")), rows)

    @property
    def current(self) -> int | None:
        return next((row["model_version"] for row in self.rows if row["is_current"]), None)

    @property
    def next_version(self) -> int:
        return int(self.rows[-1]["model_version"]) + 1 if self.rows else 1

    def require_current(self) -> int:
        if self.current is None:
            raise UsageError("No model has been trained yet. Run `fadecast run INBOX` first, or check --home.")
        return self.current

    def row(self, version: int) -> Row:
        for row in self.rows:
            if row["model_version"] == version:
                return row
        raise UsageError(f"There is no model {version}. `fadecast models list` shows those there are.")

    def folder(self, version: int) -> Location:
        return self.root / str(version)

    def load(self, version: int) -> Model:
        folder = self.folder(version)
        try:
            return from_files({file.name: file.read_bytes() for file in folder.children() if not file.is_folder()})
        except FadecastError as error:
            raise FadecastError(f"Cannot use model {version} in {folder}. {error}") from None

    def load_if_sound(self, version: int | None) -> Model | None:
        try:
            return None if version is None else self.load(version)
        except FadecastError:
            return None

    def add(self, writer: Writer, model: Model, row: Row) -> None:
        """The folder comes first: until the row is saved, nothing refers to it."""
        folder = self.folder(row["model_version"])
        folder.remove()
        for name, content in to_files(model).items():
            (folder / name).write_bytes(content)
        earlier = [other | {"is_current": other["is_current"] and not row["is_current"]} for other in self.rows]
        writer.replace(MODELS, MODELS.from_rows([*earlier, row]))

    def promote(self, writer: Writer, version: int) -> None:
        chosen = self.row(version)
        self.load(version)
        by_hand = {"is_current": True, "promoted": True, "reason": f"{chosen['reason']} Promoted by hand."}
        rows = [row | (by_hand if row is chosen else {"is_current": False}) for row in self.rows]
        writer.replace(MODELS, MODELS.from_rows(rows))
