"""Test cases from held-out cells, and the scores of their forecasts. It shares no code with the model's backtests."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.accuracy_fleets import true_life
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.arrays import Reals

# SOH is scored at these shares of the fleet's median life ahead.
HORIZONS_IN_LIVES = (0.03, 0.1, 0.3)
ORIGINS_PER_LIFE = 8
MIN_CYCLES_BETWEEN_ORIGINS = 10
# The interval score of an 80 % band charges 2 / 0.2 for each cycle by which it misses.
MISS_PENALTY = 10


@dataclass(frozen=True)
class Case:
    """One cell to forecast from one origin, with what then happened to it."""

    known: CellHistory
    """The cell, cut off at the origin."""
    horizons: Reals
    """The numbers of cycles ahead at which SOH is scored."""
    true_soh: Reals
    """The SOH that the cell had at each of them."""
    life: float
    """The cycle at which its life ended, or NaN."""

    @classmethod
    def at(cls, history: CellHistory, origin: int, median_life: float) -> "Case":
        """Return the case of a cell at the cycle `origin`, with horizons that suit a fleet of this median life."""
        life = true_life(history) or np.nan
        horizons = horizons_of_life(median_life)
        known = history.until(origin)
        last = known.cycle[-1] if len(known.cycle) else origin
        return cls(known, horizons, floored_soh(history, life, last + horizons), life)

    @property
    def true_rul(self) -> float:
        """The cycles from the last known reading to the end of life."""
        return self.life - float(self.known.cycle[-1])


@dataclass(frozen=True)
class CaseForecast:
    """A contender's forecast for one case."""

    soh: Reals
    """[quantiles, horizons]: P10, P50 and P90."""
    rul: Reals
    """P10, P50 and P90 of the cycles left. One that lies beyond the forecast curve is given as the curve's length."""


Predictor = Callable[[Sequence[Case]], list[CaseForecast]]
"""Forecasts some cases together: different cells, on the same day of their test."""


def one_by_one(forecast_case: Callable[[Case], CaseForecast]) -> Predictor:
    """Return a predictor that calls `forecast_case` on each case separately."""
    return lambda cases: [forecast_case(case) for case in cases]


def median_life_of(histories: Iterable[CellHistory]) -> float:
    """Return the median life of those of the cells that have reached end of life."""
    return float(np.median([life for life in map(true_life, histories) if life and life > 1]))


def horizons_of_life(median_life: float) -> Reals:
    """Return the numbers of cycles ahead at which SOH is scored, in a fleet of this median life."""
    return np.array([max(round(median_life * share), 1) for share in HORIZONS_IN_LIVES], float)


def origin_ages(histories: Iterable[CellHistory], median_life: float) -> range:
    """Return the cycles to forecast from: each eighth of the median life, for as long as one of the cells lives."""
    step = max(MIN_CYCLES_BETWEEN_ORIGINS, round(median_life / ORIGINS_PER_LIFE))
    return range(step, int(max(true_life(history) or 0 for history in histories)), step)


def cases_at(histories: Iterable[CellHistory], age: int, median_life: float) -> list[Case]:
    """Return a case for every cell that is known to live on from `age`, and has three readings by then."""
    cases = [Case.at(history, age, median_life) for history in histories]
    return [case for case in cases if case.life > age and len(case.known.cycle) >= MIN_READINGS]


def floored_soh(history: CellHistory, life: float | None, cycles: Reals) -> Reals:
    """Return the measured SOH at these cycles.

    It is the threshold once life has ended, and NaN past the last reading of a cell that is still running.
    """
    soh = np.maximum(np.interp(cycles, history.cycle, history.soh, right=np.nan), history.threshold)
    return soh if life is None else np.where(cycles >= life, history.threshold, soh)


def score_case(case: Case, forecast: CaseForecast) -> dict[str, float]:
    """Return, by name, the errors, interval score and coverage of one forecast."""
    low, middle, high = np.maximum(forecast.soh, case.known.threshold)
    early, median, late = forecast.rul
    truth = case.true_soh
    true_rul = case.true_rul
    # Coverage leaves out horizons whose P50 is clipped to the threshold: the truth is clipped too, so they agree.
    inside = ((low <= truth) & (truth <= high))[middle > case.known.threshold]
    outside = max(early - true_rul, true_rul - late, 0)
    return {
        "soh_error": 100 * float(np.abs(middle - truth).mean()),
        "life_error": 100 * abs(median - true_rul) / case.life,
        "squared_cycles": (median - true_rul) ** 2,
        "rul_band": 100 * (late - early + MISS_PENALTY * outside) / case.life,
        "soh_cover": float(inside.mean()) if len(inside) else np.nan,
        "rul_cover": float(early <= true_rul <= late),
    }


def score_cases(cases: Sequence[Case], predictor: Predictor) -> pd.DataFrame:
    """Forecast the cases together, and return a row of scores for each, indexed by its cell's id."""
    forecasts = predictor(cases) if cases else []
    rows = [score_case(case, forecast) for case, forecast in zip(cases, forecasts, strict=True)]
    return pd.DataFrame(rows, index=[case.known.cell_id for case in cases])
