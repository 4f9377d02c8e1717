"""Summaries of the fleet for analysts, in SQL that runs on both DuckDB and PostgreSQL."""

from fadecast.schemas.contract import Column, Table, View
from fadecast.schemas.marts import MARTS
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.runs import DAILY_RUNS

GROUP = (
    ("c.chemistry", Column("chemistry", "text", "From `cells.csv`.")),
    ("c.lot", Column("lot", "text", "From `cells.csv`.")),
)
LIVING = "filter (where s.status <> 'past_end_of_life')"
FORECAST_STATUSES = "'ok', 'wide_bands', 'unlike_training', 'no_crossing', 'paused', 'retired', 'stale'"
BEYOND_ANY_LIFE = 10**12


def _median_life(life: str, is_in_unit: str) -> str:
    """Return SQL for the median of `life` over the cells for which the condition `is_in_unit` holds.

    A cell whose forecast never reaches end of life ranks above all others. If the median falls on such a cell, it is
    null.
    """
    ranked = f"coalesce({life}, case when s.status in ({FORECAST_STATUSES}) then {2 * BEYOND_ANY_LIFE} end)"
    median = f"percentile_cont(0.5) within group (order by {ranked}) filter (where {is_in_unit})"
    return f"case when {median} < {BEYOND_ANY_LIFE} then {median} end"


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
            _median_life("s.eol_cycle", "s.origin_days is null"),
            Column(
                "median_life_cycles",
                "real",
                "Median life, measured or forecast. Null if it is beyond the forecast curves.",
                "cycles",
            ),
        ),
        (
            _median_life("s.eol_days", "s.origin_days is not null"),
            Column("median_life_days", "real", "The same for the cells that are counted in days.", "d"),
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

VIEWS = (*MARTS, FLEET_BY_LOT, REPLACEMENTS_BY_MONTH)
RELATIONS: tuple[Table | View, ...] = (*ALL_TABLES, DAILY_RUNS, *VIEWS)
