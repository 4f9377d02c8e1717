"""Settings of the [train] section."""

from schemas.settings.section import Section


class TrainSettings(Section):
    """How the network is trained."""
