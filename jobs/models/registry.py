"""The `models` and `accuracy` tables, and the model folders that they name, for one model name at a time."""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import FadecastError, OutdatedModelError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.models import ACCURACY, FADE, MODELS

# A refitted model lies in this subfolder, and is whole once its description, which is written last, is there.
REFITTED, DESCRIPTION_FILE = "refitted", "model.json"
BY_HAND = " Promoted by hand."
VERSIONS_NAMED = 5


def model_name(row: Row) -> str:
    """Of a row of `models` or `accuracy`."""
    return str(row["model_name"] or FADE)


@dataclass(frozen=True)
class Registry:
    """The module `fadecast.lstm.NAME.folder` turns a model into files and back, with `to_files` and `from_files`."""

    name: str
    root: Location
    checkpoints: Location
    all_rows: list[Row]
    """Of every name, oldest first. Versions are numbered across names."""

    @classmethod
    def of(cls, lake: Snapshot, settings: Settings, name: str = FADE) -> "Registry":
        rows = [row | {"model_name": model_name(row)} for row in lake.rows(MODELS)]
        rows.sort(key=lambda row: row["model_version"])
        return cls(
            name, Location(settings.storage_uri("models")), Location(settings.storage_uri("checkpoints")) / name, rows
        )

    @property
    def rows(self) -> list[Row]:
        return [row for row in self.all_rows if row["model_name"] == self.name]

    @property
    def current(self) -> int | None:
        return next((row["model_version"] for row in self.rows if row["is_current"]), None)

    @property
    def pinned(self) -> int | None:
        """The current model, if no newly trained one may replace it."""
        return next((row["model_version"] for row in self.rows if row["is_current"] and row["is_pinned"]), None)

    @property
    def next_version(self) -> int:
        return int(self.all_rows[-1]["model_version"]) + 1 if self.all_rows else 1

    def require_current(self) -> int:
        if self.current is None:
            raise UsageError(f"No {self.name} model has been trained yet. Run `fadecast run INBOX`, or check --home.")
        return self.current

    def row(self, version: int) -> Row:
        for row in self.all_rows:
            if row["model_version"] == version:
                return row
        raise UsageError(f"There is no model {version}. `fadecast models list` shows those there are.")

    def folder(self, version: int) -> Location:
        return self.root / str(version)

    def load(self, version: int) -> Any:
        folder = self.folder(version)
        if (folder / REFITTED / DESCRIPTION_FILE).exists():
            folder /= REFITTED
        storing = importlib.import_module(f"fadecast.lstm.{self.row(version)['model_name']}.folder")
        try:
            return storing.from_files({f.name: f.read_bytes() for f in folder.children() if not f.is_folder()})
        except FadecastError as error:
            raise type(error)(f"Cannot use model {version} in {folder}. {error}") from None

    def is_damaged(self, version: int | None) -> bool:
        try:
            return version is not None and self.load(version) is None
        except FadecastError as error:
            return not isinstance(error, OutdatedModelError)

    def load_if_usable(self, version: int | None) -> Any:
        """None if the model is missing, damaged or in an earlier format."""
        try:
            return None if version is None else self.load(version)
        except FadecastError:
            return None

    def add(self, transaction: Transaction, model: object, row: Row, scores: Iterable[Mapping[str, Any]]) -> None:
        """Stores a model with its backtest. The folder comes first: until the row is saved, nothing refers to it."""
        self._write(self.folder(row["model_version"]), model)
        earlier = self._with_none_current(self.name) if row["is_current"] else self.all_rows
        transaction.replace(MODELS, MODELS.from_rows([*earlier, row | {"model_name": self.name}]))
        key = {"source": "backtest", "model_name": self.name, "model_version": row["model_version"]}
        transaction.replace(
            ACCURACY, ACCURACY.from_rows([*transaction.rows(ACCURACY), *({**score, **key} for score in scores)])
        )

    def add_refitted(self, version: int, model: object) -> None:
        """Stores what stands in for a model of an earlier format."""
        self._write(self.folder(version) / REFITTED, model)

    def replace_realised(self, transaction: Transaction, scores: Iterable[Row]) -> None:
        """Stores the scores of this name's published forecasts that have come due."""
        kept = [
            row for row in transaction.rows(ACCURACY) if (row["source"], model_name(row)) != ("realised", self.name)
        ]
        key = {"source": "realised", "model_name": self.name}
        transaction.replace(ACCURACY, ACCURACY.from_rows([*kept, *(score | key for score in scores)]))

    def require_model_name(self, version: int) -> Row:
        """Returns the model's row. Raises if it is another name's, since all names share one series of versions."""
        row = self.row(version)
        if row["model_name"] != self.name:
            own = ", ".join(str(other["model_version"]) for other in self.rows[-VERSIONS_NAMED:]) or "none"
            raise UsageError(
                f"Model {version} is a {row['model_name']} model, so nothing was changed. The newest {self.name} "
                f"models are: {own}. If you do mean this one, add `--model {row['model_name']}`."
            )
        return row

    def promote(self, transaction: Transaction, version: int) -> None:
        """Makes a model the current one, and pins it, so that the next night's training does not undo that."""
        chosen = self.require_model_name(version)
        self.load(version)
        reason = chosen["reason"].removesuffix(BY_HAND) + BY_HAND
        by_hand = chosen | {"is_current": True, "promoted": True, "is_pinned": True, "reason": reason}
        rows = self._with_none_current(self.name)
        transaction.replace(
            MODELS, MODELS.from_rows(by_hand if row["model_version"] == version else row for row in rows)
        )

    def unpin(self, transaction: Transaction) -> None:
        """Lets training replace the current model again."""
        rows = (row | {"is_pinned": False} if row["model_name"] == self.name else row for row in self.all_rows)
        transaction.replace(MODELS, MODELS.from_rows(rows))

    def _write(self, folder: Location, model: object) -> None:
        folder.remove()
        for file, content in importlib.import_module(f"fadecast.lstm.{self.name}.folder").to_files(model).items():
            (folder / file).write_bytes(content)

    def _with_none_current(self, name: str) -> list[Row]:
        retired = {"is_current": False, "is_pinned": False}
        return [row | retired if row["model_name"] == name else row for row in self.all_rows]
