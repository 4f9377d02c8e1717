"""Scores the backtest, and decides whether the prior, the tuned model or the current one is published."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fadecast.lstm.fade.backtest import BASELINES, Backtest, CellScores, known_mean, without_signals
from fadecast.lstm.fade.model import PRIOR_METHOD
from fadecast.lstm.training.model_selection import CURRENT_METHOD, MIN_CASES_TO_COMPARE, Promotion, choose_model
from fadecast.schemas.arrays import Reals

ALL_CELLS = "all"
# The backtest asks one member at a time, which errs about this much more than the ensemble that is published.
MEMBER_HANDICAP = 1.1


def promote(backtest: Backtest, cells: Sequence[CellScores]) -> Promotion:
    """Weighs the errors in SOH and in life alike, each as a share of the prior's."""
    scores, settings = list(_scores(cells, backtest.horizons)), backtest.design.settings
    methods = [*backtest.contenders, *[CURRENT_METHOD] * bool(backtest.current)]
    cells = [cell for cell in cells if np.isfinite(cell.misses[PRIOR_METHOD][0, :-1]).any()]
    if len(cells) < MIN_CASES_TO_COMPARE:
        reason = (
            f"The prior is used as it is: tuning needs {MIN_CASES_TO_COMPARE} cells with a past, "
            f"and there are {len(cells)}."
        )
        return Promotion(backtest.contenders[PRIOR_METHOD], True, reason, scores)
    soh = {m: np.array([known_mean(cell.misses[m][0, :-1]) for cell in cells]) for m in methods}
    life = {m: np.array([cell.misses[m][0, -1] for cell in cells]) for m in methods}
    errors = {
        m: known_mean(np.array([e[m] / (known_mean(e[PRIOR_METHOD]) + 1e-9) for e in (soh, life)])) for m in methods
    }

    ranked = sorted(backtest.contenders, key=lambda m: errors[m].mean() / (1 if m == PRIOR_METHOD else MEMBER_HANDICAP))
    best = choose_model({method: errors[method] for method in ranked}, settings.promotion_margin)
    is_promoted = (
        choose_model({m: errors[m] for m in (best, CURRENT_METHOD) if m in errors}, settings.promotion_margin) == best
    )
    outcome = f"{_name(best).capitalize()} is published" if is_promoted else "The current model stays"
    reason = f"{outcome}. On {len(cells):,} held-out cells, SOH is missed in points: "
    reason += ", ".join(f"{_name(m)} by {soh[m].mean():.2f}" for m in methods) + "."
    if ended := int(np.isfinite(life[PRIOR_METHOD]).sum()):
        reason += f" On the {ended:,} that have ended, life is missed in per cent: "
        reason += ", ".join(f"{_name(m)} by {known_mean(life[m]):.1f}" for m in methods) + "."
        if without_signals(best) in cells[0].misses:
            on_capacity = known_mean(np.array([cell.misses[without_signals(best)][0, -1] for cell in cells]))
            reason += f" Without its signals, {_name(best)} would miss by {on_capacity:.1f}."
    if is_promoted and CURRENT_METHOD in errors and errors[CURRENT_METHOD].mean() < errors[best].mean():
        reason += " The current model's lead is too small to keep it."
    return Promotion(backtest.contenders[best], is_promoted, reason, scores)


def _scores(cells: Sequence[CellScores], horizons: Reals) -> Iterator[dict[str, Any]]:
    """Rows of `accuracy`, for each chemistry where there are several, and for all cells. Every cell weighs the same."""
    chemistries = {cell.chemistry for cell in cells}
    cohorts = sorted(filter(None, chemistries)) if len(chemistries) > 1 else []
    for cohort in [*cohorts, ALL_CELLS] if cells else []:
        own = [cell for cell in cells if cohort in (cell.chemistry, ALL_CELLS)]
        by_method = {method: np.array([cell.misses[method] for cell in own]) for method in own[0].misses}
        to_beat = np.min([known_mean(by_method[name][:, 0]) for name in BASELINES], axis=0)
        for horizon, column in ({int(cycles): place for place, cycles in enumerate(horizons)} | {None: -1}).items():
            for method, misses in by_method.items():
                error, bias, coverage = known_mean(misses[:, :, column]).tolist()
                if np.isfinite(error):
                    yield {
                        "method": method,
                        "cohort": cohort,
                        "measure": "rul" if horizon is None else "soh",
                        "horizon_cycles": horizon,
                        "cells": int(np.isfinite(misses[:, 0, column]).sum()),
                        "error": error,
                        "bias": bias,
                        "coverage": None if method in BASELINES or np.isnan(coverage) else coverage,
                        "skill": float(1 - error / to_beat[column]) if to_beat[column] else None,
                    }


def _name(method: str) -> str:
    return {PRIOR_METHOD: "the prior", CURRENT_METHOD: "the current model"}.get(method, f"the tuned {method}")
