"""Says in plain words how far the fade forecasts can be trusted, from their scores on this fleet."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from fadecast.jobs.report.wording import counted, format_number
from fadecast.schemas.ages import age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

# Fewer tested cells than this say little about a model.
MIN_CELLS = 8
# An 80 % range that holds less often than this misleads.
MIN_COVERAGE = 0.65
# With a larger error, in per cent of life, a median is no basis for a plan.
MAX_LIFE_ERROR_PCT = 20
RANGE_WORDS = "80\N{NO-BREAK SPACE}% range"


@dataclass(frozen=True, kw_only=True)
class ForecastScore:
    """The accuracy of the forecasts of life (`rul`) or of `soh` in one test."""

    measure: str
    is_realised: bool = False
    """Whether it scores published forecasts that have come due, and not a back-test."""
    cells: int
    error: float
    """The mean absolute error: in per cent for life, and in points for SOH."""
    coverage: float | None
    """The share of outcomes that fell between P10 and P90."""
    horizon: str = ""
    """How far ahead SOH was forecast, such as "100 cycles"."""
    age: str = ""
    """The age at which the forecasts were made, if they were all made at one."""

    @property
    def is_too_narrow(self) -> bool:
        """Whether the truth fell between P10 and P90 too seldom. It is False if too few cells were scored to tell."""
        return self.cells >= MIN_CELLS and self.coverage is not None and self.coverage < MIN_COVERAGE


@dataclass(frozen=True)
class Trust:
    """The verdict on how far the forecasts can be trusted, with the sentences of evidence for it."""

    level: Literal["good", "fair", "poor"]
    headline: str
    evidence: list[str]

    @property
    def warning(self) -> str:
        """The headline if the level of trust is "poor", or else an empty string. It is shown beside the answers."""
        return self.headline if self.level == "poor" else ""


def trust_in_model(method: str, accuracy: Sequence[Row]) -> Trust:
    """Return the verdict from the `accuracy` rows of the fade model, whose name in those rows is `method`.

    Scores of published forecasts whose outcome is now known ("realised") are preferred to those of the back-test.
    """
    wanted = {("realised", "published"), ("backtest", method)}
    rows = [row for row in accuracy if (row["source"], row["method"]) in wanted and row["error"] is not None]
    rows.sort(key=_evidence_order)
    life = [_accuracy_score(row) for row in rows if row["measure"] == "rul"]
    soh = [_accuracy_score(row) for row in rows if row["measure"] == "soh"]
    by_horizon = [score for score in soh if score.is_realised == soh[0].is_realised]
    return _judge_scores(life[0] if life else None, soh[0] if soh else None, by_horizon)


def trust_in_replay(backtest: Sequence[Row]) -> Trust:
    """Return the verdict from the rows of `backtest`, in which the cells were forecast again at earlier ages."""
    life = []
    soh = []
    for row in backtest:
        age, horizon = (age_text(row[name], row["life_unit"]) for name in ("age", "horizon"))
        if row["ended_cells"]:
            life.append(
                ForecastScore(
                    measure="rul",
                    cells=row["ended_cells"],
                    error=row["life_error_pct"],
                    coverage=row["life_coverage"],
                    age=age,
                )
            )
        if row["cells"]:
            soh.append(
                ForecastScore(
                    measure="soh",
                    cells=row["cells"],
                    error=row["soh_error_points"],
                    coverage=row["soh_coverage"],
                    horizon=horizon,
                    age=age,
                )
            )
    # Cycled and stored cells are scored at different horizons, which cannot be averaged.
    at_one_horizon = [score for score in soh if score.horizon == soh[0].horizon]
    return _judge_scores(_pool_scores(life), _pool_scores(at_one_horizon), [*life, *soh])


def signals_gain_text(method: str, accuracy: Sequence[Row]) -> str | None:
    """Return a sentence that compares the back-test's error in life with and without the model's signals.

    Signals are its inputs other than capacity, such as resistance. The result is None unless both errors were scored.
    """
    errors = {row["method"]: row["error"] for row in accuracy if (row["source"], row["measure"]) == ("backtest", "rul")}
    with_signals = errors.get(method)
    without = errors.get(f"{method}_without_signals")
    if with_signals is None or without is None:
        return None
    now = format_number(with_signals / 100, ".1%")
    before = format_number(without / 100, ".1%")
    signals = "Signals such as the discharge curve and resistance"
    if now == before:
        return f"{signals} made no difference to the error in life, of {now}."
    change = "lowered" if with_signals < without else "raised"
    return f"{signals} {change} the error in life to {now}, from {before} on capacity alone."


def _evidence_order(row: Row) -> tuple[bool, bool, int]:
    """Return a sort key for rows of `accuracy`: enough cells first, then realised scores, then long horizons."""
    return row["cells"] < MIN_CELLS, row["source"] != "realised", -(row["horizon_cycles"] or 0)


def _accuracy_score(row: Row) -> ForecastScore:
    """Return a row of `accuracy` as a score."""
    horizon = counted(row["horizon_cycles"], "cycle") if row["horizon_cycles"] else ""
    return ForecastScore(
        measure=row["measure"],
        is_realised=row["source"] == "realised",
        cells=row["cells"],
        error=row["error"],
        coverage=row["coverage"],
        horizon=horizon,
    )


def _pool_scores(scores: Sequence[ForecastScore]) -> ForecastScore | None:
    """Return the mean of scores at several ages, in which every forecast weighs the same. None if there are none."""
    if not scores:
        return None
    counts = [score.cells for score in scores]
    error = fmean([score.error for score in scores], counts)
    coverage = fmean([score.coverage or 0 for score in scores], counts)
    return ForecastScore(
        measure=scores[0].measure, cells=max(counts), error=error, coverage=coverage, horizon=scores[0].horizon
    )


def _judge_scores(life: ForecastScore | None, soh: ForecastScore | None, details: Sequence[ForecastScore]) -> Trust:
    """Return the verdict from the overall scores of life and SOH, and from the `details` by age or horizon.

    The details are judged too, so that a good mean cannot hide a weak one.
    """
    overall = [score for score in (life, soh) if score]
    if not overall:
        advice = "None has been compared with an outcome in this fleet yet, so plan with the ranges, not the medians."
        return Trust("fair", "The forecasts are untested on these cells.", [advice])
    weak = [score for score in details if score.is_too_narrow and score not in overall]
    evidence = [_score_text(score) for score in overall]
    if weak:
        evidence.append(_narrow_ranges_text(weak))
    if any(score.is_too_narrow for score in overall):
        return Trust("poor", "Do not rely on the ranges: they have been too narrow.", evidence)
    if weak:
        where = "at some ages" if weak[0].age else "at some horizons"
        return Trust("fair", f"The ranges have been too narrow {where}.", evidence)
    if life is None or life.cells < MIN_CELLS:
        return Trust("fair", "Too few cells have ended to test the forecast lives, so plan with the ranges.", evidence)
    if life.error > MAX_LIFE_ERROR_PCT:
        return Trust("fair", "The forecast lives are rough, so plan with the ranges, not the medians.", evidence)
    return Trust("good", "The forecasts have held up on this fleet.", evidence)


def _score_text(score: ForecastScore) -> str:
    """Return a sentence that gives a score's error and coverage."""
    cells = counted(score.cells, "cell")
    test = f"In past forecasts of {cells}" if score.is_realised else f"In a back-test on {cells}"
    if score.measure == "rul":
        miss = f"life was off by {format_number(score.error / 100, '.0%')} on average"
    else:
        miss = f"SOH {score.horizon} ahead was off by {score.error:.2f} points"
    if score.coverage is None:
        return f"{test}, {miss}."
    return f"{test}, {miss}, and the {RANGE_WORDS} held {format_number(score.coverage, '.0%')} of outcomes."


def _narrow_ranges_text(weak: Sequence[ForecastScore]) -> str:
    """Return a sentence on how seldom the truth fell between P10 and P90, at each age or horizon in `weak`.

    It covers only the measure of the first score, which is life or SOH.
    """
    shown = [score for score in weak if score.measure == weak[0].measure]
    phrases = [f"at an age of {score.age}" if score.age else f"{score.horizon} ahead" for score in shown]
    shares = [f"{format_number(score.coverage, '.0%')} {phrase}" for score, phrase in zip(shown, phrases, strict=True)]
    measure = "life" if weak[0].measure == "rul" else "SOH"
    return f"The {RANGE_WORDS} of {measure} held only {join_with_and(shares)}."
