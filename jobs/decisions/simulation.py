"""A Monte Carlo simulation of how a test may end, with correlated errors in the cells' forecasts.

Each draw is one possible ending: a life for every forecast cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.jobs.decisions.bands import Band, Draws
from fadecast.jobs.decisions.lives import (
    ERROR_DEGREES_OF_FREEDOM,
    ERROR_P90,
    CellLife,
    ReplicateKey,
    log_half_band_above,
    log_half_band_below,
)

# The shares of the variance of a forecast's error that are common to the fleet, and common to replicates. The rest is
# independent between cells. They were fitted on real fleets; docs/decisions.md says how.
FLEET_VARIANCE_SHARE = 0.5
REPLICATE_VARIANCE_SHARE = 0.3
# A small fleet gets the most draws. A large one gets fewer, so that about `LIVES_DRAWN` lives are drawn in all.
MIN_DRAWS = 400
MAX_DRAWS = 2000
LIVES_DRAWN = 800_000
# The tails of Student's t are clipped here, beyond which a life would overflow. It affects under 1 draw in 1,000.
MAX_ERROR = 9


@dataclass(frozen=True)
class Simulation:
    """The drawn lives of the forecast cells, by cell id. Each array has one value for each draw."""

    lives: dict[str, Draws]
    days_left: dict[str, Draws]
    """The days from the run's date to end of life, for the cells whose pace is known."""

    def lives_of(self, cells: Sequence[CellLife]) -> Draws:
        """Return [draws, cells] of the lives of these cells. If all of them have ended, there is a single draw."""
        draws = max((len(self.lives[cell.cell_id]) for cell in cells if cell.remaining), default=1)
        lives = np.empty((len(cells), draws))
        for index, cell in enumerate(cells):
            lives[index] = self.lives[cell.cell_id] if cell.remaining else cell.ended_at
        return lives.T


def simulate(cells: Sequence[CellLife]) -> Simulation:
    """Draw the lives of the forecast cells. The same cells give the same draws, whatever their names and order."""
    forecasts = [(cell, cell.remaining) for cell in cells if cell.remaining]
    if not forecasts:
        return Simulation({}, {})
    forecasts.sort(key=lambda forecast: _draw_order(forecast[0]))
    errors_by_cell = _draw_errors([cell.replicate_key for cell, _ in forecasts])
    simulation = Simulation({}, {})
    for (cell, forecast), errors in zip(forecasts, errors_by_cell, strict=True):
        remaining = _remaining_lives(errors, forecast, cell.age, cell.age_step)
        simulation.lives[cell.cell_id] = np.maximum(cell.age + remaining, cell.age_step)
        if cell.days_left:
            simulation.days_left[cell.cell_id] = convert_to_days(remaining, forecast, cell.days_left)
    return simulation


def _draw_order(cell: CellLife) -> tuple[tuple[float, ...], float, tuple[float, ...], ReplicateKey]:
    """Return a sort key that depends on a cell's forecast and factors, and not on its name."""
    return cell.life or (), cell.age, cell.days_left or (), cell.replicate_key


def _draw_errors(replicate_keys: Sequence[ReplicateKey]) -> Draws:
    """Return [cells, draws] of correlated errors that follow Student's t, given each cell's replicate key.

    The cells of a draw share one scale, since a knee that surprises one forecast surprises them all. The second half
    of the draws mirrors the first (antithetic variates), which steadies the medians.
    """
    cells = len(replicate_keys)
    half_of_draws = int(np.clip(LIVES_DRAWN / cells, MIN_DRAWS, MAX_DRAWS)) // 2
    random = np.random.default_rng(0)
    index_by_key = {key: index for index, key in enumerate(dict.fromkeys(replicate_keys))}

    def draw_normal(rows: int, variance: float) -> Draws:
        """Return [rows, half of the draws] of independent normal values with a mean of 0 and this variance."""
        return random.standard_normal((rows, half_of_draws), dtype=np.float32) * np.float32(variance**0.5)

    fleet_errors = draw_normal(1, FLEET_VARIANCE_SHARE)
    replicate_errors = fleet_errors + draw_normal(len(index_by_key), REPLICATE_VARIANCE_SHARE)
    cell_errors = draw_normal(cells, 1 - FLEET_VARIANCE_SHARE - REPLICATE_VARIANCE_SHARE)
    normal_errors = replicate_errors[[index_by_key[key] for key in replicate_keys]] + cell_errors
    chi_squared = random.chisquare(ERROR_DEGREES_OF_FREEDOM, half_of_draws)
    scales = np.sqrt(ERROR_DEGREES_OF_FREEDOM / chi_squared, dtype=np.float32)
    errors = np.clip(normal_errors * scales, -MAX_ERROR, MAX_ERROR)
    return np.hstack([errors, -errors])


def _remaining_lives(errors: Draws, forecast: Band, age: float, age_step: float) -> Draws:
    """Return the remaining life that each standardised error gives, around a `forecast` of remaining life.

    The distribution is that of `CellLife.survival_probability`.
    """
    median = forecast.p50
    half_bands = errors / ERROR_P90
    shorter = (age + median) * np.exp(half_bands * log_half_band_below(forecast, age, age_step)) - age
    longer = (median + age_step) * np.exp(half_bands * log_half_band_above(forecast, age_step)) - age_step
    remaining: Draws = np.maximum(np.where(errors < 0, shorter, longer), 0)
    return remaining


def convert_to_days(remaining: Draws, forecast: Band, days_left: Band) -> Draws:
    """Convert remaining lives to days from now, by the linear map that takes `forecast` to `days_left`.

    The two are one forecast, in the unit of life and in days. The map matches their medians and their widths.
    """
    width = forecast.p90 - forecast.p10
    days_per_unit = (days_left.p90 - days_left.p10) / width if width > 0 else 0
    days: Draws = (days_left.p50 + (remaining - forecast.p50) * days_per_unit).astype(np.float32)
    return days
