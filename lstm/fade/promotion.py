"""Sums up the backtest, and decides whether the prior, the tuned model or the current one is published."""

from collections.abc import Iterator, Sequence

import numpy as np

from fadecast.lstm.fade.backtest import (
    BASELINES,
    LIFE_COLUMN,
    SOH_COLUMNS,
    Backtest,
    CellScores,
    Metrics,
    mean_ignoring_nan,
    name_without_signals,
)
from fadecast.lstm.fade.model import PRIOR_METHOD
from fadecast.lstm.training.model_selection import CURRENT_METHOD, MIN_CASES_TO_COMPARE, Promotion, choose_model
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row

ALL_CELLS = "all"
ERROR_FIELD = Metrics._fields.index("error")
# The backtest runs one member at a time, which errs about this many times as much as the ensemble that is published.
SINGLE_MEMBER_ERROR_FACTOR = 1.1


def decide_promotion(backtest: Backtest, cells: Sequence[CellScores]) -> Promotion:
    """Pick the best of the backtest's candidates, and decide whether it replaces the current model."""
    rows = list(_accuracy_rows(cells, backtest.horizons))
    cells = [cell for cell in cells if np.isfinite(cell.by_method[PRIOR_METHOD].error[SOH_COLUMNS]).any()]
    if len(cells) < MIN_CASES_TO_COMPARE:
        reason = (
            f"The prior is used as it is: tuning needs {MIN_CASES_TO_COMPARE} cells with a past, "
            f"and there are {len(cells)}."
        )
        return Promotion(backtest.candidates[PRIOR_METHOD], True, reason, rows)

    errors = {method: _relative_errors(cells, method) for method in backtest.models}
    margin = backtest.spec.settings.promotion_margin
    ranked = sorted(backtest.candidates, key=lambda method: _expected_ensemble_error(method, errors[method]))
    best = choose_model({method: errors[method] for method in ranked}, margin)
    finalists = {method: errors[method] for method in (best, CURRENT_METHOD) if method in errors}
    is_promoted = choose_model(finalists, margin) == best

    outcome = f"{_display_name(best).capitalize()} is published." if is_promoted else "The current model stays."
    sentences = [outcome, *_describe_errors(cells, list(backtest.models), best)]
    if is_promoted and CURRENT_METHOD in errors and errors[CURRENT_METHOD].mean() < errors[best].mean():
        sentences.append("The current model's lead is too small to keep it.")
    return Promotion(backtest.candidates[best], is_promoted, " ".join(sentences), rows)


def _soh_errors(cells: Sequence[CellScores], method: str) -> Reals:
    """Return each cell's mean absolute error in percentage points of SOH, over its origins and the horizons."""
    return np.array([mean_ignoring_nan(cell.by_method[method].error[SOH_COLUMNS]) for cell in cells])


def _life_errors(cells: Sequence[CellScores], method: str) -> Reals:
    """Return each cell's mean absolute error over its origins, in per cent of its life, or NaN if it has not ended."""
    return np.array([cell.by_method[method].error[LIFE_COLUMN] for cell in cells])


def _relative_errors(cells: Sequence[CellScores], method: str) -> Reals:
    """Return, for each cell, the mean of its errors in SOH and in life, each as a share of the prior's mean error."""
    soh = _soh_errors(cells, method) / (mean_ignoring_nan(_soh_errors(cells, PRIOR_METHOD)) + 1e-9)
    life = _life_errors(cells, method) / (mean_ignoring_nan(_life_errors(cells, PRIOR_METHOD)) + 1e-9)
    return mean_ignoring_nan(np.array([soh, life]))


def _expected_ensemble_error(method: str, errors: Reals) -> float:
    """Return the mean error that a candidate is expected to have once all its members forecast together."""
    if method == PRIOR_METHOD:
        return float(errors.mean())
    return float(errors.mean() / SINGLE_MEMBER_ERROR_FACTOR)


def _describe_errors(cells: Sequence[CellScores], methods: Sequence[str], best: str) -> Iterator[str]:
    """Yield sentences that give each method's mean errors, and what the signals gained for the `best` one."""
    in_soh = [f"{_display_name(method)} by {_soh_errors(cells, method).mean():.2f}" for method in methods]
    yield f"On {len(cells):,} held-out cells, SOH is missed in points: {', '.join(in_soh)}."
    ended_count = int(np.isfinite(_life_errors(cells, PRIOR_METHOD)).sum())
    if not ended_count:
        return
    in_life = [f"{_display_name(method)} by {mean_ignoring_nan(_life_errors(cells, method)):.1f}" for method in methods]
    yield f"On the {ended_count:,} that have ended, life is missed in per cent: {', '.join(in_life)}."
    if name_without_signals(best) in cells[0].by_method:
        error = mean_ignoring_nan(_life_errors(cells, name_without_signals(best)))
        yield f"Without its signals, {_display_name(best)} would miss by {error:.1f}."


def _accuracy_rows(cells: Sequence[CellScores], horizons: Reals) -> Iterator[Row]:
    """Yield the rows of the table `accuracy`: for each chemistry if there are several, and then for all cells."""
    chemistries = {cell.chemistry for cell in cells}
    if len(chemistries) > 1:
        for chemistry in sorted(filter(None, chemistries)):
            yield from _cohort_rows(chemistry, [cell for cell in cells if cell.chemistry == chemistry], horizons)
    if cells:
        yield from _cohort_rows(ALL_CELLS, cells, horizons)


def _cohort_rows(cohort: str, cells: Sequence[CellScores], horizons: Reals) -> Iterator[Row]:
    """Yield one cohort's rows of `accuracy`, for each method and horizon. Every cell has the same weight."""
    # By method, [cells, fields of `Metrics`, SOH horizons + 1].
    metrics = {method: np.array([cell.by_method[method] for cell in cells]) for method in cells[0].by_method}
    baseline_errors = np.min([mean_ignoring_nan(metrics[name][:, ERROR_FIELD]) for name in BASELINES], axis=0)
    columns: dict[int | None, int] = {int(cycles): column for column, cycles in enumerate(horizons)}
    columns[None] = LIFE_COLUMN
    for horizon, column in columns.items():
        for method, by_cell in metrics.items():
            error, bias, coverage = mean_ignoring_nan(by_cell[:, :, column]).tolist()
            if not np.isfinite(error):
                continue
            yield {
                "method": method,
                "cohort": cohort,
                "measure": "rul" if horizon is None else "soh",
                "horizon_cycles": horizon,
                "cells": int(np.isfinite(by_cell[:, ERROR_FIELD, column]).sum()),
                "error": error,
                "bias": bias,
                "coverage": None if method in BASELINES or np.isnan(coverage) else coverage,
                "skill": float(1 - error / baseline_errors[column]) if baseline_errors[column] else None,
            }


def _display_name(method: str) -> str:
    """Return the words for a method in a sentence, such as "the tuned lstm"."""
    return {PRIOR_METHOD: "the prior", CURRENT_METHOD: "the current model"}.get(method, f"the tuned {method}")
