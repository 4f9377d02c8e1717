"""Backtest scores by method, cohort and horizon: the rows of `accuracy`. Every cell weighs the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fadecast.lstm.fade.backtest import CellScores, known_mean
from fadecast.lstm.fade.baselines import BASELINES
from fadecast.lstm.fade.history import Reals

ALL_CELLS = "all"


@dataclass(frozen=True)
class Score:
    method: str
    cohort: str
    """`all`, or a chemistry."""
    measure: Literal["soh", "rul"]
    horizon_cycles: int | None
    cells: int
    error: float
    """Mean absolute error of P50: in SOH points for `soh`, in per cent of the cell's life for `rul`."""
    bias: float
    coverage: float | None
    skill: float | None
    """1 - error / the error of the best baseline."""


def scores(cells: Sequence[CellScores], horizons: Reals) -> Iterator[Score]:
    chemistries = sorted({cell.chemistry for cell in cells if cell.chemistry})
    if len({cell.chemistry for cell in cells}) > 1:
        for chemistry in chemistries:
            yield from _cohort_scores(chemistry, [cell for cell in cells if cell.chemistry == chemistry], horizons)
    if cells:
        yield from _cohort_scores(ALL_CELLS, cells, horizons)


def _cohort_scores(cohort: str, cells: Sequence[CellScores], horizons: Reals) -> Iterator[Score]:
    by_method = {method: np.array([cell.misses[method] for cell in cells]) for method in cells[0].misses}
    to_beat = np.min([known_mean(by_method[name][:, 0]) for name in BASELINES], axis=0)
    columns = {int(cycles): column for column, cycles in enumerate(horizons)} | {None: -1}
    for horizon, column in columns.items():
        for method, misses in by_method.items():
            error, bias, coverage = known_mean(misses[:, :, column]).tolist()
            if np.isfinite(error):
                yield Score(
                    method,
                    cohort,
                    "rul" if horizon is None else "soh",
                    horizon,
                    cells=int(np.isfinite(misses[:, 0, column]).sum()),
                    error=error,
                    bias=bias,
                    coverage=None if method in BASELINES or np.isnan(coverage) else coverage,
                    skill=float(1 - error / to_beat[column]) if to_beat[column] else None,
                )
