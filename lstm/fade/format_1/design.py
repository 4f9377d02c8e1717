"""What a format 1 model's `model.json` holds, under the names that it has there."""

from pydantic import BaseModel

from fadecast.schemas.settings.model import ModelSettings


class Scale(BaseModel):
    """Member k reads an input as (value - centre[k]) * gain[k]."""

    centre: list[float]
    gain: list[float]


class Design(BaseModel):
    settings: ModelSettings
    folds: dict[str, int]
    steps: dict[str, Scale]
    """The inputs of the sequence."""
    facts: dict[str, Scale]
    """The inputs of the context."""
    curves: Scale | None
    ranges: dict[str, tuple[float, float]]
    """The least and greatest of each input of the context among the training cells."""
    chemistries: list[str]
    longest_cycles: float


class Calibration(BaseModel):
    early: list[float]
    """For each rung, how many logistic scales P10 lies before the median."""
    late: list[float]
    widen: list[float]
    """For SOH and each further target, the factor on the network's bands."""
    doubt: list[float]
    """Half-width, in log time, for what few finished cells could not show."""
