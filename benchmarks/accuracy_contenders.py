"""The forecasters that the accuracy benchmark compares. Each is fitted to the same cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

import fadecast
from benchmarks.accuracy_fleets import as_tables, capacity_only, true_life
from benchmarks.accuracy_lightgbm import lightgbm, trailing_line
from benchmarks.accuracy_scoring import Case, CaseForecast, Predictor, one_by_one
from fadecast.jobs.api.in_memory_forecast import forecast_tables
from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.log_input import read_input_tables
from fadecast.jobs.api.output import to_frame
from fadecast.jobs.fade.cells import Cutoff, build_cells
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.lstm.fade.fit import CellSource, fit
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES

# No simple forecaster says that a cell has more than this many times its age left.
MAX_RUL_IN_AGES = 10
# The exponents among which the power law is fitted.
EXPONENTS = np.geomspace(0.3, 4, 24)
# The straight line is fitted to this last share of the readings.
LINE_SHARE = 0.25
# The power law starts from the SOH that a line through this last share of the readings ends at.
LEVEL_SHARE = 0.05
# The number of points ahead at which a curve is searched for its end of life.
SEARCH_POINTS = 5000
# The logs have no dates, so any day will do.
DAY = date(2026, 1, 1)

Contender = Callable[[Sequence[CellHistory], Reals, int], Predictor]
"""Fits a predictor, given the training cells, the SOH horizons and a seed."""


def forecast(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Return a predictor that calls `fadecast.forecast` on these cells together with the cases' cells."""

    def predict(cases: Sequence[Case]) -> list[CaseForecast]:
        """Forecast the cases in one call."""
        cycles, declared, curves = as_tables([*cells, *(case.known for case in cases)])
        result = fadecast.forecast(cycles, declared, curves=curves)
        return _read_forecasts(cases, result.forecast, result.cell_status)

    return predict


