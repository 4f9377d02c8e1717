"""Settings of the [plan] section."""

from typing import Literal

from pydantic import Field

from fadecast.schemas.settings.section import Section


class PlanSettings(Section):
    """How each Spark step is sized."""

    objective: Literal["deadline", "fastest", "cheapest"] = "deadline"
    """Which resources to request: the `fastest`, the `cheapest`, or with `deadline` the cheapest that end in time."""
    deadline_hours: float = Field(5, gt=0)
    """The tables are due this long after a run begins."""
    node_watts: float | None = Field(None, gt=0)
    """The power that a busy node draws. If it is set, plans show the energy used."""
    node_price_per_hour: float | None = Field(None, gt=0)
    """The price of one node for an hour. If it is set, plans show the cost."""
