"""A run's rows of `forecast`, `cell_status`, `eol_by_month` and `eol_within`, from its verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from jobs.fade.cells import Cell
from jobs.fade.pace import DAY_S, start_of
from jobs.fade.status import Verdict, data_age_days, judge_cell
from jobs.lake.snapshot import Row
from lstm.fade.model import Model
from schemas.settings.life import LifeSettings
from schemas.tables.forecasts import EOL_BY_MONTH, EOL_WITHIN, FORECAST, PERCENTILES

MONTHS_AHEAD = 120
SMALLEST_MONTHLY_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Outlook:
    run_id: str
    run_date: date
    life: LifeSettings
    model: Model | None
    model_version: int | None

    def judge(self, cell: Cell) -> Verdict:
        return judge_cell(cell, self.model, self.run_date, self.life)

    def key(self, verdict: Verdict) -> Row:
        run = {"run_id": self.run_id, "run_date": self.run_date, "model_version": self.model_version}
        return run | {"cell_id": verdict.forecast.cell_id}

    def curves(self, verdicts: Sequence[Verdict]) -> pa.Table:
        tables = [FORECAST.from_columns(self._curve(v)) for v in verdicts if len(v.forecast.cycles)]
        return pa.concat_tables([FORECAST.schema.empty_table(), *tables]).combine_chunks()

    def status_row(self, verdict: Verdict) -> Row:
        """As for a first run: nothing has changed, and every cell at risk is newly so."""
        cell, answer, pace = verdict.cell, verdict.forecast, verdict.pace
        risk = self._risk(verdict)
        at_risk = risk is not None and risk >= self.life.at_risk_probability
        row = self.key(verdict) | {
            "method": self.model.method if self.model else None,
            "status": verdict.status,
            "reason": verdict.reason,
            "soh": answer.present_soh,
            "soh_basis": cell.row["soh_basis"],
            "eol_soh": cell.history.threshold,
            "origin_cycle": answer.origin_cycle,
            "eol_cycle": verdict.eol_cycle,
            "cycles_per_day": DAY_S / cell.pace.cycle_s if cell.pace else None,
            "last_data_at": None if cell.last_unix_s is None else datetime.fromtimestamp(cell.last_unix_s, UTC),
            "data_age_days": data_age_days(cell, self.run_date),
            "risk_probability": risk,
            "at_risk": at_risk,
            "newly_at_risk": at_risk,
        }
        for percentile, rul in zip(PERCENTILES, answer.rul_cycles, strict=True):
            row[f"rul_cycles_p{percentile}"] = rul
            if pace and rul is not None and answer.origin_cycle is not None:
                row[f"eol_date_p{percentile}"] = pace.dates_of(np.array([answer.origin_cycle + rul]))[0]
        return row

    def by_month(self, verdicts: Sequence[Verdict]) -> pa.Table:
        return EOL_BY_MONTH.from_rows(row for verdict in verdicts for row in self._months(verdict))

    def within(self, verdicts: Sequence[Verdict]) -> pa.Table:
        horizons = [("days", days) for days in sorted(set(self.life.horizon_days))]
        horizons += [("cycles", cycles) for cycles in sorted(set(self.life.horizon_cycles))]
        return EOL_WITHIN.from_rows(
            self.key(verdict) | {"unit": unit, "horizon": horizon, "probability": probability}
            for verdict in verdicts
            for unit, horizon in horizons
            if (probability := self._ended_within(verdict, horizon, unit)) is not None
        )

    def _curve(self, verdict: Verdict) -> dict[str, Any]:
        answer = verdict.forecast
        same = self.key(verdict) | {"origin_cycle": answer.origin_cycle}
        bands = {"soh": answer.soh, "capacity_ah": answer.soh * verdict.cell.row["nominal_capacity_ah"]}
        return {
            "cycle": answer.cycles,
            "expected_date": verdict.pace.dates_of(answer.cycles) if verdict.pace else None,
            **{name: pa.repeat(value, len(answer.cycles)) for name, value in same.items()},
            **{
                f"{name}_p{percentile}": values
                for name, band in {**bands, **answer.further}.items()
                for percentile, values in zip(PERCENTILES, band, strict=True)
            },
        }

    def _risk(self, verdict: Verdict) -> float | None:
        if verdict.pace:
            return self._ended_within(verdict, self.life.at_risk_days, "days")
        return self._ended_within(verdict, self.life.at_risk_cycles, "cycles") if verdict.is_cycling else None

    def _ended_within(self, verdict: Verdict, horizon: int, unit: str) -> float | None:
        if unit == "cycles" and verdict.has_life_ahead:
            cycle = np.array([(verdict.cell.last_cycle or 0) + horizon], dtype=np.float64)
        elif unit == "days" and verdict.pace:
            cycle = verdict.pace.cycles_at(np.array([start_of(self.run_date) + horizon * DAY_S]))
        else:
            return None
        return float(verdict.forecast.ended_by(cycle)[0])

    def _months(self, verdict: Verdict) -> Iterator[Row]:
        """The run's own month takes whatever probability lies before it."""
        if verdict.pace is None:
            return
        months = np.datetime64(self.run_date, "M") + np.arange(MONTHS_AHEAD)
        ends_unix_s = (months + 1).astype("datetime64[s]").astype(np.float64)
        probabilities = np.diff(verdict.forecast.ended_by(verdict.pace.cycles_at(ends_unix_s)), prepend=0)
        for place in np.flatnonzero(probabilities >= SMALLEST_MONTHLY_PROBABILITY):
            yield self.key(verdict) | {"month": months[place].item(), "probability": probabilities[place]}
