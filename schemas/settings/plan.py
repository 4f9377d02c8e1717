"""Settings of the [plan] section."""

from schemas.settings.section import Section


class PlanSettings(Section):
    """How each Spark step is sized."""
