"""The model registry: the `models` and `accuracy` tables, and the model folders that they name."""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self, cast

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.jobs.models.model_rows import ModelRow
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import FadecastError, OutdatedModelError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.models import ACCURACY, FADE, MODELS

# A model of an earlier format is refitted into this subfolder of its own folder.
REFITTED_FOLDER = "refitted"
# This file is written last, so a model folder that has it is complete.
DESCRIPTION_FILE = "model.json"
PROMOTED_BY_HAND = " Promoted by hand."
MAX_VERSIONS_NAMED = 5


def model_name(row: Row) -> str:
    """Return which model a row of `models` or `accuracy` is about. Rows from before there were two are `fade`."""
    return str(row["model_name"] or FADE)


@dataclass(frozen=True)
class Registry:
    """The stored versions of the fade model, or of the state model, as the lake listed them when it was opened."""

    name: str
    """`fade` or `state`."""
    root: Location
    """The folder that holds a subfolder for each version."""
    checkpoints: Location
    """The folder for this model's checkpoints while it trains."""
    all_rows: list[ModelRow]
    """The rows of `models` of every name, oldest first. Versions are numbered across names."""

    @classmethod
    def of(cls, lake: Snapshot, settings: Settings, name: str = FADE) -> Self:
        """Read the registry of the named model from the lake."""
        rows = [cast(ModelRow, row | {"model_name": model_name(row)}) for row in lake.rows(MODELS)]
        rows.sort(key=lambda row: row["model_version"])
        root = Location(settings.storage_uri("models"))
        checkpoints = Location(settings.storage_uri("checkpoints")) / name
        return cls(name, root, checkpoints, rows)

    @property
    def rows(self) -> list[ModelRow]:
        """The rows of this model's versions, oldest first."""
        return [row for row in self.all_rows if row["model_name"] == self.name]

    @property
    def current(self) -> int | None:
        """The version that nights forecast with, if there is one."""
        return next((row["model_version"] for row in self.rows if row["is_current"]), None)

    @property
    def pinned(self) -> int | None:
        """The current version if it is pinned, so that no newly trained one may replace it, and otherwise None."""
        return next((row["model_version"] for row in self.rows if row["is_current"] and row["is_pinned"]), None)

    @property
    def next_version(self) -> int:
        """The number that the next model to be stored gets."""
        return self.all_rows[-1]["model_version"] + 1 if self.all_rows else 1

    def require_current(self) -> int:
        """Return the current version, or raise UsageError if no model has been trained."""
        if self.current is None:
            raise UsageError(f"No {self.name} model has been trained yet. Run `fadecast run INBOX`, or check --home.")
        return self.current

    def row(self, version: int) -> ModelRow:
        """Return the row of this version, of either the fade or the state model. Raise UsageError if there is none."""
        for row in self.all_rows:
            if row["model_version"] == version:
                return row
        raise UsageError(f"There is no model {version}. `fadecast models list` shows those there are.")

    def require_version(self, version: int) -> ModelRow:
        """Return the row of this version, or raise UsageError if there is none or it belongs to another registry.

        The fade model and the state model share one sequence of version numbers.
        """
        row = self.row(version)
        if row["model_name"] != self.name:
            newest = ", ".join(str(other["model_version"]) for other in self.rows[-MAX_VERSIONS_NAMED:]) or "none"
            raise UsageError(
                f"Model {version} is a {row['model_name']} model, so nothing was changed. The newest {self.name} "
                f"models are: {newest}. If you do mean this one, add `--model {row['model_name']}`."
            )
        return row

    def folder(self, version: int) -> Location:
        """Return the folder with this version's files."""
        return self.root / str(version)

    def load(self, version: int) -> Any:
        """Read this version from its folder, and return the model.

        If `add_refitted` has stored a replacement for it, that is returned instead.

        Raises:
            OutdatedModelError: It is in the format of an earlier release.
            FadecastError: It is missing or damaged.
        """
        folder = self.folder(version)
        if (folder / REFITTED_FOLDER / DESCRIPTION_FILE).exists():
            folder /= REFITTED_FOLDER
        serialiser = _serialiser(self.row(version)["model_name"])
        try:
            files = {file.name: file.read_bytes() for file in folder.children() if not file.is_folder()}
            return serialiser.from_files(files)
        except FadecastError as error:
            raise type(error)(f"Cannot use model {version} in {folder}. {error}") from None

    def is_damaged(self, version: int | None) -> bool:
        """Return whether this version fails to load, as when it is missing or corrupt.

        The result is False if `version` is None, or if the model is only in the format of an earlier release.
        """
        if version is None:
            return False
        try:
            self.load(version)
        except FadecastError as error:
            return not isinstance(error, OutdatedModelError)
        return False

    def load_if_usable(self, version: int | None) -> Any:
        """Return the model of this version, or None if it is missing, damaged or in an earlier format."""
        try:
            return None if version is None else self.load(version)
        except FadecastError:
            return None

    def add(self, transaction: Transaction, model: object, row: ModelRow, scores: Iterable[Mapping[str, Any]]) -> None:
        """Write a new model's folder, and add its row to `models` and its backtest's scores to `accuracy`.

        Nothing refers to the folder until the transaction commits.
        """
        transaction.require_claim()  # A retry may have stored its own model under the same version.
        self._write_folder(self.folder(row["model_version"]), model)
        earlier = self._rows_with_none_current() if row["is_current"] else self.all_rows
        transaction.replace(MODELS, MODELS.from_rows([*earlier, row]))
        key = {"source": "backtest", "model_name": self.name, "model_version": row["model_version"]}
        new_scores = [{**score, **key} for score in scores]
        transaction.replace(ACCURACY, ACCURACY.from_rows([*transaction.rows(ACCURACY), *new_scores]))

    def add_refitted(self, version: int, model: object) -> None:
        """Store a newly fitted replacement for a version whose format this release can no longer read.

        The old files stay, and `load` returns the replacement from then on.
        """
        self._write_folder(self.folder(version) / REFITTED_FOLDER, model)

    def replace_realised(self, transaction: Transaction, scores: Iterable[Mapping[str, Any]]) -> None:
        """Replace this model's `realised` rows of `accuracy`, which score past forecasts against later data."""
        kept = [
            row for row in transaction.rows(ACCURACY) if row["source"] != "realised" or model_name(row) != self.name
        ]
        new_scores = [{**score, "source": "realised", "model_name": self.name} for score in scores]
        transaction.replace(ACCURACY, ACCURACY.from_rows([*kept, *new_scores]))

    def promote(self, transaction: Transaction, version: int) -> None:
        """Make this version the current one, and pin it, so that the next night's training does not undo that."""
        chosen = self.require_version(version)
        self.load(version)  # It raises if the model cannot be used.
        reason = chosen["reason"].removesuffix(PROMOTED_BY_HAND) + PROMOTED_BY_HAND
        promoted = {**chosen, "is_current": True, "promoted": True, "is_pinned": True, "reason": reason}
        rows = [promoted if row["model_version"] == version else row for row in self._rows_with_none_current()]
        transaction.replace(MODELS, MODELS.from_rows(rows))

    def unpin(self, transaction: Transaction) -> None:
        """Remove the pin from the current version, so that training may replace it again."""
        rows = [{**row, "is_pinned": False} if row["model_name"] == self.name else row for row in self.all_rows]
        transaction.replace(MODELS, MODELS.from_rows(rows))

    def _write_folder(self, folder: Location, model: object) -> None:
        """Replace whatever the folder holds with the model's files."""
        folder.remove()
        for file_name, content in _serialiser(self.name).to_files(model).items():
            (folder / file_name).write_bytes(content)

    def _rows_with_none_current(self) -> list[ModelRow]:
        """Return all rows of `models`, changed so that no version of this model is current or pinned."""
        return [
            {**row, "is_current": False, "is_pinned": False} if row["model_name"] == self.name else row
            for row in self.all_rows
        ]


def _serialiser(name: str) -> ModuleType:
    """Import the module whose `to_files` and `from_files` turn the named kind of model into files and back."""
    return importlib.import_module(f"fadecast.lstm.{name}.folder")
