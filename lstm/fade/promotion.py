"""Calibrate a newly trained model, and decide whether it, a baseline or the reigning model is published."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from lstm.fade.backtest import NEW, REIGNING, CellBacktest, horizon_cycles, joined, rows_of
from lstm.fade.baselines import BASELINES
from lstm.fade.calibration import Bands, apply_calibration, calibrate
from lstm.fade.history import Reals
from lstm.fade.model import Model
from lstm.fade.outlook import Outlook
from lstm.fade.scores import Misses, Score, mean_known, misses, scores
from schemas.settings.model import ModelSettings

Verdict = Literal["promote", "keep", "baseline", "too_few_cells"]

FEWEST_TO_TELL = 5
CONFIDENCE = 0.9


@dataclass(frozen=True)
class Judgement:
    model: Model
    """Calibrated: the new network, or the baseline that stands in for it."""
    verdict: Verdict
    reason: str
    scores: list[Score]

    @property
    def promote(self) -> bool:
        return self.verdict != "keep"


def judge(draft: Model, backtests: Iterable[CellBacktest | None], settings: ModelSettings) -> Judgement:
    tests = joined(sorted(filter(None, backtests), key=lambda test: test.cell_id[0]))
    cell_ids, first_rows, cell = np.unique(tests.cell_id, return_index=True, return_inverse=True)
    fold = np.array([draft.design.folds[cell_id] for cell_id in cell_ids])[cell]
    horizons = horizon_cycles(draft)
    missed = {
        name: misses(tests, cross_calibrated(tests, outlook, cell, fold), horizons, cell)
        for name, outlook in tests.outlooks.items()
        if is_finite(outlook) and (name != NEW or all(np.isfinite(part).all() for part in draft.weights.values()))
    }
    winner, verdict, reason = decide(missed, len(cell_ids), settings.promotion_margin)
    calibration = calibrate(tests.outlooks[winner], tests.future, cell)
    if winner == NEW:
        model = replace(draft, calibration=calibration)
    else:
        model = Model(draft.design, {}, calibration, next(name for name in BASELINES if name == winner))
    named = {draft.method if name == NEW else name: value for name, value in missed.items()}
    table = scores(named, [missed[name] for name in BASELINES], tests.cohort[first_rows], horizons)
    return Judgement(model, verdict, reason, list(table))


def is_finite(outlook: Outlook) -> bool:
    return all(part is None or np.isfinite(part).all() for part in vars(outlook).values())


def cross_calibrated(tests: CellBacktest, outlook: Outlook, cell: np.ndarray, fold: np.ndarray) -> Bands:
    """Each fold's bands from the other folds' errors: bands scored on the cells that set them always look right."""
    if outlook.drops is not None:
        outlook = replace(outlook, drops=outlook.drops[:, :1])
    parts = []
    for held_out in (fold == number for number in np.unique(fold)):
        calibration = calibrate(rows_of(outlook, ~held_out), rows_of(tests.future, ~held_out), cell[~held_out])
        parts.append(apply_calibration(calibration, rows_of(outlook, held_out)))
    return rows_of(joined(parts), np.argsort(np.argsort(fold, kind="stable")))


def decide(missed: dict[str, Misses], cells: int, margin: float) -> tuple[str, Verdict, str]:
    """Tonight's best method, what becomes of it, and why."""
    baseline = min(BASELINES, key=lambda name: mean_known(measures(missed[name])["SOH"]) or 0)
    winner: str = baseline
    verdict: Verdict = "baseline"
    if NEW not in missed:
        reason = "Training gave values that are not numbers; try a lower train.learning_rate."
        if REIGNING in missed:
            return winner, "keep", f"{reason} The reigning model stays."
        reason += f" The baseline {baseline} is published instead."
    elif cells < FEWEST_TO_TELL:
        return NEW, "too_few_cells", f"With {cells} cells no back-test can tell models apart, so the newest is used."
    elif how := clearly_better(missed[baseline], missed[NEW], margin):
        reason = f"The baseline {baseline} clearly beats the network ({how})."
    else:
        winner, verdict = NEW, "promote"
        rivals = "the reigning model or a baseline" if REIGNING in missed else "a baseline"
        reason = f"On {cells:,} held-out cells it is not clearly worse, by over {margin:.0%}, than {rivals}."
    if REIGNING in missed and (how := clearly_better(missed[REIGNING], missed[winner], margin)):
        return winner, "keep", f"The reigning model stays: it is clearly better ({how})."
    return winner, verdict, reason


def measures(missed: Misses) -> dict[str, Reals]:
    """Each cell's error in SOH, over the horizons that its record covers, and in life."""
    soh = np.ma.masked_invalid(missed.error[:, :-1]).mean(axis=1).filled(np.nan)
    return {"SOH": soh, "life": missed.error[:, -1]}


def clearly_better(rival: Misses, own: Misses, margin: float) -> str | None:
    """How the rival wins, if it is ahead on one measure by the margin and beyond chance, and behind on neither."""
    wins = []
    for (name, theirs), ours in zip(measures(rival).items(), measures(own).values(), strict=True):
        theirs, ours = theirs[~np.isnan(ours)], ours[~np.isnan(ours)]
        if len(ours) < FEWEST_TO_TELL:
            continue
        if theirs.mean() > (1 + margin) * ours.mean():
            return None
        chance = stdtrit(len(ours) - 1, CONFIDENCE) * np.std(ours - theirs, ddof=1) / np.sqrt(len(ours))
        if ours.mean() - theirs.mean() > max(margin * theirs.mean(), chance):
            wins.append(f"{name} error {theirs.mean():.3g} against {ours.mean():.3g} on {len(ours)} cells")
    return "; ".join(wins) or None
