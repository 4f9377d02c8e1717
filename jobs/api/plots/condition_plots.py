"""Plots life against test conditions, and SOH by year in service."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from matplotlib.figure import Figure

from fadecast.jobs.api.plots.drawing import draw_figure
from fadecast.jobs.decisions.conditions import TEMPERATURE
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import Projection
from fadecast.jobs.report.charts.effect_charts import arrhenius_chart, effect_chart, pair_with_models
from fadecast.jobs.report.charts.projection_chart import projection_chart
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.use import Use


def plot_effects(tables: Mapping[str, pa.Table], models: LifeModels) -> Figure:
    """Return a figure with a chart of life against each test condition that varies."""
    effects = tables["effects"].to_pylist()
    curves = tables["life_by_condition"].to_pylist()
    if not effects:
        raise UsageError("No condition varies among the cells that have a life. Declare the conditions in `cells`.")
    return draw_figure([effect_chart(effect, curves, model) for effect, model in pair_with_models(effects, models)])


def plot_arrhenius(tables: Mapping[str, pa.Table], models: LifeModels) -> Figure:
    """Return a figure of log life against inverse temperature, with cycled and stored cells in separate charts."""
    effects = [effect for effect in tables["effects"].to_pylist() if effect["condition"] == TEMPERATURE.name]
    if not effects:
        raise UsageError("An Arrhenius plot needs lives at two temperatures or more. Give `temperature_c` in `cells`.")
    curves = tables["life_by_condition"].to_pylist()
    return draw_figure([arrhenius_chart(effect, curves, model) for effect, model in pair_with_models(effects, models)])


def plot_projection(tables: Mapping[str, pa.Table], models: LifeModels, use: Sequence[Use]) -> Figure:
    """Return a figure of one new cell's SOH by year under the given use."""
    return draw_figure([projection_chart(Projection(models, use), lambda _: tables["cycles"])])
