"""Settings of the [state] section."""

from pydantic import Field

from fadecast.schemas.settings.section import Section


class StateSettings(Section):
    """The state model, which forecasts voltage and temperature. [train] says how its workers share the work."""

    enabled: bool = True
    """Train it and forecast with it wherever there are raw logs."""
    steps: int | None = Field(default=None, ge=0)
    """Optimiser steps; 0 keeps to the plain circuit. Unset: few for steady cycling, more for drive profiles."""
    sync_steps: int = Field(default=10, ge=1)
    """Steps between exchanges of weights, in place of `train.sync_steps`. With more, several workers learn less."""
    units: int = Field(default=32, ge=1)
    """The width of its LSTM."""
    cutoff_volt: float | None = Field(default=None, gt=0)
    """The voltage at which a discharge ends. Unset: where the logged discharges end."""
    anomaly_score: float = Field(default=6, gt=1)
    """An anomaly misses the median forecast by this many times the distance to the band's edge."""