def forecast_on_capacity(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Return a predictor that calls `fadecast.forecast` without the cells' discharge curves and extra columns."""
    predict = forecast([capacity_only(cell) for cell in cells], horizons, seed)
    return lambda cases: predict([replace(case, known=capacity_only(case.known)) for case in cases])


def nightly_model(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Tune the fade model on these cells as the nightly run does, without Spark, and return its predictor."""
    settings = settings_from({})

    def read(histories: Sequence[CellHistory]) -> FolderTables:
        """Return the tables that fadecast makes of these cells, as if they had been read from files."""
        cycles, declared, curves = as_tables(histories)
        return read_input_tables(cycles, declared, settings, curves=curves)

    logs = read(cells)
    built = build_cells(logs.cells, logs.cycles, logs.discharge_curves, settings.life, Cutoff())
    histories = [cell.history for cell in built]
    model = fit(CellSource.in_memory(histories), settings.model, settings.train.model_copy(update={"seed": seed})).model
    forecaster = Forecaster("benchmark", DAY, settings.life, model, None, {"capacity": SiblingPool.of(histories)})

    def predict(cases: Sequence[Case]) -> list[CaseForecast]:
        """Forecast the cases with the trained model, which may also compare them with the training cells' histories."""
        tables = forecast_tables(read([case.known for case in cases]), DAY, settings.life, forecaster)
        return _read_forecasts(cases, to_frame(tables["forecast"]), to_frame(tables["cell_status"]))

    return predict


def _read_forecasts(cases: Sequence[Case], curves: pd.DataFrame, statuses: pd.DataFrame) -> list[CaseForecast]:
    """Return each case's forecast from the tables `forecast` and `cell_status`. A cell with no curve has ended."""
    by_cell = dict(list(curves.groupby("cell_id")))
    forecasts = []
    for case in cases:
        known = case.known
        if known.cell_id not in by_cell:
            forecasts.append(CaseForecast(np.full((3, len(case.horizons)), known.threshold), np.zeros(3)))
            continue
        curve = by_cell[known.cell_id]
        status = statuses[statuses["cell_id"] == known.cell_id]
        ahead = curve["cycle"].to_numpy() - known.cycle[-1]
        soh = [np.interp(case.horizons, ahead, curve[f"soh_p{level}"]) for level in PERCENTILES]
        rul = status[[f"rul_{known.unit}s_p{level}" for level in PERCENTILES]].to_numpy(float)[0]
        # The forecast starts from the last good reading, which may be earlier than the case's last reading.
        rul_from_last_reading = np.where(np.isnan(rul), ahead[-1], rul + ahead[0])
        forecasts.append(CaseForecast(np.array(soh), rul_from_last_reading))
    return forecasts


def variance_line(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Return Severson et al.'s predictor: a straight line of log life on the log variance of the change in Q(V).

    Q(V) is the discharge curve: the capacity discharged, as a function of voltage.
    """

    def log_variance(cell: CellHistory, age: float) -> float:
        """Return the log variance of Q(V) at `age` less Q(V) at a tenth of that age."""
        assert cell.curves is not None
        late = cell.curves.soh[np.abs(cell.curves.cycle - age).argmin()]
        early = cell.curves.soh[np.abs(cell.curves.cycle - age / 10).argmin()]
        return float(np.log(np.var(late - early)))

    def forecast_case(case: Case) -> CaseForecast:
        """Fit the line to the training cells that outlived the case's age, and forecast from it."""
        age = case.known.cycle[-1]
        points = []
        for cell in cells:
            life = true_life(cell)
            if life and life > age:
                points.append((log_variance(cell, age), np.log(life)))
        log_variances, log_lives = np.transpose(points)
        slope, intercept = np.polyfit(log_variances, log_lives, 1)
        return _straight_line_to(case, np.exp(intercept + slope * log_variance(case.known, age)))

    return one_by_one(forecast_case)


def protocol_median(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Return a predictor of the median life of the finished cells of the same protocol, or else of all of them."""
    lives = [(cell.labels.get("protocol"), life) for cell in cells if (life := true_life(cell))]

    def forecast_case(case: Case) -> CaseForecast:
        """Forecast a straight line to that median life."""
        known = case.known
        same_protocol = [life for protocol, life in lives if protocol == known.labels.get("protocol")]
        return _straight_line_to(case, float(np.median(same_protocol or [life for _, life in lives])))

    return one_by_one(forecast_case)


def straight_line(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Return a predictor that extends a straight line through the last quarter of the readings. It has no bands."""

    def forecast_case(case: Case) -> CaseForecast:
        """Fit and extend the line for one case."""
        slope, level = trailing_line(case.known, LINE_SHARE)
        return _forecast_along(case, lambda ahead: level + slope * ahead)

    return one_by_one(forecast_case)


def power_law(cells: Sequence[CellHistory], horizons: Reals, seed: int) -> Predictor:
    """Return a predictor that fits SOH = a - b x age^c to all readings, and moves it through the present level."""

    def forecast_case(case: Case) -> CaseForecast:
        """Fit and extend the power law for one case."""
        known = case.known
        age = known.cycle[-1] - known.cycle[0]
        share_of_age = (known.cycle - known.cycle[0]) / age
        fits = [np.polyfit(share_of_age**exponent, known.soh, 1, full=True) for exponent in EXPONENTS]
        best = int(np.argmin([squared_errors.sum() for _, squared_errors, *_ in fits]))
        slope, _ = fits[best][0]
        _, level = trailing_line(known, LEVEL_SHARE)
        return _forecast_along(case, lambda ahead: level + slope * ((1 + ahead / age) ** EXPONENTS[best] - 1))

    return one_by_one(forecast_case)


def _forecast_along(case: Case, soh_after: Callable[[Reals], Reals]) -> CaseForecast:
    """Return the forecast, without bands, that follows `soh_after`: the SOH as a function of the cycles ahead."""
    ahead = np.linspace(0, MAX_RUL_IN_AGES * case.known.cycle[-1], SEARCH_POINTS)
    has_ended = soh_after(ahead) <= case.known.threshold
    rul = ahead[has_ended][0] if has_ended.any() else ahead[-1]
    return CaseForecast(np.tile(soh_after(case.horizons), (3, 1)), np.full(3, rul))


def _straight_line_to(case: Case, life: float) -> CaseForecast:
    """Return the forecast, without bands, that falls straight from the last reading to the threshold at `life`."""
    known = case.known
    left = max(life - known.cycle[-1], 1)
    soh = np.interp(case.horizons, [0, left], [known.soh[-1], known.threshold])
    return CaseForecast(np.tile(soh, (3, 1)), np.full(3, left))


CONTENDERS: dict[str, Contender] = {
    "night": nightly_model,
    "forecast": forecast,
    "on capacity": forecast_on_capacity,
    "lightgbm": lightgbm,
    "variance line": variance_line,
    "protocol median": protocol_median,
    "power law": power_law,
    "line": straight_line,
}
WITH_BANDS = ("night", "forecast", "on capacity", "lightgbm")
