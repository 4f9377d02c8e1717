"""Settings of the [model] section."""

from typing import Literal

from pydantic import Field

from fadecast.schemas.settings.section import Section

FurtherTarget = Literal["resistance_ohm", "discharge_energy_wh"]
ANY_CYCLE = (0.0, float("inf"))


class ModelSettings(Section):
    """What is forecast, and by which network."""

    network: str = "lstm"
    """What reads a cell's history: `lstm`; `pyramid`, which also reads discharge voltage curves; or `mlp`."""
    layers: int = Field(default=1, ge=1, le=4)
    """Layers of that reader. The prior has one, of 32 units; a reader of another shape starts untrained."""
    units: int = Field(default=32, ge=2, le=512)
    """Width of each of those layers."""
    activation: Literal["relu", "tanh", "sigmoid", "softsign"] = "relu"
    """Activation of the `mlp` reader's layers."""
    members: int = Field(default=5, ge=2, le=20)
    """Networks in the ensemble. Each holds out one fold of the cells."""
    further_targets: tuple[FurtherTarget, ...] = ()
    """What to forecast besides capacity: `resistance_ohm`, `discharge_energy_wh`, or both."""
    screening_cycle: int | None = Field(default=None, ge=10)
    """Learn only to judge a cell at about this cycle, for screening new cells. Unset: at any age."""
    promotion_margin: float = Field(default=0.1, ge=0)
    """The current model stays if a new one's backtest error is larger by more than this share, and beyond chance."""

    @property
    def origin_cycles(self) -> tuple[float, float]:
        """The first and last cycle from which the model learns to forecast."""
        return (0.8 * self.screening_cycle, self.screening_cycle) if self.screening_cycle else ANY_CYCLE
