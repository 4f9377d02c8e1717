"""Says in plain words how far the fade forecasts can be trusted, from the scores in `accuracy`."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.report.wording import counted, number

# Fewer tested cells than this say little about a model.
FEWEST_CELLS = 8
# An 80 % range that holds less often than this misleads.
LOWEST_COVERAGE = 0.65
# With a larger error, in per cent of life, a median is no basis for a plan.
LARGEST_LIFE_ERROR = 20


@dataclass(frozen=True)
class Trust:
    level: Literal["good", "fair", "poor"]
    headline: str
    evidence: list[str]

    @property
    def caveat(self) -> str:
        """What to say beside any answer that rests on the forecasts."""
        return "" if self.level == "good" else self.headline


def judge_trust(model: Row | None, scores: list[Row]) -> Trust:
    """`scores` are the fade model's. Published forecasts that came due count before the back-test."""
    own = [row for row in scores if row["source"] == "realised" and row["method"] == "published"]
    own += [row for row in scores if row["source"] == "backtest" and model and row["method"] == model["method"]]
    own = [row for row in own if row["error"] is not None]
    own.sort(key=lambda row: (row["cells"] < FEWEST_CELLS, row["source"] != "realised", -(row["horizon_cycles"] or 0)))
    life = next((row for row in own if row["measure"] == "rul"), None)
    soh = next((row for row in own if row["measure"] == "soh"), None)
    tested = [row for row in (life, soh) if row]
    if not tested:
        advice = "None has been compared with an outcome in this fleet yet, so plan with the ranges, not the medians."
        return Trust("fair", "The forecasts are untested on these cells.", [advice])
    evidence = [_evidence(row) for row in tested]
    enough = [row for row in tested if row["cells"] >= FEWEST_CELLS]
    if any(row["coverage"] is not None and row["coverage"] < LOWEST_COVERAGE for row in enough):
        return Trust("poor", "Do not rely on the ranges: they have been too narrow.", evidence)
    if life is None or life not in enough:
        return Trust("fair", "Too few cells have ended to test the forecast lives, so plan with the ranges.", evidence)
    if life["error"] > LARGEST_LIFE_ERROR:
        return Trust("fair", "The forecast lives are rough, so plan with the ranges, not the medians.", evidence)
    return Trust("good", "The forecasts have held up on this fleet.", evidence)


def replay_scores(backtest: list[Row]) -> list[Row]:
    """Returns the rows of `backtest` as scores of the prior, with every forecast weighing the same."""
    scores = []
    for measure, cells, error, coverage in (
        ("rul", "ended_cells", "life_error_pct", "life_coverage"),
        ("soh", "cells", "soh_error_points", "soh_coverage"),
    ):
        if rows := [row for row in backtest if row[cells] and (measure == "rul" or row["life_unit"] == "cycles")]:
            counts = [row[cells] for row in rows]
            scores.append(
                {"source": "backtest", "method": "prior", "measure": measure, "cells": max(counts)}
                | {"horizon_cycles": round(rows[0]["horizon"]) if measure == "soh" else None}
                | {"error": fmean([row[error] for row in rows], counts)}
                | {"coverage": fmean([row[coverage] for row in rows], counts)}
            )
    return scores


def _evidence(row: Row) -> str:
    cells = counted(row["cells"], "cell")
    test = f"In past forecasts of {cells}" if row["source"] == "realised" else f"In a back-test on {cells}"
    if row["measure"] == "rul":
        miss = f"life was off by {number(row['error'] / 100, '.0%')} on average"
    else:
        miss = f"SOH {counted(row['horizon_cycles'] or 0, 'cycle')} ahead was off by {row['error']:.2f} points"
    if row["coverage"] is None:
        return f"{test}, {miss}."
    return f"{test}, {miss}, and the 80\N{NO-BREAK SPACE}% range held {number(row['coverage'], '.0%')} of outcomes."
