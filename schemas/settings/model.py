"""Settings of the [model] section."""

from typing import Literal

from pydantic import Field

from fadecast.schemas.settings.section import Section


class ModelSettings(Section):
    """Which network forecasts, and when a new one is published."""

    network: str = "lstm"
    """The encoder of a cell's history: `lstm`, `mlp`, or `pyramid`, which also reads a map of its discharge curves."""
    layers: int = Field(default=1, ge=1, le=4)
    """Layers of the encoder. The prior has one, of 32 units. An encoder of another shape starts untrained."""
    units: int = Field(default=32, ge=2, le=512)
    """Width of each of those layers."""
    activation: Literal["relu", "tanh", "sigmoid", "softsign"] = "relu"
    """Activation of the `mlp` encoder's layers."""
    members: int = Field(default=5, ge=2, le=20)
    """Networks in the ensemble. Each holds out one fold of the cells."""
    promotion_margin: float = Field(default=0.1, ge=0)
    """The current model stays if a new one's backtest error is larger by more than this share, and significantly."""
