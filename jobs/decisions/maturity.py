"""Whether a cell has run long enough for its forecast to be acted on, by a verdict or by stopping its test.

A cell's *required age* is its target life, or its median forecast life if that is shorter.
"""

from collections.abc import Sequence

from fadecast.jobs.decisions.lives import CellLife
from fadecast.schemas.ages import age_text

# No forecast is acted on before the cell has reached this share of its required age.
MIN_SHARE = 0.15
# A cell has a precedent if any cell of its chemistry has reached this share of its required age.
PRECEDENT_SHARE = 0.8
# With no precedent, these shares apply instead. A forecast that meets the target waits longer than one that misses it,
# since a knee can come with no warning.
MIN_SHARE_TO_MEET = 0.4
MIN_SHARE_TO_MISS = 0.3


class Maturity:
    """The rule for whether a cell has run long enough for its forecast to decide a verdict or stop its test."""

    def __init__(self, cells: Sequence[CellLife]) -> None:
        """Note the oldest age that a cell of each chemistry has reached."""
        self._oldest_age_by_chemistry: dict[str | None, float] = {}
        for cell in cells:
            oldest_so_far = self._oldest_age_by_chemistry.get(cell.chemistry, cell.age)
            self._oldest_age_by_chemistry[cell.chemistry] = max(oldest_so_far, cell.age)

    def is_mature(self, cell: CellLife) -> bool:
        """Return whether the cell has run long enough for its forecast to decide a verdict or stop its test.

        A cell that has ended, has reached its target or has no target always has. Otherwise, one that is unlike the
        model's training data never has. `why_too_early` applies the rules.
        """
        return self.why_too_early(cell) is None

    def why_too_early(self, cell: CellLife) -> str | None:
        """Return a clause that says why it is too early to act on the cell's forecast, or None if it is not.

        It is never too early for a cell that has no target, has reached its target, or has ended.
        """
        if cell.target is None or cell.ended_at is not None or cell.has_reached_target:
            return None
        required_age = min(cell.target, cell.life.p50) if cell.life else cell.target
        if cell.age < (earliest_age := MIN_SHARE * required_age):
            return f"before {age_text(earliest_age, cell.unit)} that may change"
        has_precedent = self._oldest_age_by_chemistry[cell.chemistry] >= PRECEDENT_SHARE * required_age
        min_share = MIN_SHARE_TO_MISS if required_age < cell.target else MIN_SHARE_TO_MEET
        if cell.age < min_share * required_age and not has_precedent:
            return "no cell of its kind has gone that far"
        if cell.status == "unlike_training":
            return "the model knows no cell like it"
        return None
