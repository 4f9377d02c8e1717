"""Settings of the [gate] section."""

from pydantic import Field

from schemas.settings.section import Section


class GateSettings(Section):
    """The Great Expectations suites that a batch must pass before it is committed."""

    enforce: bool = True
    """Set false for one run to accept a batch that fails. Its failures are still recorded."""
    max_quarantined_share: float = Field(0.2, ge=0, le=1)
    """A batch of five or more files fails if most of them lose more than this share of their rows to quarantine."""
