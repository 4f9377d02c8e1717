"""Settings of the [spark] section."""

from schemas.settings.section import Section


class SparkSettings(Section):
    """Where Spark runs."""
