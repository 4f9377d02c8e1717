"""Turns the state model's results for one cell into rows of `state_forecast`, `anomalies` and `anomaly_samples`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.state.stretches import Stretch
from fadecast.lstm.state.anomalies import Episode, find_episodes
from fadecast.lstm.state.load_forecast import Load, forecast_load, routine_load
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import StateModel
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.tables.state import STATE_FORECAST

ANOMALY_ID_LENGTH = 12


class Anomaly(NamedTuple):
    """One episode, as it is stored."""

    row: Row
    """Its row of `anomalies`."""
    samples: list[Row]
    """Its rows of `anomaly_samples`."""


@dataclass(frozen=True)
class StateForecaster:
    """A stored state model with the settings and labels of one run. It is sent to the Spark tasks."""

    model: StateModel
    model_version: int
    settings: StateSettings
    run_id: str

    def forecast(self, stretch: Stretch, log: Log, planned: Load | None) -> pa.Table:
        """Return rows of `state_forecast` from the log's last sample, under the planned or else the routine load."""
        load = planned or routine_load(log)
        forecast = forecast_load(self.model, stretch.kind, log, load, self.settings.cutoff_volt)
        columns = {
            "seconds_ahead": load.seconds_ahead,
            "current_ampere": load.current_a if planned else load.current_a.round(4),
            **_by_percentile("voltage_volt", forecast.voltage_v.round(5)),
            **_by_percentile("temperature_celsius", forecast.temperature_c.round(3)),
            "charge_left_ah": forecast.charge_left_ah.round(5),
            "caution": forecast.caution,
        }
        constants = {
            "cell_id": stretch.cell_id,
            "cutoff_volt": forecast.cutoff_v,
            **_by_percentile("cutoff_seconds", forecast.cutoff_seconds),
            "load": "planned" if planned else "routine",
            "origin_time": _clock_time(stretch, log.time_s[-1]),
            "model_version": self.model_version,
            "run_id": self.run_id,
        }
        repeated = {name: pa.repeat(value, len(load.seconds_ahead)) for name, value in constants.items()}
        return STATE_FORECAST.from_columns(columns | repeated)

    def find_anomalies(self, stretch: Stretch, log: Log, since_s: float) -> list[Anomaly]:
        """Return the anomalies in this log segment that end after `since_s`, on the time axis of the cell's files."""
        episodes = find_episodes(self.model, stretch.kind, log, since_s, self.settings.anomaly_score)
        return [self._describe_episode(stretch, log, episode) for episode in episodes]

    def _describe_episode(self, stretch: Stretch, log: Log, episode: Episode) -> Anomaly:
        """Return the rows that record one period of anomalous samples, as a finding that affects this cell alone."""
        window = episode.window
        start_s = float(log.time_s[episode.first])
        piece = stretch.piece_at(start_s)
        worst = int(np.argmax(window.score))
        anomaly_id = fingerprint([stretch.cell_id, episode.measure, round(start_s)])[:ANOMALY_ID_LENGTH]
        row = {
            "anomaly_id": anomaly_id,
            "cell_id": stretch.cell_id,
            "measure": episode.measure,
            "start_time": _clock_time(stretch, start_s),
            "start_second": round(start_s - piece.offset_s, 3),
            "duration_seconds": round(log.time_s[episode.last] - start_s, 3),
            "source_file": piece.path,
            "expected": round(window.expected[1, worst], 4),
            "seen": window.measured[worst],
            "score": round(window.score[worst], 1),
            "likely_cause": episode.likely_cause,
            "finding_id": anomaly_id,
            "cells_affected": 1,
            "run_id": self.run_id,
        }
        samples = [
            {
                "anomaly_id": anomaly_id,
                "seconds": log.time_s[sample] - start_s,
                "current_ampere": log.current_a[sample],
                "seen": measured,
                **_by_percentile("expected", expected),
            }
            for sample, measured, expected in zip(
                window.samples, window.measured, window.expected.T.round(4), strict=True
            )
        ]
        return Anomaly(row, samples)


def _by_percentile(stem: str, quantiles: Reals | list[float | None]) -> dict[str, Any]:
    """Return the three quantiles under their column names: `stem` with `_p10`, `_p50` and `_p90`."""
    return {f"{stem}_p{percentile}": value for percentile, value in zip(PERCENTILES, quantiles, strict=True)}


def _clock_time(stretch: Stretch, time_s: float) -> datetime | None:
    """Return a time on the cell's time line as a date and time, or None if the cell's logs have no dates."""
    return datetime.fromtimestamp(time_s, UTC) if stretch.is_dated else None
