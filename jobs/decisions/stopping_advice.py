"""Whether a cell will meet its target life, and so whether its test can stop without harm to its group's verdict."""

from fadecast.jobs.decisions.confidence import CONFIDENCE
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.qualification import Qualification
from fadecast.schemas.ages import age_text
from fadecast.schemas.contract import Row

# While a verdict hangs on the count of short cells, one wrong stop can lose it, so it takes this share of the risk.
RISK_WHILE_UNDECIDED = 0.5


class GroupNeeds:
    """What the verdict on a group still needs of its running cells."""

    def __init__(self, group: Qualification) -> None:
        self.is_undecided = group.verdict == "not yet"
        is_surely_failing = group.verdict == "fail" and group.share_of_endings("fail") >= CONFIDENCE
        self._is_settled = group.verdict == "pass" or is_surely_failing
        # A pass rests on how long each cell lasts, and a cell that is stopped keeps all the doubt of its forecast.
        # So they all run on until a pass is ruled out with the confidence that a verdict takes.
        may_pass = group.share_of_endings("pass") > 1 - CONFIDENCE
        self._needs_every_cell = self.is_undecided and may_pass
        # A knee that no cell has shown would make every forecast wrong at once, so one cell runs on to witness it.
        before_target = [cell for cell in group.account.cells if cell.is_running and not cell.has_reached_target]
        needs_witness = group.verdict != "fail" and group.needs_forecasts and before_target
        self._witness = min(before_target, key=lambda cell: cell.target_probability or 0) if needs_witness else None

    def reason_to_continue(self, cell: CellLife, stop_probability: float) -> str | None:
        """Return why a cell that could stop for its own sake should run on, or None if it need not."""
        probability = cell.target_probability or 0
        is_doubtful = min(probability, 1 - probability) > RISK_WHILE_UNDECIDED * (1 - stop_probability)
        if self._needs_every_cell or (is_doubtful and not self._is_settled):
            return "But the verdict on its group still needs it."
        if cell is self._witness:
            return "But as the weakest of its group it runs on, to show a knee that the forecasts may have missed."
        return None


def advice_columns(cell: CellLife, needs: GroupNeeds | None, maturity: Maturity, stop_probability: float) -> Row:
    """Return a cell's columns of advice. `needs` are those of the verdict that its test serves, if there is one."""
    columns = {"target_life": cell.target, "target_probability": cell.target_probability}
    has_outcome = cell.life is not None or cell.has_reached_target
    if not has_outcome or cell.declared.get("state") == "retired":
        return columns | {"advice": None, "advice_reason": None}
    advice, reason = _advice_for_cell(cell, maturity, stop_probability)
    if advice == "stop" and cell.is_running and needs:
        if objection := needs.reason_to_continue(cell, stop_probability):
            advice, reason = "continue", f"{reason} {objection}"
        elif needs.is_undecided:
            reason += " Its group has no verdict yet, but running this cell on is unlikely to bring one."
    return columns | {"advice": advice, "advice_reason": reason}


def _advice_for_cell(cell: CellLife, maturity: Maturity, sure: float) -> tuple[str, str]:
    """Return the advice and its reason, as if the cell were tested alone."""
    probability = cell.target_probability
    if cell.target is None or probability is None:
        if cell.measured_life is not None:
            return "stop", f"Its life ended at {age_text(cell.measured_life, cell.unit)}."
        return "continue", "It has no target life, so its test runs to end of life."
    its_target = f"its target of {age_text(cell.target, cell.unit)}"
    if cell.measured_life is not None:
        outcome = "meets" if probability else "misses"
        return (
            "stop",
            f"Its life ended at {age_text(cell.measured_life, cell.unit)}, which {outcome} {its_target}.",
        )
    if cell.has_reached_target:
        return "stop", f"It has reached {its_target}."
    chance = _in_percent(probability)
    if 1 - sure < probability < sure:
        return "continue", f"It is still open whether it meets {its_target}: the chance is {chance}."
    if objection := maturity.objection(cell):
        return "continue", f"The chance that it meets {its_target} is {chance}, but {objection}."
    if probability >= sure:
        return "stop", f"It is {chance} likely to meet {its_target}."
    return "stop", f"It is {_in_percent(1 - probability)} likely to miss {its_target}."


def _in_percent(probability: float) -> str:
    """Return a probability in words. A forecast is never certain, so it never reads 0 % or 100 %."""
    if probability > 0.99:
        return "over 99 %"
    return "under 1 %" if probability < 0.01 else f"{100 * probability:.0f} %"
