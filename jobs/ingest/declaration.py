"""What `cells.csv` declares about a cell."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.quantities import EXTRA_PREFIX
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.sources import DECLARED_FIELDS

DeclaredValues = Mapping[str, Any]
"""Numbers and texts by the name of their column, such as `lot`. A value that is not declared has no entry.

The key of a custom column is `EXTRA_PREFIX` followed by its header.
"""


class Removal(Enum):
    """What `none` in a sheet is read as. It removes an earlier value, which an empty field does not."""

    REMOVE = "none"


@dataclass(frozen=True)
class ChannelPeriod:
    """The time for which a cell was on a channel. An end that is not declared is infinite."""

    channel: str
    start_unix_s: float = -math.inf
    end_unix_s: float = math.inf

    @property
    def is_dated(self) -> bool:
        """Whether the period has a start or an end."""
        return math.isfinite(self.start_unix_s) or math.isfinite(self.end_unix_s)

    def covers(self, other: "ChannelPeriod") -> bool:
        """Return whether the other period is on the same channel, and lies wholly within this one."""
        is_within = self.start_unix_s <= other.start_unix_s and other.end_unix_s <= self.end_unix_s
        return self.channel == other.channel and is_within


@dataclass(frozen=True)
class Declaration:
    """One row of `cells.csv`, and so of the table `declared_cells`. A cell has one for each channel it has been on."""

    cell_id: str
    values: DeclaredValues
    period: ChannelPeriod | None = None
    path: str = ""
    """The path of the `cells.csv` that holds it."""
    read_id: int = 0
    """The id of the version of that file that was read."""
    life_id: int = 0
    """A hash of the end-of-life settings, so that a change to those rebuilds the cell."""

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Return the declaration that a row of `declared_cells` stores."""
        values = {name: row[name] for name in DECLARED_FIELDS if row[name] is not None}
        extras = json.loads(values.pop("extras", "{}"))
        values |= {EXTRA_PREFIX + header: value for header, value in extras.items()}
        period = None
        if row["channel"]:
            period = ChannelPeriod(row["channel"], row["from_unix_s"] or -math.inf, row["until_unix_s"] or math.inf)
        return cls(row["cell_id"], values, period, row["path"], row["read_id"], row["life_id"])

    def as_row(self) -> Row:
        """Return the row of `declared_cells` that stores this declaration."""
        period = self.period or ChannelPeriod("")
        return {
            "cell_id": self.cell_id,
            **dict.fromkeys(DECLARED_FIELDS),
            **as_columns(self.values),
            "channel": period.channel or None,
            "from_unix_s": period.start_unix_s if math.isfinite(period.start_unix_s) else None,
            "until_unix_s": period.end_unix_s if math.isfinite(period.end_unix_s) else None,
            "path": self.path,
            "read_id": self.read_id,
            "life_id": self.life_id,
        }


def as_columns(values: DeclaredValues) -> dict[str, Any]:
    """Return declared values as the tables store them, with custom columns packed into `extras`."""
    standard = {name: value for name, value in values.items() if not name.startswith(EXTRA_PREFIX)}
    extras = {name.removeprefix(EXTRA_PREFIX): values[name] for name in sorted(values.keys() - standard.keys())}
    return standard | {"extras": json.dumps(extras, ensure_ascii=False) if extras else None}


def finding_about(name: str, code: str, detail: str, action: str) -> Finding:
    """Return a warning about the declared column `name`, or only an info if it is a custom column.

    A custom column may hold free notes, which need not agree.
    """
    if name.startswith(EXTRA_PREFIX):
        return Finding.info(code, detail, action)
    return Finding.warning(code, detail, action)


def nominal_capacities(declarations: Iterable[Declaration]) -> dict[str, float]:
    """Return the nominal capacity in Ah of each cell that has one declared."""
    name = "nominal_capacity_ah"
    return {declared.cell_id: declared.values[name] for declared in declarations if name in declared.values}
