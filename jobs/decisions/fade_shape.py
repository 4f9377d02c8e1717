"""The shape of a cell's fade, as one exponent, which a projection needs and the cell's life does not tell."""

from statistics import median

import numpy as np

from fadecast.lstm.fade.forecast import CellForecast
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.contract import Row

# From fade that is nearly all at the start, to a sharp knee.
EXPONENT_RANGE = (0.3, 5.0)
# A reading at an age is the median of those within this share of the life, and at least the nearest one.
SPAN_OF_LIFE = 0.01


def shape_columns(history: CellHistory, forecast: CellForecast, life: int | None, end_soh: float) -> Row:
    """Returns `initial_soh`, and the `fade_exponent` of the power law that meets the cell's curve at half its life.

    A cell has no exponent if it has no life, or had already ended at its second reading.
    """
    age, soh = history.cycle, history.soh
    if not len(age):
        return {}
    initial = median(soh[age <= age[0] + SPAN_OF_LIFE * (life or age[-1])].tolist())
    if not life or len(age) < 2 or life <= age[1]:
        return {"initial_soh": initial}
    if life / 2 > age[-1] and len(forecast.cycles):
        midway = np.interp(life / 2, forecast.cycles, forecast.soh[1])
    else:
        around = soh[np.abs(age - life / 2) <= SPAN_OF_LIFE * life]
        midway = median(around.tolist()) if len(around) else np.interp(life / 2, age, soh)
    if initial <= end_soh:
        return {"initial_soh": initial}
    share_lost = max((initial - midway) / (initial - end_soh), 0.5 ** EXPONENT_RANGE[1])
    return {"initial_soh": initial, "fade_exponent": max(float(-np.log2(share_lost)), EXPONENT_RANGE[0])}
