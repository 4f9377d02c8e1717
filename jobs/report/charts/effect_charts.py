"""Charts of life against a test condition: the fitted curve beside each cell's own life."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from fadecast.jobs.decisions.conditions import TEMPERATURE, Condition
from fadecast.jobs.decisions.effects import held_factors
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.report.charts.chart import (
    AMBER,
    BLUE,
    GREY,
    INK,
    Axis,
    Chart,
    Series,
    Style,
    Tick,
    evenly_picked,
    rounded,
)
from fadecast.jobs.report.wording import with_range
from fadecast.schemas.ages import AGES
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.units import ZERO_CELSIUS_K

# More points than this only hide each other.
MOST_CELLS = 300
# This many labels of two lines fit side by side on a phone.
MOST_TEMPERATURE_TICKS = 6


@dataclass(frozen=True)
class CellPoint:
    cell: CellLife
    value: float
    """The cell's value of the condition that is drawn."""
    life: float
    is_adjusted: bool
    """Whether the cell was tested at other conditions than the curve's, so that its life is scaled to those."""


def pair_with_models(effects: Sequence[Row], models: LifeModels) -> Iterator[tuple[Row, LifeModel]]:
    """Yields each row of `effects` with the model behind it, leaving out any that the cells no longer give."""
    for effect in effects:
        model = models.find(effect["life_unit"], effect["test_kind"])
        if model and effect["condition"] in model.experiment.ranges:
            yield effect, model


def effect_chart(effect: Row, life_by_condition: Sequence[Row], model: LifeModel) -> Chart:
    """Returns the chart of one row of `effects`."""
    condition, unit = model.experiment.ranges[effect["condition"]].condition, AGES[effect["life_unit"]].words
    points, points_text = _drawn_cells(model, condition)
    return Chart(
        title=f"{_life_words(model)} against {condition.words}",
        note=_effect_text(effect, condition) + points_text,
        x=Axis(condition.title, condition.unit.strip()),
        y=Axis(f"{_life_words(model)}, {unit}", unit, start=0),
        series=[_fit_series(effect, life_by_condition), *_cell_series(points)],
    )


def arrhenius_chart(effect: Row, life_by_condition: Sequence[Row], model: LifeModel) -> Chart:
    """Returns the chart of the effect of temperature on Arrhenius axes, where one mechanism is a straight line."""
    points, points_text = _drawn_cells(model, TEMPERATURE)
    fit, unit = _fit_series(effect, life_by_condition), AGES[effect["life_unit"]].words
    series = [fit, *_activation_energy_line(effect, fit), *_cell_series(points)]
    tested = _spaced(sorted({round(value) for value in model.experiment.ranges[TEMPERATURE.name].values}))
    ticks = [Tick(_inverse(celsius), f"{_inverse(celsius):.2f}\n{celsius} °C") for celsius in tested]
    return Chart(
        title="Arrhenius plot",
        note=_arrhenius_text(effect) + points_text,
        x=Axis("1000 / T (1/K)", "/ 1000 K", ticks=ticks),
        y=Axis(f"{_life_words(model)}, {unit}", unit, scale="log"),
        series=[_against_inverse_temperature(each) for each in series],
    )


def median_lives(model: LifeModel, cells: Sequence[CellLife]) -> list[float]:
    """Returns the fitted median life under each cell's factors. Its lot and protocol are left to show as scatter."""
    names = [name for name in model.experiment.factors.words if name not in ("lot", "protocol")]
    prediction = model.predict([{name: cell.declared.get(name) for name in names} for cell in cells])
    lives: list[float] = np.exp(prediction.median).tolist()
    return lives


def _life_words(model: LifeModel) -> str:
    return "Life in storage" if model.experiment.is_stored else "Life"


def _fit_series(effect: Row, life_by_condition: Sequence[Row]) -> Series:
    key = itemgetter("condition", "life_unit", "test_kind")
    rows = sorted((row for row in life_by_condition if key(row) == key(effect)), key=itemgetter("value"))
    low, median, high = ([row[f"median_life_p{percentile}"] for row in rows] for percentile in PERCENTILES)
    return Series("Fitted median life", [row["value"] for row in rows], median, BLUE, low=low, high=high)


def _activation_energy_line(effect: Row, fit: Series) -> list[Series]:
    """Returns the straight line whose slope is the activation energy, if there is one."""
    if (energy := effect["activation_energy_ev_p50"]) is None:
        return []
    best = fit.x.index(effect["longest_life_at"])
    return [Series(f"Slope of {energy:.2f} eV", [fit.x[best], fit.x[-1]], [fit.y[best], fit.y[-1]], AMBER, "dashed")]


def _drawn_cells(model: LifeModel, condition: Condition) -> tuple[list[CellPoint], str]:
    """Returns the points of the cells that declare a condition, and the sentences that a reader needs about them."""
    cells = [cell for cell in model.experiment.cells if cell.life and cell.declared.get(condition.name) is not None]
    cells.sort(key=lambda cell: (cell.declared[condition.name], cell.cell_id))
    points, text = _cell_points(model, condition, evenly_picked(cells, MOST_CELLS)), ""
    if len(points) < len(cells):
        text += f" The points are {len(points):,} of the {len(cells):,} cells."
    if any(point.is_adjusted for point in points):
        text += " Grey points are cells tested at other conditions, with their lives adjusted to these."
    return points, text


