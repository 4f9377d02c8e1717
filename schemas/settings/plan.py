"""Settings of the [plan] section."""

from typing import Literal

from pydantic import Field

from fadecast.schemas.settings.section import Section


class PlanSettings(Section):
    """How each Spark step is sized."""

    objective: Literal["deadline", "fastest", "cheapest"] = "deadline"
    """`deadline` takes the cheapest request that ends in time; the others are what they say."""
    deadline_hours: float = Field(5, gt=0)
    """The tables are due this long after a run begins."""
    node_watts: float | None = Field(None, gt=0)
    """What a busy node draws, so that plans show energy."""
    node_price_per_hour: float | None = Field(None, gt=0)
    """What a node costs, so that plans show money."""
