"""Whether a cell will meet its target life, and so whether its test can stop without harm to its group's verdict."""

from typing import Literal, NamedTuple

from fadecast.jobs.decisions.confidence import CONFIDENCE
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.qualification import Qualification
from fadecast.schemas.ages import age_text
from fadecast.schemas.contract import Row

# While a group's verdict may still change, one wrong stop can lose it. A stop may then take only this share of the
# risk that `life.stop_probability` allows.
RISK_SHARE_WHILE_UNDECIDED = 0.5


class Advice(NamedTuple):
    """What to do with a cell's test, and the sentences that say why."""

    action: Literal["stop", "continue"]
    reason: str


class GroupNeeds:
    """Which of a group's running cells must keep running for the sake of the group's verdict."""

    def __init__(self, group: Qualification) -> None:
        """Work out from the group's qualification whether its verdict may still change."""
        self.is_undecided = group.verdict == "not yet"
        is_surely_failing = group.verdict == "fail" and group.probability_of_final_verdict("fail") >= CONFIDENCE
        self._is_final = group.verdict == "pass" or is_surely_failing
        # A pass rests on how long each cell lasts, and a stopped cell keeps all the uncertainty of its forecast.
        # So they all run on until a pass is ruled out with the confidence that a verdict takes.
        may_pass = group.probability_of_final_verdict("pass") > 1 - CONFIDENCE
        self._needs_every_cell = self.is_undecided and may_pass
        self._weakest_cell = _weakest_cell_to_keep(group)

    def reason_to_continue(self, cell: CellLife, stop_probability: float) -> str | None:
        """Return why a cell must stay on test for its group's qualification verdict, or None if it may stop.

        It is called for a cell whose own forecast would allow its test to stop.
        """
        probability = cell.target_probability or 0
        risk_of_wrong_stop = min(probability, 1 - probability)
        is_risky = risk_of_wrong_stop > RISK_SHARE_WHILE_UNDECIDED * (1 - stop_probability)
        if self._needs_every_cell or (is_risky and not self._is_final):
            return "But the verdict on its group still needs it."
        if cell is self._weakest_cell:
            return "But as the weakest of its group it runs on, to show a knee that the forecasts may have missed."
        return None


def _weakest_cell_to_keep(group: Qualification) -> CellLife | None:
    """Return the running cell least likely to reach its target, if the group has not failed and rests on forecasts.

    A knee that no cell has shown would make every forecast wrong at once, so this cell runs on to reveal it.
    """
    if group.verdict == "fail" or not group.needs_forecasts:
        return None
    before_target = [cell for cell in group.distribution.cells if cell.is_running and not cell.has_reached_target]
    return min(before_target, key=lambda cell: cell.target_probability or 0, default=None)


def advice_columns(cell: CellLife, needs: GroupNeeds | None, maturity: Maturity, stop_probability: float) -> Row:
    """Return a cell's target life, its probability of reaching it, and the advice to stop or continue its test.

    They are columns of `cell_status`. `needs` says which cells must keep running for the verdict on this cell's group,
    and is None if it has no such group.
    """
    columns = {"target_life": cell.target, "target_probability": cell.target_probability}
    has_outcome = cell.life is not None or cell.has_reached_target
    if not has_outcome or cell.is_retired:
        return columns | {"advice": None, "advice_reason": None}
    action, reason = _advice_if_alone(cell, maturity, stop_probability)
    if action == "stop" and cell.is_running and needs:
        if objection := needs.reason_to_continue(cell, stop_probability):
            action = "continue"
            reason += f" {objection}"
        elif needs.is_undecided:
            reason += " Its group has no verdict yet, but running this cell on is unlikely to bring one."
    return columns | {"advice": action, "advice_reason": reason}


def _advice_if_alone(cell: CellLife, maturity: Maturity, stop_probability: float) -> Advice:
    """Return the advice for a cell without regard to its group."""
    probability = cell.target_probability
    if cell.target is None or probability is None:
        if cell.measured_life is not None:
            return Advice("stop", f"Its life ended at {age_text(cell.measured_life, cell.unit)}.")
        return Advice("continue", "It has no target life, so its test runs to end of life.")
    its_target = f"its target of {age_text(cell.target, cell.unit)}"
    if cell.measured_life is not None:
        life = age_text(cell.measured_life, cell.unit)
        outcome = "meets" if probability else "misses"
        return Advice("stop", f"Its life ended at {life}, which {outcome} {its_target}.")
    if cell.has_reached_target:
        return Advice("stop", f"It has reached {its_target}.")
    chance = _percent_text(probability)
    if 1 - stop_probability < probability < stop_probability:
        return Advice("continue", f"It is still open whether it meets {its_target}: the chance is {chance}.")
    if too_early := maturity.why_too_early(cell):
        return Advice("continue", f"The chance that it meets {its_target} is {chance}, but {too_early}.")
    if probability >= stop_probability:
        return Advice("stop", f"It is {chance} likely to meet {its_target}.")
    return Advice("stop", f"It is {_percent_text(1 - probability)} likely to miss {its_target}.")


def _percent_text(probability: float) -> str:
    """Return a probability as a percentage. A forecast is never certain, so it never reads 0 % or 100 %."""
    if probability > 0.99:
        return "over 99 %"
    if probability < 0.01:
        return "under 1 %"
    return f"{100 * probability:.0f} %"
