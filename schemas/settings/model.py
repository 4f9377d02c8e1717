"""Settings of the [model] section."""

from schemas.settings.section import Section


class ModelSettings(Section):
    """What is forecast, and by which network."""
