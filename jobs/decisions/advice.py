"""Whether a cell will meet its target life, and so whether its test can stop."""

from collections.abc import Sequence

from fadecast.jobs.decisions.lives import CellLife, Row
from fadecast.schemas.settings.life import LifeSettings

# A knee can come with no warning, so no test is stopped on a forecast made before this share of the target.
EARLIEST_SHARE_OF_TARGET = 0.2
# A cell is young before this share of the way to its target, or to its forecast end if that comes first. Its test is
# then stopped only if another cell of its kind has gone this much of that way.
YOUNG_SHARE, PRECEDENT_SHARE = 0.5, 0.8


def advice_columns(cells: Sequence[CellLife], life: LifeSettings) -> list[Row]:
    """A row for each of a lab's cells."""
    furthest = {_kind(cell): cell.age for cell in sorted(cells, key=lambda cell: cell.age)}
    return [_columns(cell, furthest[_kind(cell)], life) for cell in cells]


def _kind(cell: CellLife) -> tuple[str, str | None]:
    return cell.unit, cell.declared.get("chemistry")


def _columns(cell: CellLife, furthest: float, life: LifeSettings) -> Row:
    target = cell.declared.get("target_life") or (life.target_days if cell.unit == "days" else life.target_cycles)
    probability = cell.probability_of_reaching(target) if target else None
    is_judged = cell.life is not None and cell.declared.get("state") != "retired"
    advice, reason = _advice(cell, target, probability, life.stop_probability, furthest) if is_judged else (None, None)
    return {
        "life_unit": cell.unit,
        "target_life": target,
        "target_probability": probability,
        "advice": advice,
        "advice_reason": reason,
    }


def _advice(
    cell: CellLife, target: float | None, probability: float | None, sure: float, furthest: float
) -> tuple[str, str]:
    if target is None or probability is None:
        if cell.measured_life is not None:
            return "stop", f"Its life ended at {cell.measured_life:,.0f} {cell.unit}."
        return "continue", "It has no target life, so its test runs to end of life."
    its_target = f"its target of {target:,.0f} {cell.unit}"
    if cell.measured_life is not None:
        outcome = "meets" if probability else "misses"
        return "stop", f"Its life ended at {cell.measured_life:,.0f} {cell.unit}, which {outcome} {its_target}."
    if cell.age >= target:
        return "stop", f"It has reached {its_target}."
    chance = _in_percent(probability)
    if 1 - sure < probability < sure:
        return "continue", f"It is still open whether it meets {its_target}: the chance is {chance}."
    if cell.age < EARLIEST_SHARE_OF_TARGET * target:
        earliest = f"{EARLIEST_SHARE_OF_TARGET * target:,.0f} {cell.unit}"
        return "continue", f"The chance that it meets {its_target} is {chance}, but before {earliest} that may change."
    way = min(target, cell.life[1] if cell.life else target)
    if cell.age < YOUNG_SHARE * way and furthest < PRECEDENT_SHARE * way:
        return (
            "continue",
            f"The chance that it meets {its_target} is {chance}, but no cell of its kind has gone that far.",
        )
    if cell.status == "unlike_training":
        return "continue", f"The chance that it meets {its_target} is {chance}, but the model knows no cell like it."
    if probability >= sure:
        return "stop", f"It is {chance} likely to meet {its_target}."
    return "stop", f"It is {_in_percent(1 - probability)} likely to miss {its_target}."


def _in_percent(probability: float) -> str:
    """A forecast is never certain, so it never reads 0 % or 100 %."""
    if probability > 0.99:
        return "over 99 %"
    return "under 1 %" if probability < 0.01 else f"{100 * probability:.0f} %"
