"""The chart of SOH by year in use, beside the readings of the cells from which it is projected."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.decisions.conditions import listed
from fadecast.jobs.decisions.lives import CellLife, Row
from fadecast.jobs.decisions.use import NO_REST, Lab
from fadecast.jobs.report.charts.chart import BLUE, GREY, RED, Axis, Chart, Mark, Series, evenly_picked, rounded
from fadecast.jobs.report.charts.effects import conditions_of
from fadecast.jobs.report.wording import number, with_range
from fadecast.schemas.settings.life import Use
from fadecast.schemas.tables.decisions import PERCENTILES

# More readings than this would hide the curve.
MOST_CELLS, READINGS_PER_CELL = 24, 12
# The chart reaches beyond the first SOH and the threshold by this share of the SOH that a life loses.
MARGIN = 0.1
# The curve is drawn through this many points, since whole years would cut the corners of a short life.
CURVE_POINTS = 31

CyclesReader = Callable[[list[str]], pa.Table]
"""Returns rows of `cycles` that include all those of the given cells."""


def projection_title(chemistry: str | None) -> str:
    return f"SOH by year in use, {chemistry}" if chemistry else "SOH by year in use"


def projection_chart(years: Sequence[Row], parts: Sequence[Row], lab: Lab, read_cycles: CyclesReader) -> Chart:
    """Returns the chart of one chemistry's rows of `projection`, which were worked out for the `parts` of a use."""
    first, chemistry = years[0], parts[0]["chemistry"]
    fit = _fit_series(lab, parts, years[-1]["year"])
    readings = _readings_in_years(lab, parts, first["life_years_p50"], read_cycles)
    highest_soh = max(soh for soh in (first["soh_p90"], *readings.y) if soh is not None)
    margin = MARGIN * (highest_soh - first["eol_soh"])
    return Chart(
        title=projection_title(chemistry),
        note=_projection_text(years, parts),
        x=Axis("Years in use", "years", start=0, end=fit.x[-1]),
        y=Axis("State of health", "%", start=first["eol_soh"] - margin, end=highest_soh + margin),
        series=[fit, readings],
        marks=[Mark("End of life", RED, y=first["eol_soh"])],
    )


def yearly_amount(part: Row) -> str | None:
    """Returns how much of a part of a use a year holds, such as "250 cycles a year"."""
    if part["cycles_per_year"]:
        return f"{part['cycles_per_year']:,g} cycles a year"
    return f"{part['days_per_year']:,g} days a year at rest" if part["days_per_year"] else None


def _projection_text(years: Sequence[Row], parts: Sequence[Row]) -> str:
    first = years[0]
    amounts = listed([amount for part in parts if (amount := yearly_amount(part))])
    life = with_range(first, "life_years", "years", ",.1f")
    text = f"With {amounts}, a new cell is expected to reach an SOH of {number(first['eol_soh'], '.0%')} after {life}."
    safe_years = [row["year"] for row in years if row["year"] and row["ended_probability"] <= 0.1]
    if safe_years:
        text += f" At least nine in ten should outlast year {safe_years[-1]}."
    if NO_REST in (first["note"] or ""):
        text += f" {NO_REST}"
    if first["extrapolates"]:
        text += " This use lies beyond the tested conditions."
    return text


def _fit_series(lab: Lab, parts: Sequence[Row], last_year: int) -> Series:
    """Returns the median and range of the projected SOH, from new to `last_year`."""
    use = [Use(**{name: part[name] for name in Use.model_fields}) for part in parts if yearly_amount(part)]
    years = np.linspace(0, last_year, CURVE_POINTS).tolist()
    rows = lab.project(use, years)
    low, median, high = (rounded(row[f"soh_p{percentile}"] for row in rows) for percentile in PERCENTILES)
    return Series("Median cell", rounded(years), median, BLUE, low=low, high=high)


def _readings_in_years(lab: Lab, parts: Sequence[Row], life_years: float, read_cycles: CyclesReader) -> Series:
    """Returns the tested cells' readings, each at the age in use that wears a cell as much.

    The median life at a cell's own test conditions maps to the median life in use, which is its acceleration factor.
    """
    model = lab.model("cycles" if any(part["cycles_per_year"] for part in parts) else "days")
    cells = [cell for cell in model.cells if cell.declared.get("threshold") == model.threshold]
    cells = [cell for cell in cells if cell.declared.get("chemistry") == parts[0]["chemistry"]] or cells
    cells = evenly_picked(sorted(cells, key=lambda cell: cell.cell_id), MOST_CELLS)
    median_lives = np.exp(model.predict([conditions_of(cell) for cell in cells])[0])
    cycles = read_cycles([cell.cell_id for cell in cells])
    years, soh, labels = [], [], []
    for cell, median_life in zip(cells, median_lives.tolist(), strict=True):
        for age, reading in evenly_picked(_readings(cycles, cell), READINGS_PER_CELL):
            years.append(age / median_life * life_years)
            soh.append(reading)
            labels.append(f"{cell.cell_id}, measured after {age:,.0f} {cell.unit} on test")
    return Series(
        "Readings on test, scaled to years of this use", rounded(years), rounded(soh), GREY, "dots", labels=labels
    )


def _readings(cycles: pa.Table, cell: CellLife) -> list[tuple[float, float]]:
    """Returns a cell's ages with its SOH at each, up to the age that it had on the run's date."""
    nominal_ah, age = cell.declared.get("nominal_capacity_ah"), "elapsed_days" if cell.unit == "days" else "cycle"
    if not nominal_ah:
        return []
    is_reading = (pc.field("cell_id") == cell.cell_id) & (pc.field("kind") == cell.declared["soh_basis"])
    is_reading &= (pc.field("discharge_capacity_ah") > 0) & (pc.field(age) <= cell.age)
    own = cycles.filter(is_reading).sort_by(age)
    soh = own["discharge_capacity_ah"].to_numpy() / nominal_ah
    return list(zip(own[age].to_pylist(), soh.tolist(), strict=True))
