"""Settings of the [ingest] section."""

from schemas.settings.section import Section


class IngestSettings(Section):
    """How logs are read."""
