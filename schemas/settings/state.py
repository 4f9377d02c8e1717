"""Settings of the [state] section."""

from schemas.settings.section import Section


class StateSettings(Section):
    """The state model, which forecasts voltage and temperature."""
