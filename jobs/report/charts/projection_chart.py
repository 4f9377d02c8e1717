"""The chart of SOH by year in use, beside the readings of the cells from which it is projected."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.decisions.confidence import B10_SHARE
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.projection import Projection, ProjectionRow
from fadecast.jobs.report.charts.chart import BLUE, GREY, RED, Axis, Chart, Mark, Series, pick_evenly, round_for_chart
from fadecast.jobs.report.charts.effect_charts import fitted_median_lives
from fadecast.jobs.report.wording import format_number, median_and_band_text
from fadecast.schemas.ages import AGES, age_column, age_text
from fadecast.schemas.sentences import join_with_and
from fadecast.schemas.settings.use import Use

# More readings than this would hide the curve.
MAX_CELLS = 24
READINGS_PER_CELL = 12
# The chart reaches beyond the first SOH and the threshold by this share of the SOH that a life loses.
MARGIN = 0.1
# The curve is drawn through this many points, since whole years would cut the corners of a short life.
CURVE_POINTS = 31
MAX_PARTS_NAMED = 6

CyclesReader = Callable[[list[str]], pa.Table]
"""Returns rows of `cycles` that include all those of the given cells."""


def projection_title(chemistry: str | None) -> str:
    """Return the title of a projection's chart, with its chemistry if it has one."""
    return f"SOH by year in use, {chemistry}" if chemistry else "SOH by year in use"


def projection_chart(projection: Projection, read_cycles: CyclesReader) -> Chart:
    """Return the chart of projected SOH by year, with the tested cells' readings that `read_cycles` gives."""
    years = projection.rows(projection.whole_years())
    first = years[0]
    fit = _fit_series(projection, years[-1]["year"])
    readings = _readings_in_years(projection, read_cycles)
    highest_soh = max(soh for soh in (first["soh_p90"], *readings.y) if soh is not None)
    margin = MARGIN * (highest_soh - first["eol_soh"])
    return Chart(
        title=projection_title(projection.parts[0].chemistry),
        note=_projection_text(projection, years),
        x=Axis("Years in use", "years", start=0, end=fit.x[-1]),
        y=Axis("State of health", "%", start=first["eol_soh"] - margin, end=highest_soh + margin),
        series=[fit, readings],
        marks=[Mark("End of life", RED, y=first["eol_soh"])],
    )


def yearly_amount_text(part: Use) -> str | None:
    """Return a use's yearly cycling or rest in words, such as "250 cycles a year", or None if `part` gives none."""
    if part.per_year is None:
        return None
    amount, unit = part.per_year
    is_at_rest = unit == "days" and not part.has_cycling_conditions
    return f"{amount:,g} {AGES[unit].words} a year" + (" at rest" if is_at_rest else "")


def _projection_text(projection: Projection, years: Sequence[ProjectionRow]) -> str:
    """Return the note of a projection's chart: the use, the life in years, and what limits the answer."""
    first = years[0]
    parts = projection.parts
    amounts = f"these {len(parts):,} parts"
    if len(parts) <= MAX_PARTS_NAMED:
        amounts = join_with_and([amount for part in parts if (amount := yearly_amount_text(part))])
    life = median_and_band_text(first, "life_years", "years", ",.1f")
    eol_soh = format_number(first["eol_soh"], ".0%")
    text = f"With {amounts}, a new cell is expected to reach an SOH of {eol_soh} after {life}."
    safe_years = [row["year"] for row in years if row["year"] and row["ended_probability"] <= B10_SHARE]
    if safe_years:
        text += f" At least nine in ten should outlast year {safe_years[-1]}."
    if projection.year_note:
        text += f" {projection.year_note}"
    if first["extrapolates"]:
        text += " This use lies beyond the tested conditions."
    return text


def _fit_series(projection: Projection, last_year: float) -> Series:
    """Return the median and band of the projected SOH, from new to `last_year`."""
    years = np.linspace(0, last_year, CURVE_POINTS).tolist()
    rows = projection.rows(years)
    return Series(
        "Median cell",
        x=round_for_chart(years),
        y=round_for_chart(row["soh_p50"] for row in rows),
        colour=BLUE,
        low=round_for_chart(row["soh_p10"] for row in rows),
        high=round_for_chart(row["soh_p90"] for row in rows),
    )


def _readings_in_years(projection: Projection, read_cycles: CyclesReader) -> Series:
    """Return the tested cells' SOH readings, each at the age in use that does as much damage.

    Each age is multiplied by the acceleration factor: the median life in use over that at the cell's test conditions.
    """
    source = projection.main_source
    cells = pick_evenly(sorted(source.similar_cells(), key=lambda cell: cell.cell_id), MAX_CELLS)
    cycles = read_cycles([cell.cell_id for cell in cells])
    years = []
    soh = []
    labels = []
    for cell, median_life in zip(cells, fitted_median_lives(source.model, cells), strict=True):
        for age, reading in pick_evenly(_soh_readings(cycles, cell), READINGS_PER_CELL):
            years.append(age / median_life * projection.life_years.p50)
            soh.append(reading)
            labels.append(f"{cell.cell_id}, measured after {age_text(age, cell.unit)} on test")
    return Series(
        "Readings on test, scaled to years of this use",
        round_for_chart(years),
        round_for_chart(soh),
        GREY,
        "dots",
        labels=labels,
    )


def _soh_readings(cycles: pa.Table, cell: CellLife) -> list[tuple[float, float]]:
    """Return a cell's (age, SOH) readings, up to the age that it had on the run's date."""
    nominal_ah = cell.declared.get("nominal_capacity_ah")
    age_name = age_column(cell.status_row)
    if not nominal_ah:
        return []
    is_reading = (pc.field("cell_id") == cell.cell_id) & (pc.field("kind") == cell.declared["soh_basis"])
    is_reading &= (pc.field("discharge_capacity_ah") > 0) & (pc.field(age_name) <= cell.age)
    readings = cycles.filter(is_reading).sort_by(age_name)
    soh = readings["discharge_capacity_ah"].to_numpy() / nominal_ah
    return list(zip(readings[age_name].to_pylist(), soh.tolist(), strict=True))
