"""Views for analysts, in SQL that DuckDB and PostgreSQL both take."""

from dataclasses import dataclass

from schemas.contract import Column, Table
from schemas.tables import ALL_TABLES


@dataclass(frozen=True)
class View:
    name: str
    meaning: str
    selected: tuple[tuple[str, Column], ...]
    """Each column's SQL expression and declaration."""
    source: str
    key = ()
    published = True

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for _, column in self.selected)

    @property
    def sql(self) -> str:
        return f"select {', '.join(f'{sql} as {column.name}' for sql, column in self.selected)} {self.source}"


GROUP = (
    ("c.chemistry", Column("chemistry", "text", "From `cells.csv`.")),
    ("c.lot", Column("lot", "text", "From `cells.csv`.")),
)
LIVING = "filter (where s.status <> 'past_end_of_life')"
MEDIAN = "percentile_cont(0.5) within group (order by {})"

FLEET_BY_LOT = View(
    "fleet_by_lot",
    "The fleet at a glance: one row per chemistry and lot.",
    (
        *GROUP,
        ("count(*)", Column("cells", "integer", "Known cells.")),
        (f"count(*) - count(*) {LIVING}", Column("past_end_of_life", "integer", "Cells whose life has ended.")),
        ("count(*) filter (where s.at_risk)", Column("at_risk", "integer", "Cells at risk.")),
        (f"avg(s.soh) {LIVING}", Column("mean_soh", "real", "Mean SOH of the living cells.")),
        (
            MEDIAN.format("s.eol_cycle"),
            Column("median_life_cycles", "real", "Median `eol_cycle`, of the cells that have one.", "cycles"),
        ),
    ),
    "from cell_status s inner join cells c on c.cell_id = s.cell_id group by c.chemistry, c.lot",
)

REPLACEMENTS_BY_MONTH = View(
    "replacements_by_month",
    "Cells to replace: one row per month, chemistry and lot. Unlike quantiles, these rows add up.",
    (
        ("e.month", Column("month", "date", "The month's first day.")),
        *GROUP,
        ("sum(e.probability)", Column("expected_cells", "real", "Summed probabilities of end of life.")),
    ),
    "from eol_by_month e inner join cells c on c.cell_id = e.cell_id group by e.month, c.chemistry, c.lot",
)

VIEWS = (FLEET_BY_LOT, REPLACEMENTS_BY_MONTH)
RELATIONS: tuple[Table | View, ...] = (*ALL_TABLES, *VIEWS)
