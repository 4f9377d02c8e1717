"""Families: the sets of cells that may learn from each other."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

# Cells are of another size if no other cell's capacity bridges a gap of this factor between theirs.
SIZE_GAP = 3.0


class DescribedCell(Protocol):
    """What a cell's family depends on."""

    @property
    def labels(self) -> Mapping[str, str]:
        """The cell's labels, such as its chemistry."""

    @property
    def conditions(self) -> Mapping[str, float]:
        """The cell's declared numbers, such as its nominal capacity."""

    @property
    def in_storage(self) -> bool:
        """Whether the cell is stored, and not cycled."""

    @property
    def counts_days(self) -> bool:
        """Whether the cell's age is counted in days."""


class Family(NamedTuple):
    """Cells of one chemistry and size that are all cycled or all stored, and all counted in cycles or all in days."""

    in_storage: bool
    counts_days: bool
    chemistry: str | None
    smallest_ah: float | None
    """The least nominal capacity among its cells, which stands for the size. None if it is unknown."""


class Families:
    """The families of one lab."""

    def __init__(self, cells: Iterable[DescribedCell]) -> None:
        """Split the nominal capacities into size ranges at wide gaps, for each chemistry and kind of test."""
        capacities = defaultdict(set)
        for cell in cells:
            if capacity_ah := cell.conditions.get("nominal_capacity_ah"):
                capacities[_kind(cell)].add(capacity_ah)
        self._sizes = {kind: _size_ranges(sorted(values)) for kind, values in capacities.items()}

    def of(self, cell: DescribedCell) -> Family:
        """Return the family of any cell. A cell of a size that the lab lacks gets a new family."""
        kind = _kind(cell)
        capacity_ah = cell.conditions.get("nominal_capacity_ah")
        for smallest_ah, largest_ah in self._sizes.get(kind, ()):
            if capacity_ah and smallest_ah / SIZE_GAP < capacity_ah < largest_ah * SIZE_GAP:
                return Family(*kind, smallest_ah)
        return Family(*kind, capacity_ah)


def _kind(cell: DescribedCell) -> tuple[bool, bool, str | None]:
    """Return the fields of the cell's family other than its size."""
    return cell.in_storage, cell.counts_days, cell.labels.get("chemistry")


def _size_ranges(capacities_ah: list[float]) -> list[tuple[float, float]]:
    """Split rising capacities at each wide gap, and return the least and the greatest of each part."""
    rising = np.array(capacities_ah)
    parts = np.split(rising, np.flatnonzero(rising[1:] >= SIZE_GAP * rising[:-1]) + 1)
    return [(float(part[0]), float(part[-1])) for part in parts]
