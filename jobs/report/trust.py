"""Says in plain words how far the fade forecasts can be trusted, from their scores on this fleet."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from fadecast.jobs.report.wording import counted, number
from fadecast.schemas.ages import age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

# Fewer tested cells than this say little about a model.
FEWEST_CELLS = 8
# An 80 % range that holds less often than this misleads.
LOWEST_COVERAGE = 0.65
# With a larger error, in per cent of life, a median is no basis for a plan.
LARGEST_LIFE_ERROR = 20
RANGE = "80\N{NO-BREAK SPACE}% range"


@dataclass(frozen=True)
class Score:
    """How the forecasts of life (`rul`) or of `soh` did in one test."""

    measure: str
    has_come_due: bool
    """Whether it scores published forecasts, and not a back-test."""
    cells: int
    error: float
    coverage: float | None
    horizon: str = ""
    """How far ahead SOH was forecast, such as "100 cycles"."""
    age: str = ""
    """The age at which the forecasts were made, if they were all made at one."""

    @property
    def is_too_narrow(self) -> bool:
        return self.cells >= FEWEST_CELLS and self.coverage is not None and self.coverage < LOWEST_COVERAGE


@dataclass(frozen=True)
class Trust:
    level: Literal["good", "fair", "poor"]
    headline: str
    evidence: list[str]

    @property
    def warning(self) -> str:
        """The headline if the ranges have failed, which is then repeated beside each answer that rests on them."""
        return self.headline if self.level == "poor" else ""


def trust_in_model(method: str, accuracy: Sequence[Row]) -> Trust:
    """Judges the fade model's rows of `accuracy`. Published forecasts that came due count before the back-test."""
    wanted = {("realised", "published"), ("backtest", method)}
    rows = [row for row in accuracy if (row["source"], row["method"]) in wanted and row["error"] is not None]
    rows.sort(key=lambda row: (row["cells"] < FEWEST_CELLS, row["source"] != "realised", -(row["horizon_cycles"] or 0)))
    life, soh = ([_accuracy_score(row) for row in rows if row["measure"] == measure] for measure in ("rul", "soh"))
    by_horizon = [score for score in soh if score.has_come_due == soh[0].has_come_due]
    return _judge(life[0] if life else None, soh[0] if soh else None, by_horizon)


def trust_in_replay(backtest: Sequence[Row]) -> Trust:
    """Judges the rows of `backtest`, in which the cells were forecast again as they stood at earlier ages."""
    life, soh = [], []
    for row in backtest:
        age, horizon = (age_text(row[name], row["life_unit"]) for name in ("age", "horizon"))
        if row["ended_cells"]:
            life.append(Score("rul", False, row["ended_cells"], row["life_error_pct"], row["life_coverage"], age=age))
        if row["cells"]:
            soh.append(Score("soh", False, row["cells"], row["soh_error_points"], row["soh_coverage"], horizon, age))
    # Cycled and stored cells are scored at different horizons, which cannot be averaged.
    at_one_horizon = [score for score in soh if score.horizon == soh[0].horizon]
    return _judge(_pooled(life), _pooled(at_one_horizon), [*life, *soh])


def signals_gain(method: str, accuracy: Sequence[Row]) -> str | None:
    """Returns a sentence on what the signals did for the forecast lives in the back-test, if the lab has signals."""
    errors = {row["method"]: row["error"] for row in accuracy if (row["source"], row["measure"]) == ("backtest", "rul")}
    with_signals, without = errors.get(method), errors.get(f"{method}_without_signals")
    if with_signals is None or without is None:
        return None
    now, before = number(with_signals / 100, ".1%"), number(without / 100, ".1%")
    signals = "Signals such as the discharge curve and resistance"
    if now == before:
        return f"{signals} made no difference to the error in life, of {now}."
    change = "lowered" if with_signals < without else "raised"
    return f"{signals} {change} the error in life to {now}, from {before} on capacity alone."


def _accuracy_score(row: Row) -> Score:
    horizon = counted(row["horizon_cycles"], "cycle") if row["horizon_cycles"] else ""
    return Score(row["measure"], row["source"] == "realised", row["cells"], row["error"], row["coverage"], horizon)


def _pooled(scores: Sequence[Score]) -> Score | None:
    """Returns the mean of scores at several ages, in which every forecast weighs the same."""
    if not scores:
        return None
    counts = [score.cells for score in scores]
    error = fmean([score.error for score in scores], counts)
    coverage = fmean([score.coverage or 0 for score in scores], counts)
    return Score(scores[0].measure, False, max(counts), error, coverage, scores[0].horizon)


def _judge(life: Score | None, soh: Score | None, details: Sequence[Score]) -> Trust:
    """Judges the overall scores, and then the `details` by age or horizon, so that a mean cannot hide a weak one."""
    overall = [score for score in (life, soh) if score]
    if not overall:
        advice = "None has been compared with an outcome in this fleet yet, so plan with the ranges, not the medians."
        return Trust("fair", "The forecasts are untested on these cells.", [advice])
    weak = [score for score in details if score.is_too_narrow and score not in overall]
    evidence = [_evidence(score) for score in overall]
    if weak:
        evidence.append(_weakness(weak))
    if any(score.is_too_narrow for score in overall):
        return Trust("poor", "Do not rely on the ranges: they have been too narrow.", evidence)
    if weak:
        where = "at some ages" if weak[0].age else "at some horizons"
        return Trust("fair", f"The ranges have been too narrow {where}.", evidence)
    if life is None or life.cells < FEWEST_CELLS:
        return Trust("fair", "Too few cells have ended to test the forecast lives, so plan with the ranges.", evidence)
    if life.error > LARGEST_LIFE_ERROR:
        return Trust("fair", "The forecast lives are rough, so plan with the ranges, not the medians.", evidence)
    return Trust("good", "The forecasts have held up on this fleet.", evidence)


def _evidence(score: Score) -> str:
    cells = counted(score.cells, "cell")
    test = f"In past forecasts of {cells}" if score.has_come_due else f"In a back-test on {cells}"
    if score.measure == "rul":
        miss = f"life was off by {number(score.error / 100, '.0%')} on average"
    else:
        miss = f"SOH {score.horizon} ahead was off by {score.error:.2f} points"
    if score.coverage is None:
        return f"{test}, {miss}."
    return f"{test}, {miss}, and the {RANGE} held {number(score.coverage, '.0%')} of outcomes."


def _weakness(weak: Sequence[Score]) -> str:
    """Returns a sentence on where the ranges of life, or else those of SOH, held too seldom."""
    shown = [score for score in weak if score.measure == weak[0].measure]
    places = [f"at an age of {score.age}" if score.age else f"{score.horizon} ahead" for score in shown]
    shares = [f"{number(score.coverage, '.0%')} {place}" for score, place in zip(shown, places, strict=True)]
    return f"The {RANGE} of {'life' if weak[0].measure == 'rul' else 'SOH'} held only {join_with_and(shares)}."
