"""Charts of life against a test condition: the fitted curve beside each cell's own life."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import itemgetter

import numpy as np

from fadecast.jobs.decisions.conditions import TEMPERATURE, Condition
from fadecast.jobs.decisions.effects import EffectRow, LifeByConditionRow, held_factors
from fadecast.jobs.decisions.factors import FactorValues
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
    Tick,
    pick_evenly,
    round_for_chart,
)
from fadecast.jobs.report.wording import median_and_band_text
from fadecast.schemas.ages import AGES
from fadecast.schemas.units import ZERO_CELSIUS_K

# More points than this only hide each other.
MAX_CELLS = 300
# This many labels of two lines fit side by side on a phone.
MAX_TEMPERATURE_TICKS = 6


@dataclass(frozen=True)
class CellPoint:
    """One cell's life, as a point on a chart of life against a condition."""

    cell: CellLife
    value: float
    """The cell's value of the condition that is drawn."""
    life: float
    is_adjusted: bool
    """Whether the cell was tested at other conditions than the curve's, so that its life is scaled to those."""

    @property
    def is_measured(self) -> bool:
        """Whether the cell's life is measured, and not forecast."""
        return self.cell.measured_life is not None


def pair_with_models(effects: Sequence[EffectRow], models: LifeModels) -> Iterator[tuple[EffectRow, LifeModel]]:
    """Yield each row of `effects` with the model behind it, leaving out any that today's cells no longer give."""
    for effect in effects:
        model = models.find(effect["life_unit"], effect["test_kind"])
        if model and effect["condition"] in model.experiment.ranges:
            yield effect, model


def effect_chart(effect: EffectRow, life_by_condition: Sequence[LifeByConditionRow], model: LifeModel) -> Chart:
    """Return the chart of one row of `effects`: the fitted median life and each cell's life against the condition."""
    condition = model.experiment.ranges[effect["condition"]].condition
    unit = AGES[effect["life_unit"]].words
    points, points_text = _points_and_note(model, condition)
    return Chart(
        title=f"{_life_words(model)} against {condition.words}",
        note=_effect_text(effect, condition) + points_text,
        x=Axis(condition.title, condition.unit.strip()),
        y=Axis(f"{_life_words(model)}, {unit}", unit, start=0),
        series=[_fit_series(effect, life_by_condition), *_cell_series(points)],
    )


def arrhenius_chart(effect: EffectRow, life_by_condition: Sequence[LifeByConditionRow], model: LifeModel) -> Chart:
    """Return the chart of the effect of temperature on Arrhenius axes, where one mechanism is a straight line."""
    points, points_text = _points_and_note(model, TEMPERATURE)
    fit = _fit_series(effect, life_by_condition)
    unit = AGES[effect["life_unit"]].words
    series = [fit, *_activation_energy_line(effect, fit), *_cell_series(points)]
    tested = _thin_ticks(sorted({round(value) for value in model.experiment.ranges[TEMPERATURE.name].values}))
    ticks = [
        Tick(_inverse_temperature(celsius), f"{_inverse_temperature(celsius):.2f}\n{celsius} °C") for celsius in tested
    ]
    return Chart(
        title="Arrhenius plot",
        note=_arrhenius_text(effect) + points_text,
        x=Axis("1000 / T (1/K)", "/ 1000 K", ticks=ticks),
        y=Axis(f"{_life_words(model)}, {unit}", unit, scale="log"),
        series=[_against_inverse_temperature(each) for each in series],
    )


def fitted_median_lives(model: LifeModel, cells: Sequence[CellLife]) -> list[float]:
    """Return for each cell the median life that the model gives under that cell's factors.

    The effects of lot and protocol are left out, so that a chart shows them as scatter.
    """
    names = [name for name in model.experiment.factors.words if name not in ("lot", "protocol")]
    prediction = model.predict([{name: cell.declared.get(name) for name in names} for cell in cells])
    lives: list[float] = np.exp(prediction.median).tolist()
    return lives


def _life_words(model: LifeModel) -> str:
    """Return what a chart calls this model's lives: "Life" or "Life in storage"."""
    return "Life in storage" if model.experiment.is_stored else "Life"


def _fit_series(effect: EffectRow, life_by_condition: Sequence[LifeByConditionRow]) -> Series:
    """Return the line and band of the fitted median life, from the effect's rows of `life_by_condition`."""
    key = itemgetter("condition", "life_unit", "test_kind")
    rows = sorted((row for row in life_by_condition if key(row) == key(effect)), key=itemgetter("value"))
    return Series(
        "Fitted median life",
        x=[row["value"] for row in rows],
        y=[row["median_life_p50"] for row in rows],
        colour=BLUE,
        low=[row["median_life_p10"] for row in rows],
        high=[row["median_life_p90"] for row in rows],
    )


def _activation_energy_line(effect: EffectRow, fit: Series) -> list[Series]:
    """Return a list with the straight line whose slope is the activation energy, or an empty one if it has none."""
    if (energy := effect["activation_energy_ev_p50"]) is None:
        return []
    best = fit.x.index(effect["longest_life_at"])
    return [Series(f"Slope of {energy:.2f} eV", [fit.x[best], fit.x[-1]], [fit.y[best], fit.y[-1]], AMBER, "dashed")]


def _points_and_note(model: LifeModel, condition: Condition) -> tuple[list[CellPoint], str]:
    """Return the points of the cells that declare a condition, and the sentences that a reader needs about them."""
    cells = [cell for cell in model.experiment.cells if cell.life and cell.declared.get(condition.name) is not None]
    cells.sort(key=lambda cell: (cell.declared[condition.name], cell.cell_id))
    points = _cell_points(model, condition, pick_evenly(cells, MAX_CELLS))
    text = ""
    if len(points) < len(cells):
        text += f" The points are {len(points):,} of the {len(cells):,} cells."
    if any(point.is_adjusted for point in points):
        text += " Grey points are cells tested at other conditions, with their lives adjusted to these."
    return points, text


