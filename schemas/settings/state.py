"""Settings of the [state] section."""

from pydantic import Field

from fadecast.schemas.settings.section import Section

# The windows in one training step of the state model. It was chosen by trial, and is not a setting.
STATE_BATCH = 64


class StateSettings(Section):
    """The state model, which forecasts voltage and temperature. [train] says how its workers share the work."""

    enabled: bool = True
    """Train it and forecast with it wherever there are raw logs."""
    steps: int | None = Field(default=None, ge=0)
    """Optimiser steps. With 0, only the equivalent-circuit model is used. By default there are few for steady cycling,
    and more for drive profiles."""
    sync_steps: int = Field(default=10, ge=1)
    """Steps between exchanges of weights, in place of `train.sync_steps`. More make distributed training worse."""
    units: int = Field(default=32, ge=1)
    """The width of its LSTM."""
    cutoff_volt: float | None = Field(default=None, gt=0)
    """The voltage at which a discharge ends. By default, where the logged discharges end."""
    anomaly_score: float = Field(default=6, gt=1)
    """A sample is anomalous if its distance from P50 is this many times the distance from P50 to P10 or P90."""
