"""Figures of life against the test's conditions, and of SOH by year in use."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from matplotlib.figure import Figure

from fadecast.jobs.api.plots.drawing import draw_figure
from fadecast.jobs.decisions.conditions import TEMPERATURE
from fadecast.jobs.decisions.use import Lab
from fadecast.jobs.report.charts.effects import arrhenius_chart, effect_chart
from fadecast.jobs.report.charts.projection import projection_chart
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.life import Use


def plot_effects(tables: Mapping[str, pa.Table], lab: Lab) -> Figure:
    """Draws life against each condition that the lab varies."""
    effects, curves = tables["effects"].to_pylist(), tables["life_by_condition"].to_pylist()
    if not effects:
        raise UsageError("No condition varies among the cells that have a life. Declare the conditions in `cells`.")
    return draw_figure([effect_chart(effect, curves, lab.model(effect["life_unit"])) for effect in effects])


def plot_arrhenius(tables: Mapping[str, pa.Table], lab: Lab) -> Figure:
    """Draws the log of life against inverse temperature, for cycled and for stored cells."""
    effects = [effect for effect in tables["effects"].to_pylist() if effect["condition"] == TEMPERATURE.name]
    if not effects:
        raise UsageError("An Arrhenius plot needs lives at two temperatures or more. Give `temperature_c` in `cells`.")
    curves = tables["life_by_condition"].to_pylist()
    return draw_figure([arrhenius_chart(effect, curves, lab.model(effect["life_unit"])) for effect in effects])


def plot_projection(tables: Mapping[str, pa.Table], lab: Lab, use: Sequence[Use]) -> Figure:
    """Draws SOH by year under a use."""
    years, parts = lab.project(use), [part.model_dump() for part in use]
    return draw_figure([projection_chart(years, parts, lab, lambda _: tables["cycles"])])
