"""Forecasts cells for one run, and gives their rows of `forecast`, `cell_status`, `eol_by_month` and `eol_within`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa

from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.criteria import CAPACITY, apply_first_limit, threshold_text
from fadecast.jobs.fade.pace import midnight_unix_s
from fadecast.jobs.fade.status import CellResult, cell_result, data_age_days, reason_notes
from fadecast.lstm.fade.forecast import CellForecast, forecast
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import EOL_BY_MONTH, EOL_WITHIN, FORECAST
from fadecast.schemas.units import DAY_S

# `eol_by_month` reaches this far, and leaves out months with less than this probability.
MONTHS_AHEAD = 120
MIN_MONTHLY_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Forecaster:
    """Forecasts cells with one run's model and settings, and turns the results into rows of its tables."""

    run_id: str
    run_date: date
    life: LifeSettings
    model: FadeModel
    model_version: int | None
    """None for the prior as it is shipped."""
    pools: Mapping[str, SiblingPool]
    """The cells that may serve as siblings, by measure: capacity, and each other that has a limit."""

    @property
    def reads_curves(self) -> bool:
        """Whether a cell's discharge curves can change its forecast."""
        return self.model.reads_curves or any(pool.reads_curves for pool in self.pools.values())

    def forecast(self, cells: Sequence[Cell]) -> list[CellResult]:
        """Return each cell's forecast and status."""
        capacities = forecast(self.model, [cell.history for cell in cells], self.pools[CAPACITY])
        other_measures = self._forecast_criteria(cells)
        results = []
        for cell, capacity, others in zip(cells, capacities, other_measures, strict=True):
            combined = apply_first_limit(capacity, cell.criteria, others) if others else capacity
            results.append(cell_result(cell, combined, self.run_date, self.life))
        return results

    def _forecast_criteria(self, cells: Sequence[Cell]) -> list[dict[str, CellForecast]]:
        """Return each cell's forecasts of energy and resistance, by name, where it has an end-of-life limit on them.

        The pretrained model makes these, since fine-tuning uses capacity alone.
        """
        forecasts: list[dict[str, CellForecast]] = [{} for _ in cells]
        for name in sorted({name for cell in cells for name in cell.criteria}):
            indices = [index for index, cell in enumerate(cells) if name in cell.criteria]
            histories = [cells[index].criteria[name].history for index in indices]
            of_measure = forecast(FadeModel(), histories, self.pools.get(name) or SiblingPool())
            for index, cell_forecast in zip(indices, of_measure, strict=True):
                forecasts[index][name] = cell_forecast
        return forecasts

    def key_columns(self, result: CellResult) -> Row:
        """Return the columns that name the run, the model version and the cell in each table."""
        run = {"run_id": self.run_id, "run_date": self.run_date, "model_version": self.model_version}
        return run | {"cell_id": result.forecast.cell_id}

    def forecast_rows(self, results: Sequence[CellResult]) -> pa.Table:
        """Return the rows of `forecast`: one for each point of each cell's forecast curves."""
        results = [result for result in results if len(result.forecast.cycles)]
        if not results:
            return FORECAST.schema.empty_table()
        point_counts = [len(result.forecast.cycles) for result in results]
        by_cell = [self._curve_point_columns(result) for result in results]
        columns = {}
        for name in set().union(*by_cell):
            # A cell that lacks a column, such as that of a limit which it does not have, gets NaN.
            parts = [cell.get(name, np.full(count, np.nan)) for cell, count in zip(by_cell, point_counts, strict=True)]
            columns[name] = np.concatenate(parts)

        keys = [self.key_columns(result) | {"origin_cycle": result.cell.origin_cycle} for result in results]
        cell_of_point = np.repeat(np.arange(len(results)), point_counts)
        columns |= {name: pa.array([key[name] for key in keys]).take(cell_of_point) for name in keys[0]}

        dates: list[date | None] = []
        for result, count in zip(results, point_counts, strict=True):
            dates += result.pace.dates_of(result.forecast.cycles) if result.pace else [None] * count
        return FORECAST.from_columns(columns | {"expected_date": dates})

    def status_row(self, result: CellResult) -> Row:
        """Return a cell's row of `cell_status`, before any comparison with the previous run.

        The columns on changes are left out, and `newly_at_risk` equals `at_risk`.
        """
        cell = result.cell
        cell_forecast = result.forecast
        risk = self._risk_probability(result)
        at_risk = risk is not None and risk >= self.life.at_risk_probability
        row = {
            "method": self.model.method,
            "status": result.status,
            "reason": " ".join(filter(None, [result.reason, *reason_notes(cell, self.life)])) or None,
            "soh": cell_forecast.present_soh,
            "soh_basis": cell.row["soh_basis"],
            "eol_soh": result.end_soh,
            "threshold": threshold_text(cell.row, cell.criteria, self.life),
            "origin_cycle": cell.origin_cycle,
            "last_data_at": None if cell.last_unix_s is None else datetime.fromtimestamp(cell.last_unix_s, UTC),
            "data_age_days": data_age_days(cell, self.run_date),
            "risk_probability": risk,
            "at_risk": at_risk,
            "newly_at_risk": at_risk,
            "leaned_on": ", ".join(cell_forecast.leaned_on) or None,
            "signals_change": cell_forecast.signals_change,
            "rests_on": cell_forecast.rests_on,
        }
        return (
            self.key_columns(result)
            | row
            | self._count_columns(result)
            | result.life_columns()
            | result.fade_shape_columns()
        )

    def eol_by_month_rows(self, results: Sequence[CellResult]) -> pa.Table:
        """Return the rows of `eol_by_month`: the probability that each cell's life ends in each month."""
        return EOL_BY_MONTH.from_rows(row for result in results for row in self._monthly_rows(result))

    def eol_within_rows(self, results: Sequence[CellResult]) -> pa.Table:
        """Return the rows of `eol_within`: the probability that each cell's life ends within each horizon."""
        horizons = [("days", days) for days in sorted(set(self.life.horizon_days))]
        horizons += [("cycles", cycles) for cycles in sorted(set(self.life.horizon_cycles))]
        return EOL_WITHIN.from_rows(
            self.key_columns(result) | {"unit": unit, "horizon": horizon, "probability": probability}
            for result in results
            for unit, horizon in horizons
            if (probability := self._probability_within(result, horizon, unit)) is not None
        )

    def _count_columns(self, result: CellResult) -> Row:
        """Return the `cell_status` columns of remaining life and end of life, in cycles or days and as dates."""
        cell_forecast = result.forecast
        pace = result.cell.pace or result.pace
        columns: Row
        if result.cell.history.counts_days:
            unit = "days"
            columns = {"origin_days": cell_forecast.origin_cycle, "eol_days": result.end_of_life}
        else:
            unit = "cycles"
            columns = {"eol_cycle": result.end_of_life}
        if pace and unit == "cycles":
            columns["cycles_per_day"] = DAY_S / pace.cycle_s
        for percentile, rul in zip(PERCENTILES, cell_forecast.rul_cycles, strict=True):
            columns[f"rul_{unit}_p{percentile}"] = rul
            if result.pace and rul is not None and cell_forecast.origin_cycle is not None:
                end_cycle = cell_forecast.origin_cycle + rul
                columns[f"eol_date_p{percentile}"] = result.pace.dates_of(np.array([end_cycle]))[0]
        return columns

    def _curve_point_columns(self, result: CellResult) -> dict[str, np.ndarray]:
        """Return the columns of `forecast` that hold the cycle, age and percentiles of a cell's curves."""
        cell = result.cell
        cell_forecast = result.forecast
        bands = {
            "soh": cell_forecast.soh,
            "capacity_ah": cell_forecast.soh * cell.row["nominal_capacity_ah"],
            **cell_forecast.bands,
        }
        counts = cell_forecast.cycles.astype(np.float64)
        columns: dict[str, np.ndarray] = {
            "cycle": cell_forecast.cycles,
            "age": cell.ages.along(cell_forecast, P50, counts),
        }
        if cell.history.counts_days:
            columns["elapsed_days"] = counts
        for name, band in bands.items():
            for percentile, curve in zip(PERCENTILES, band, strict=True):
                columns[f"{name}_p{percentile}"] = curve
        return columns

    def _risk_probability(self, result: CellResult) -> float | None:
        """Return the probability that life ends within the at-risk horizon, or None for a cell that is not on test."""
        if not result.is_on_test:
            return None
        if result.pace or result.cell.history.counts_days:
            return self._probability_within(result, self.life.at_risk_days, "days")
        return self._probability_within(result, self.life.at_risk_cycles, "cycles")

    def _probability_within(self, result: CellResult, horizon: int, unit: str) -> float | None:
        """Return the probability that life ends within `horizon` days or cycles, or None if that cannot be told.

        Days count from the run's date if the cell's cycles can be turned into dates. Any other horizon counts from its
        last cycle or check-up.
        """
        if unit == "days" and result.pace:
            cycle = result.pace.cycles_at(np.array([midnight_unix_s(self.run_date) + horizon * DAY_S]))
        elif unit == f"{result.cell.history.unit}s" and result.forecast.has_life_ahead:
            cycle = np.array([(result.cell.last_cycle or 0) + horizon], dtype=np.float64)
        else:
            return None
        return float(result.forecast.probability_ended_by(cycle)[0])

    def _monthly_rows(self, result: CellResult) -> Iterator[Row]:
        """Yield a row of `eol_by_month` for each month whose chance of end of life reaches `MIN_MONTHLY_PROBABILITY`.

        The chance that it has ended before the run's month is added to that month. A cell has no rows if it is off
        test, or its time per cycle is unknown.
        """
        if result.pace is None:
            return
        months = np.datetime64(self.run_date, "M") + np.arange(MONTHS_AHEAD)
        ends_unix_s = (months + 1).astype("datetime64[s]").astype(np.float64)
        probabilities = np.diff(result.forecast.probability_ended_by(result.pace.cycles_at(ends_unix_s)), prepend=0)
        for index in np.flatnonzero(probabilities >= MIN_MONTHLY_PROBABILITY):
            yield self.key_columns(result) | {"month": months[index].item(), "probability": probabilities[index]}