def _cell_points(model: LifeModel, drawn: Condition, cells: Sequence[CellLife]) -> list[CellPoint]:
    """Return a point for each cell. The life of one tested at other conditions is scaled to those of the curve."""
    if not cells:
        return []
    experiment = model.experiment
    held = held_factors(experiment, experiment.ranges[drawn.name]) | {"threshold": experiment.threshold}
    values = [cell.declared[drawn.name] for cell in cells]
    lives_on_curve = np.exp(model.predict([held | {drawn.name: value} for value in values]).median)
    ratios = (lives_on_curve / fitted_median_lives(model, cells)).tolist()
    points = []
    for cell, value, ratio in zip(cells, values, ratios, strict=True):
        life = cell.life_estimate
        is_adjusted = not _was_tested_at(held, cell)
        points.append(CellPoint(cell, value, life * ratio if is_adjusted else life, is_adjusted))
    return points


def _was_tested_at(held: FactorValues, cell: CellLife) -> bool:
    """Return whether a cell's test conditions and labels match the values in `held`.

    A condition that the cell does not declare counts as a match.
    """
    factors = cell.factors
    declared = cell.declared
    conditions = [each for each in factors.conditions if each.name in held and declared.get(each.name) is not None]
    if any(each.differ(declared[each.name], held[each.name]) for each in conditions):
        return False
    return all(declared.get(label) == held[label] for label in factors.labels if label in held)


def _cell_series(points: Sequence[CellPoint]) -> list[Series]:
    """Return a series for each kind of point. The adjusted ones come first, so that they lie beneath the others."""
    series = []
    for is_adjusted, is_measured in product((True, False), repeat=2):
        alike = [point for point in points if (point.is_adjusted, point.is_measured) == (is_adjusted, is_measured)]
        if not alike:
            continue
        source = "Measured" if is_measured else "Forecast"
        name = f"{source}, adjusted" if is_adjusted else f"{source} life"
        series.append(
            Series(
                name,
                x=[point.value for point in alike],
                y=round_for_chart(point.life for point in alike),
                colour=GREY if is_adjusted else INK,
                style="dots" if is_measured else "rings",
                labels=[f"{point.cell.cell_id}, {name.lower()}" for point in alike],
            )
        )
    return series


def _effect_text(effect: EffectRow, condition: Condition) -> str:
    """Return the note of an effect's chart: the ratio of lives over the tested range, or what confounds it."""
    if effect["confounded_with"]:
        return f"Its effect cannot be told apart from that of {effect['confounded_with']}, which changed with it."
    lowest = condition.describe(effect["lowest"])
    highest = condition.describe(effect["highest"])
    ratio = median_and_band_text(effect, "life_ratio", "", ".2f")
    return f"Life at a {condition.words} of {highest} is {ratio} times that at {lowest}.{_held_text(effect)}"


def _arrhenius_text(effect: EffectRow) -> str:
    """Return the note of an Arrhenius plot: the activation energy, or why there is none."""
    if effect["confounded_with"]:
        return f"There is no activation energy, because {effect['confounded_with']} changed with temperature."
    if effect["activation_energy_ev_p50"] is None:
        return f"There is no activation energy, because {_why_no_activation_energy(effect)}.{_held_text(effect)}"
    energy = median_and_band_text(effect, "activation_energy_ev", "eV", ".2f")
    best = TEMPERATURE.describe(effect["longest_life_at"])
    return f"From {best} up, the activation energy is {energy}.{_held_text(effect)}"


def _why_no_activation_energy(effect: EffectRow) -> str:
    """Return a clause on why an effect of temperature that is not confounded has no activation energy."""
    if effect["longest_life_at"] == effect["highest"]:
        return "life is longest at the highest temperature"
    best = TEMPERATURE.describe(effect["longest_life_at"])
    hottest = TEMPERATURE.describe(effect["highest"])
    return f"the span from {best}, where life is longest, to {hottest} is too small to give one"


def _held_text(effect: EffectRow) -> str:
    """Return a sentence, after a space, on the values at which the other factors are held. It may be empty."""
    return f" This is at {effect['held_at']}." if effect["held_at"] else ""


def _inverse_temperature(celsius: float) -> float:
    """Return 1000 over the temperature in kelvin, which is the x of an Arrhenius plot."""
    return 1000 / (celsius + ZERO_CELSIUS_K)


def _against_inverse_temperature(series: Series) -> Series:
    """Return a series with its x converted from °C to 1000 / T, and the temperature added to each label."""
    temperatures = [celsius for celsius in series.x if celsius is not None]
    names = series.labels or [series.name] * len(temperatures)
    labels = [f"{name}, {TEMPERATURE.describe(celsius)}" for name, celsius in zip(names, temperatures, strict=True)]
    return replace(series, x=round_for_chart(map(_inverse_temperature, temperatures)), labels=labels)


def _thin_ticks(temperatures: Sequence[int]) -> list[int]:
    """Return those of the sorted temperatures that are spaced widely enough for their labels."""
    smallest_gap = (temperatures[-1] - temperatures[0]) / MAX_TEMPERATURE_TICKS
    kept = [temperatures[0]]
    for celsius in temperatures[1:]:
        if celsius - kept[-1] >= smallest_gap:
            kept.append(celsius)
    return kept
