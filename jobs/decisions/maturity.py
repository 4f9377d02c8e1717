"""Says whether a cell has run long enough for its forecast to be acted on, by a verdict or by stopping its test."""

from collections.abc import Sequence

from fadecast.jobs.decisions.lives import CellLife
from fadecast.schemas.ages import age_text

# "The way" is a cell's target life, or its median forecast life if that is shorter. No forecast is acted on before
# the cell's age is this share of the way.
EARLIEST_SHARE = 0.15
# Before these shares of the way, a forecast is acted on only if another cell of its chemistry has gone most of it. One
# that meets the target waits longer than one that misses it, since a knee can come with no warning.
YOUNG_SHARE_TO_MEET, YOUNG_SHARE_TO_MISS, PRECEDENT_SHARE = 0.4, 0.3, 0.8


class Maturity:
    """Knows how far the cells of each chemistry have run, among cells that count in one unit."""

    def __init__(self, cells: Sequence[CellLife]) -> None:
        by_age = sorted(cells, key=lambda cell: cell.age)
        self._furthest = {cell.declared.get("chemistry"): cell.age for cell in by_age}

    def is_mature(self, cell: CellLife) -> bool:
        """Return whether the cell's outcome is measured, or its forecast can be acted on."""
        return self.objection(cell) is None

    def objection(self, cell: CellLife) -> str | None:
        """Return a clause that says why it is too early to act on the cell's forecast, or None if it is not."""
        if cell.target is None or cell.ended_at is not None or cell.has_reached_target:
            return None
        way = min(cell.target, cell.life[1]) if cell.life else cell.target
        if cell.age < (earliest := EARLIEST_SHARE * way):
            return f"before {age_text(earliest, cell.unit)} that may change"
        has_precedent = self._furthest[cell.declared.get("chemistry")] >= PRECEDENT_SHARE * way
        young_share = YOUNG_SHARE_TO_MISS if way < cell.target else YOUNG_SHARE_TO_MEET
        if cell.age < young_share * way and not has_precedent:
            return "no cell of its kind has gone that far"
        if cell.status == "unlike_training":
            return "the model knows no cell like it"
        return None