def _cell_points(model: LifeModel, drawn: Condition, cells: Sequence[CellLife]) -> list[CellPoint]:
    """Returns a point for each cell. The model moves the life of one tested at other conditions to the curve's."""
    if not cells:
        return []
    experiment = model.experiment
    held = held_factors(experiment, experiment.ranges[drawn.name]) | {"threshold": experiment.threshold}
    values = [cell.declared[drawn.name] for cell in cells]
    lives_on_curve = np.exp(model.predict([held | {drawn.name: value} for value in values]).median)
    ratios = (lives_on_curve / median_lives(model, cells)).tolist()
    points = []
    for cell, value, ratio in zip(cells, values, ratios, strict=True):
        life = cell.life[1] if cell.life else cell.age
        is_adjusted = not _is_at(held, cell)
        points.append(CellPoint(cell, value, life * ratio if is_adjusted else life, is_adjusted))
    return points


def _is_at(held: Row, cell: CellLife) -> bool:
    """Returns whether a cell was tested with the factors at which a curve is held."""
    factors, declared = cell.factors, cell.declared
    conditions = [each for each in factors.conditions if each.name in held and declared.get(each.name) is not None]
    if any(each.differ(declared[each.name], held[each.name]) for each in conditions):
        return False
    return all(declared.get(label) == held[label] for label in factors.labels if label in held)


def _cell_series(points: Sequence[CellPoint]) -> list[Series]:
    """Returns the points by kind. The adjusted ones come first, so that they lie beneath the others."""
    kinds: tuple[tuple[str, bool, bool, str, Style], ...] = (
        ("Measured, adjusted", True, True, GREY, "dots"),
        ("Forecast, adjusted", True, False, GREY, "rings"),
        ("Measured life", False, True, INK, "dots"),
        ("Forecast life", False, False, INK, "rings"),
    )
    series = []
    for name, is_adjusted, is_measured, colour, style in kinds:
        alike = [point for point in points if point.is_adjusted == is_adjusted]
        alike = [point for point in alike if (point.cell.measured_life is not None) == is_measured]
        if alike:
            labels = [f"{point.cell.cell_id}, {name.lower()}" for point in alike]
            lives = rounded(point.life for point in alike)
            series.append(Series(name, [point.value for point in alike], lives, colour, style, labels=labels))
    return series


def _effect_text(effect: Row, condition: Condition) -> str:
    if effect["confounded_with"]:
        return f"Its effect cannot be told apart from that of {effect['confounded_with']}, which changed with it."
    lowest, highest = condition.describe(effect["lowest"]), condition.describe(effect["highest"])
    ratio = with_range(effect, "life_ratio", "", ".2f")
    return f"Life at a {condition.words} of {highest} is {ratio} times that at {lowest}.{_held_text(effect)}"


def _arrhenius_text(effect: Row) -> str:
    if effect["confounded_with"]:
        return f"There is no activation energy, because {effect['confounded_with']} changed with temperature."
    if effect["activation_energy_ev_p50"] is None:
        return f"There is no activation energy, because {_why_no_slope(effect)}.{_held_text(effect)}"
    energy = with_range(effect, "activation_energy_ev", "eV", ".2f")
    best = TEMPERATURE.describe(effect["longest_life_at"])
    return f"From {best} up, the activation energy is {energy}.{_held_text(effect)}"


def _why_no_slope(effect: Row) -> str:
    if effect["longest_life_at"] == effect["highest"]:
        return "life is longest at the highest temperature"
    best, hottest = (TEMPERATURE.describe(effect[name]) for name in ("longest_life_at", "highest"))
    return f"the span from {best}, where life is longest, to {hottest} is too small to give one"


def _held_text(effect: Row) -> str:
    return f" This is at {effect['held_at']}." if effect["held_at"] else ""


def _inverse(celsius: float) -> float:
    """Returns 1000 over the temperature in kelvin, which is the x of an Arrhenius plot."""
    return 1000 / (celsius + ZERO_CELSIUS_K)


def _against_inverse_temperature(series: Series) -> Series:
    temperatures = [celsius for celsius in series.x if celsius is not None]
    names = series.labels or [series.name] * len(temperatures)
    labels = [f"{name}, {TEMPERATURE.describe(celsius)}" for name, celsius in zip(names, temperatures, strict=True)]
    return replace(series, x=rounded(map(_inverse, temperatures)), labels=labels)


def _spaced(temperatures: Sequence[int]) -> list[int]:
    """Returns those of the sorted temperatures that lie far enough apart for their labels."""
    smallest_gap = (temperatures[-1] - temperatures[0]) / MOST_TEMPERATURE_TICKS
    kept = [temperatures[0]]
    for celsius in temperatures[1:]:
        if celsius - kept[-1] >= smallest_gap:
            kept.append(celsius)
    return kept
