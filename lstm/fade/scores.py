"""Back-test scores by cohort and horizon. Every cell weighs the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lstm.fade.backtest import CellBacktest
from lstm.fade.calibration import Bands
from lstm.fade.curves import remaining_cycles, soh_ahead
from lstm.fade.history import Reals

ALL_CELLS = "all"


@dataclass(frozen=True)
class Score:
    method: str
    """The network, a baseline, or `reigning`."""
    cohort: str
    """`all`, or a chemistry."""
    measure: Literal["soh", "rul"]
    horizon_cycles: int | None
    cells: int
    error: float
    """Mean absolute error of P50: in SOH points for `soh`, in per cent of the cell's life for `rul`."""
    bias: float
    """Forecast less truth, in the same unit."""
    coverage: float | None
    """The share of truths between P10 and P90, with bands calibrated on the other folds."""
    skill: float | None
    """1 - error / the error of the best baseline."""


@dataclass(frozen=True)
class Misses:
    """[cells, columns], NaN where unknown: a column for each SOH horizon, and a last one for remaining life."""

    error: Reals
    bias: Reals
    covered: Reals


def misses(tests: CellBacktest, bands: Bands, horizons: Reals, cell: np.ndarray) -> Misses:
    present = tests.present
    soh = soh_ahead(bands, present, np.broadcast_to(horizons, tests.true_soh.shape))
    low, middle, high = np.concatenate([soh, remaining_cycles(bands, present)[:, :, None]], axis=2).transpose(1, 0, 2)
    truth = np.column_stack([tests.true_soh, tests.true_rul_cycles])
    miss = 100 * (middle - truth)
    miss[:, -1] /= present.age + tests.true_rul_cycles
    covered = np.where(np.isnan(truth), np.nan, (low - 1e-9 <= truth) & (truth <= high + 1e-9))
    # A forecast held at the threshold covers a dead cell for free.
    covered[:, :-1][middle[:, :-1] <= (present.level - present.headroom)[:, None] + 1e-9] = np.nan
    return Misses(*(cell_means(values, cell) for values in (np.abs(miss), miss, covered)))


def cell_means(values: Reals, cell: np.ndarray) -> Reals:
    sums = np.array([np.bincount(cell, column) for column in np.nan_to_num(values).T])
    counts = np.array([np.bincount(cell, column) for column in ~np.isnan(values).T])
    means: Reals = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0).T
    return means


def mean_known(values: Reals) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def scores(
    methods: dict[str, Misses], baselines: list[Misses], cohorts: np.ndarray, horizons: Reals
) -> Iterator[Score]:
    """`cohorts` has an entry for each cell."""
    groups = {ALL_CELLS: np.ones(len(cohorts), dtype=bool)}
    if len(set(cohorts)) > 1:
        groups = {name: cohorts == name for name in sorted(set(cohorts) - {""})} | groups
    columns = {int(cycles): column for column, cycles in enumerate(horizons)} | {None: -1}
    for cohort, cells in groups.items():
        for horizon, column in columns.items():
            to_beat = min(mean_known(baseline.error[cells, column]) or 0 for baseline in baselines)
            for method, missed in methods.items():
                errors = missed.error[cells, column]
                if (error := mean_known(errors)) is not None:
                    yield Score(
                        method,
                        cohort,
                        "rul" if horizon is None else "soh",
                        horizon,
                        cells=int(np.count_nonzero(~np.isnan(errors))),
                        error=error,
                        bias=mean_known(missed.bias[cells, column]) or 0.0,
                        coverage=mean_known(missed.covered[cells, column]),
                        skill=1 - error / to_beat if to_beat else None,
                    )
