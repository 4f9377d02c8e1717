"""The shape of a cell's fade, as the exponent of a power law, which a projection needs as well as its life."""

from statistics import median
from typing import TypedDict

import numpy as np

from fadecast.lstm.fade.forecast import CellForecast
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.contract import PERCENTILES

# From fade that is nearly all at the start, to a sharp knee.
MIN_EXPONENT = 0.3
MAX_EXPONENT = 5.0
# The SOH at an age is the median of the readings within this share of the life.
WINDOW_SHARE_OF_LIFE = 0.01


class ShapeColumns(TypedDict, total=False):
    """The columns of `cell_status` on the shape of a cell's fade. One that is unknown is left out."""

    initial_soh: float
    fade_exponent: float


def shape_columns(history: CellHistory, forecast: CellForecast, life: int | None, end_soh: float) -> ShapeColumns:
    """Return a cell's initial SOH, and the exponent of the power law that meets its fade curve at half its life.

    A cell has no exponent if it has no life, began at or under `end_soh`, or had already ended at its second reading.
    """
    age = history.cycle
    if not len(age):
        return {}
    is_initial = age <= age[0] + WINDOW_SHARE_OF_LIFE * (life or age[-1])
    initial_soh = median(history.soh[is_initial].tolist())
    if not life or len(age) < 2 or life <= age[1] or initial_soh <= end_soh:
        return {"initial_soh": initial_soh}
    # Under a power law, the share of the whole loss that is gone at half of life is 0.5 ** exponent.
    share_lost = (initial_soh - _soh_at_half_life(history, forecast, life)) / (initial_soh - end_soh)
    exponent = float(-np.log2(max(share_lost, 0.5**MAX_EXPONENT)))
    return {"initial_soh": initial_soh, "fade_exponent": max(exponent, MIN_EXPONENT)}


def _soh_at_half_life(history: CellHistory, forecast: CellForecast, life: int) -> float:
    """Return the SOH at half of `life`: from the readings, or from the median forecast if they end sooner."""
    half_life = life / 2
    if half_life > history.cycle[-1] and len(forecast.cycles):
        return float(np.interp(half_life, forecast.cycles, forecast.soh[PERCENTILES.index(50)]))
    nearby_soh = history.soh[np.abs(history.cycle - half_life) <= WINDOW_SHARE_OF_LIFE * life]
    if len(nearby_soh):
        return float(median(nearby_soh.tolist()))
    return float(np.interp(half_life, history.cycle, history.soh))
