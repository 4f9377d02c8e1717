"""One cell's rows of `state_forecast`, `anomalies` and `anomaly_samples`."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.state.stretches import Stretch
from fadecast.lstm.state.anomalies import Episode, find_episodes
from fadecast.lstm.state.answer import Load, answer, routine
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import Model
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.tables.state import STATE_FORECAST


@dataclass(frozen=True)
class Forecaster:
    model: Model
    model_version: int
    settings: StateSettings
    run_id: str

    def forecast(self, stretch: Stretch, log: Log, planned: Load | None) -> pa.Table:
        """From the log's last sample, under the planned load or else the cell's routine."""
        load = planned or routine(log)
        found = answer(self.model, stretch.kind, log, load, self.settings.cutoff_volt)
        columns = {
            "seconds_ahead": load.seconds_ahead,
            "current_ampere": load.current_a if planned else load.current_a.round(4),
            **{f"voltage_volt_p{p}": v for p, v in zip(PERCENTILES, found.voltage_v.round(5), strict=True)},
            **{f"temperature_celsius_p{p}": t for p, t in zip(PERCENTILES, found.temperature_c.round(3), strict=True)},
            "charge_left_ah": found.charge_left_ah.round(5),
            "caution": found.caution,
        }
        constants = {
            "cell_id": stretch.cell_id,
            "cutoff_volt": found.cutoff_v,
            **{f"cutoff_seconds_p{p}": seconds for p, seconds in zip(PERCENTILES, found.cutoff_seconds, strict=True)},
            "load": "planned" if planned else "routine",
            "origin_time": _clock(stretch, log.time_s[-1]),
            "model_version": self.model_version,
            "run_id": self.run_id,
        }
        repeated = {name: pa.repeat(value, len(load.seconds_ahead)) for name, value in constants.items()}
        return STATE_FORECAST.from_columns(columns | repeated)

    def anomalies(self, stretch: Stretch, log: Log, since_s: float) -> list[tuple[Row, list[Row]]]:
        """Each episode after `since_s`, as a finding of its own, with its samples."""
        episodes = find_episodes(self.model, stretch.kind, log, since_s, self.settings.anomaly_score)
        return [self._anomaly(stretch, log, episode) for episode in episodes]

    def _anomaly(self, stretch: Stretch, log: Log, episode: Episode) -> tuple[Row, list[Row]]:
        start_s, trace = float(log.time_s[episode.first]), episode.trace
        piece, worst = stretch.piece_at(start_s), int(np.argmax(trace.score))
        anomaly_id = fingerprint([stretch.cell_id, episode.measure, round(start_s)])[:12]
        row = {
            "anomaly_id": anomaly_id,
            "cell_id": stretch.cell_id,
            "measure": episode.measure,
            "start_time": _clock(stretch, start_s),
            "start_second": round(start_s - piece.offset_s, 3),
            "duration_seconds": round(log.time_s[episode.last] - start_s, 3),
            "source_file": piece.path,
            "expected": round(trace.expected[1, worst], 4),
            "seen": trace.seen[worst],
            "score": round(trace.score[worst], 1),
            "likely_cause": episode.likely_cause,
            "finding_id": anomaly_id,
            "cells_affected": 1,
            "run_id": self.run_id,
        }
        samples = [
            {"anomaly_id": anomaly_id, "seconds": log.time_s[sample] - start_s, "current_ampere": log.current_a[sample]}
            | {"seen": seen, **{f"expected_p{p}": value for p, value in zip(PERCENTILES, expected, strict=True)}}
            for sample, seen, expected in zip(trace.samples, trace.seen, trace.expected.T.round(4), strict=True)
        ]
        return row, samples


def _clock(stretch: Stretch, time_s: float) -> datetime | None:
    return datetime.fromtimestamp(time_s, UTC) if stretch.is_dated else None
