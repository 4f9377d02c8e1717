"""Settings of the [storage] section."""

from pydantic import Field, field_validator

from fadecast.schemas.settings.section import Section


class StorageSettings(Section):
    """Where the lake, models and checkpoints live, and for how long."""

    root: str | None = None
    """A folder, or an hdfs:// or s3:// URI. By default, the home folder."""
    claim_hours: float = Field(6, gt=0)
    """A step's claim (write lock) on the lake expires after this long. Keep it above your longest step."""
    history_days: int | None = Field(None, gt=0)
    """Maintenance drops runs, with their forecasts and statuses, older than this. By default it keeps them all."""
    vacuum_days: float = Field(7, ge=0)
    """Maintenance deletes files that have been out of use for this long. Keep it above your longest query."""
    artefact_days: int | None = Field(None, gt=0)
    """Maintenance deletes older runs' reports, Data Docs and models, but no current model. By default it keeps all."""

    @field_validator("root")
    @classmethod
    def _check_scheme(cls, root: str | None) -> str | None:
        """Require a folder, or the URI of a supported file system."""
        if root and "://" in root and not root.startswith(("hdfs://", "viewfs://", "s3://")):
            raise ValueError("must be a folder, or an hdfs:// or s3:// URI")
        return root
