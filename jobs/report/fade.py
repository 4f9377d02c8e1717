"""Each cell's measured and forecast fade, thinned so that ten thousand cells fit in one page."""

from collections import defaultdict
from collections.abc import Mapping

import duckdb
import numpy as np

from jobs.lake.snapshot import Row

Curve = list[list[float]]
"""Cycles, then one list of SOH for each line."""

POINTS_IN_A_PAGE = 600_000
FEWEST_POINTS, MOST_POINTS = 24, 400
FEWEST_IN_A_LOT = 6
# In robust standard deviations of the lot, and in SOH.
DEPARTURE_SPREADS, SMALLEST_DEPARTURE = 3.0, 0.02
SPREAD_PER_MEDIAN_DEVIATION = 1.4826

# Both ends always stay, and so does a forecast's meeting with the threshold.
THINNED = """
    select cell_id, {lists} from (
        select * from ({rows}) window cell as (partition by cell_id)
        qualify (row_number() over (cell order by cycle) - 1) % ceil(count(*) over cell / $points) = 0
            or cycle = max(cycle) over cell or kept
    ) group by cell_id
"""
MEASURED = """
    select y.cell_id, y.cycle, y.discharge_capacity_ah / c.nominal_capacity_ah as soh, false as kept
    from cycles y inner join cells c using (cell_id) inner join statuses s using (cell_id)
    where y.kind = c.soh_basis and y.cycle <= s.origin_cycle and s.run_id = $run_id and soh > 0
"""
FORECAST = """
    select f.*, f.cycle - f.origin_cycle in (s.rul_cycles_p10, s.rul_cycles_p50, s.rul_cycles_p90) as kept
    from curves f inner join statuses s using (run_id, cell_id) where run_id = $run_id
"""


def points_per_curve(cells: int) -> int:
    return int(np.clip(POINTS_IN_A_PAGE / max(cells, 1), FEWEST_POINTS, MOST_POINTS))


def thinned(
    database: duckdb.DuckDBPyConnection, rows_sql: str, lines: list[str], run_id: str, points: int
) -> dict[str, Curve]:
    lists = ", ".join(f"list({value} order by cycle)" for value in ["cycle", *(f"round({x}, 4)" for x in lines)])
    found = database.execute(THINNED.format(lists=lists, rows=rows_sql), {"run_id": run_id, "points": points})
    return {cell_id: curve for cell_id, *curve in found.fetchall()}


def departures_from_lot(cells: list[Row], measured: Mapping[str, Curve]) -> list[Row]:
    """Living cells whose SOH is far from their lot's at the same cycle, the furthest first."""
    lots = defaultdict(list)
    for cell in cells:
        if cell["lot"] and cell["cell_id"] in measured and cell["soh"] is not None:
            lots[cell["chemistry"], cell["lot"]].append(cell)
    departures = [found for lot in lots.values() for found in _departures(lot, measured)]
    return sorted(departures, key=lambda cell: -abs(cell["soh"] - cell["lot_soh"]))


def _departures(lot: list[Row], measured: Mapping[str, Curve]) -> list[Row]:
    living = [cell for cell in lot if cell["status"] not in ("past_end_of_life", "retired")]
    cycles = np.unique([cell["origin_cycle"] for cell in living])
    curves = (measured[cell["cell_id"]] for cell in lot)
    at_cycles = np.array([np.interp(cycles, x, soh, left=np.nan, right=np.nan) for x, soh in curves]).T
    bounds = {}
    for cycle, soh in zip(cycles, at_cycles, strict=True):
        if len(soh := soh[np.isfinite(soh)]) >= FEWEST_IN_A_LOT:
            spread = SPREAD_PER_MEDIAN_DEVIATION * np.median(np.abs(soh - np.median(soh)))
            bounds[cycle] = float(np.median(soh)), max(DEPARTURE_SPREADS * spread, SMALLEST_DEPARTURE)
    known = [(cell, *bounds[cell["origin_cycle"]]) for cell in living if cell["origin_cycle"] in bounds]
    return [cell | {"lot_soh": usual} for cell, usual, allowed in known if abs(cell["soh"] - usual) > allowed]
