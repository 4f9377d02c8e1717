"""The root of the settings, and the paths and URIs derived from them."""

from pathlib import Path

from pydantic import Field

from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.plan import PlanSettings
from fadecast.schemas.settings.publish import PublishSettings
from fadecast.schemas.settings.section import Section
from fadecast.schemas.settings.spark import SparkSettings
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.settings.storage import StorageSettings
from fadecast.schemas.settings.train import TrainSettings


class Settings(Section):
    """Any setting can also come from the environment, as FADECAST_TRAIN__WORKERS=2."""

    home: Path
    inbox: str | None = None
    """The folder that cyclers write to, for scheduled runs. By default, `inbox` in the home folder."""
    storage: StorageSettings = Field(default_factory=StorageSettings.model_construct)
    ingest: IngestSettings = Field(default_factory=IngestSettings.model_construct)
    gate: GateSettings = Field(default_factory=GateSettings.model_construct)
    life: LifeSettings = Field(default_factory=LifeSettings.model_construct)
    model: ModelSettings = Field(default_factory=ModelSettings.model_construct)
    train: TrainSettings = Field(default_factory=TrainSettings.model_construct)
    state: StateSettings = Field(default_factory=StateSettings.model_construct)
    spark: SparkSettings = Field(default_factory=SparkSettings.model_construct)
    plan: PlanSettings = Field(default_factory=PlanSettings.model_construct)
    publish: PublishSettings = Field(default_factory=PublishSettings.model_construct)

    def resolve(self, path_or_uri: str) -> str:
        """Return a URI without its trailing slash, or a path made absolute relative to the home folder."""
        return path_or_uri.rstrip("/") if "://" in path_or_uri else str(self.home / Path(path_or_uri).expanduser())

    def storage_uri(self, name: str) -> str:
        """Return the path or URI of a folder under the storage root, such as `lake` or `models`."""
        return f"{self.resolve(self.storage.root or '.')}/{name}"

    @property
    def inbox_uri(self) -> str:
        """The absolute path or URI of the inbox."""
        return self.resolve(self.inbox or "inbox")

    @property
    def publish_destination(self) -> str:
        """The PostgreSQL URL that the tables are published to, or else the DuckDB file's path."""
        return self.publish.postgres_url or self.resolve(self.publish.duckdb_file)
