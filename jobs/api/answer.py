"""`fadecast.forecast` and `fadecast.backtest`"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fadecast.jobs.api.in_memory_forecast import forecast_tables, life_columns
from fadecast.jobs.api.keywords import parse_forecast_day, settings_from
from fadecast.jobs.api.log_input import ArrowTable, TableOrPath, read_input_tables, to_frame
from fadecast.jobs.api.uses import AskedParts, Parts, projected_years, read_parts, resources_from
from fadecast.jobs.decisions.life_in_use import lives_at
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.next_tests import plan_tests
from fadecast.jobs.decisions.projection import Projection
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import CONDITION_NAMES
from fadecast.schemas.tables.decisions import NEXT_TESTS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LIFE_COLUMNS = ("life_p10", "life_p50", "life_p90", "life_unit", "test_kind", "threshold", "extrapolates")


@dataclass(frozen=True, repr=False)
class Answer:
    """What `forecast` found. Each DataFrame has the columns of the table of its name."""

    _tables: Mapping[str, pa.Table]
    _life: LifeSettings

    @cached_property
    def forecast(self) -> "pd.DataFrame":
        """Each living cell's P10, P50 and P90 of SOH, over the rest of its life."""
        return to_frame(self._tables["forecast"])

    @cached_property
    def cell_status(self) -> "pd.DataFrame":
        """A row for each cell: its SOH, its remaining life or the reason why it has none, and advice."""
        return to_frame(self._tables["cell_status"])

    @cached_property
    def group_life(self) -> "pd.DataFrame":
        """B10 and median life of the fleet, and of each lot, protocol, chemistry and temperature."""
        return to_frame(self._tables["group_life"])

    @cached_property
    def group_comparisons(self) -> "pd.DataFrame":
        """The chance that one group outlasts another, and by how much."""
        return to_frame(self._tables["group_comparisons"])

    @cached_property
    def qualification(self) -> "pd.DataFrame":
        """For each group with a target: the chance that its B10 life meets it, and pass, fail or not yet."""
        return to_frame(self._tables["qualification"])

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """How life changes with each condition that the lab varies, and the activation energy."""
        return to_frame(self._tables["effects"])

    @cached_property
    def incremental_capacity(self) -> "pd.DataFrame":
        """dQ/dV of a few discharges over the life of each cell that has raw logs."""
        return to_frame(self._tables["incremental_capacity"])

    @cached_property
    def findings(self) -> "pd.DataFrame":
        """Every fault, repair and guess made in reading, as in `quality_findings`."""
        return to_frame(self._tables["quality_findings"])

    @cached_property
    def _models(self) -> LifeModels:
        return LifeModels(read_lives(self._tables["cell_status"], self._tables["cells"], self._life))

    def life_at(self, conditions: Parts) -> "pd.DataFrame":
        """Returns the rows of `conditions`, each with P10, P50 and P90 of the life of one new cell under them.

        `conditions` is a table, a dictionary or a list of them. It names columns of `cells.csv`, such as
        `temperature_c`, and any of the lab's own `factors`. Read `extrapolates` and `note` too.

        Raises `FadecastError` for what the cells cannot answer, such as a lot or a threshold that none has.

            answer.life_at({"temperature_c": 25, "charge_c_rate": "C/2"})
        """
        asked = self._read(conditions)
        lives = lives_at(self._models, asked.parts)
        columns = {name: [life[name] for life in lives] for name in LIFE_COLUMNS}
        return asked.frame.assign(**columns, note=[asked.noted(life["note"]) for life in lives])

    def project(self, use: "Parts | None" = None, *, years: Sequence[float] | None = None) -> "pd.DataFrame":
        """Returns the SOH of one new cell by year, and its life in years, under a mix of cycling and storage.

        `use` has a row for each part: its conditions, and `days_per_year` at rest or else `cycles_per_year`, or the
        same in the lab's unit, as `kwh_per_year`. By default it is the setting `use`. `years` are the times to give
        SOH at. By default they are whole years, or months if the life is under two years.

            answer.project([{"temperature_c": 25, "cycles_per_year": 250}, {"days_per_year": 320}], years=[0.5, 8])
        """
        asked = self._read(use)
        projection = Projection(self._models, asked.parts)
        rows = projection.rows(projected_years(projection, years))
        return to_frame(pa.Table.from_pylist([row | {"note": asked.noted(row["note"])} for row in rows]))

    def next_tests(
        self,
        use: "Parts | None",
        channels: int,
        duration: float,
        *,
        allowed: Mapping[str, tuple[float, float]] | None = None,
        candidates: "Parts | None" = None,
    ) -> "pd.DataFrame":
        """Returns the conditions and numbers of cells that would most narrow the life at `use`, and by how much.

        `channels` cells may run for `duration`, in the unit of their lives: `life_unit` in `cell_status`. `allowed`
        gives the range that the lab can offer of any condition, such as `{"temperature_c": (15, 45)}`; the others stay
        within those tested. Or give `candidates`, a table of the only tests that can be run. With `use=None`, it is the
        setting `use`.
        """
        ranges = self._life.allowed if allowed is None else allowed
        tests = () if candidates is None else self._read(candidates).parts
        resources = resources_from(channels, duration, ranges, tests, self._life)
        plan = pa.Table.from_pylist(plan_tests(self._models, self._read(use).parts, resources), NEXT_TESTS.schema)
        unused = [name for name in (*CONDITION_NAMES, "factors") if plan[name].null_count == plan.num_rows]
        return to_frame(plan.drop_columns(["run_id", "run_date", *unused]))

    def _read(self, use: "Parts | None") -> AskedParts:
        """Returns the parts of a use as the caller gave it, or else of the setting `use`."""
        return read_parts(use, self._life, self._tables["cells"])

    def plot(
        self, *cell_ids: str, color_by: str | None = None, measure: str = "capacity", ax: "Axes | None" = None
    ) -> "Axes":
        """Draws the readings, median and 80 % band of these cells, or of the first twelve, with Matplotlib.

        With `color_by`, a column of `cells` such as `lot` or one of `factors`, up to 120 cells are coloured by it.
        `measure` may also be `energy` or `resistance`, which are forecast where they have a limit.
        """
        from fadecast.jobs.api.plots.fade_plot import plot_fade

        return plot_fade(self._tables, self._life.factors, cell_ids, color_by, measure, ax)

    def plot_effects(self) -> "Figure":
        """Draws the fitted median life and each cell's own life against each condition that the lab varies."""
        from fadecast.jobs.api.plots.condition_plots import plot_effects

        return plot_effects(self._tables, self._models)

    def plot_arrhenius(self) -> "Figure":
        """Draws the fitted median life and each cell's own life, on a log scale, against inverse temperature."""
        from fadecast.jobs.api.plots.condition_plots import plot_arrhenius

        return plot_arrhenius(self._tables, self._models)

    def plot_projection(self, use: "Parts | None" = None) -> "Figure":
        """Draws what `project` returns, beside the tested cells' readings scaled to years of that use."""
        from fadecast.jobs.api.plots.condition_plots import plot_projection

        return plot_projection(self._tables, self._models, self._read(use).parts)

    def plot_weibull(self, *group_names: str | float, group_by: str | None = None) -> "Figure":
        """Draws a Weibull probability plot of each of these groups, or of all, with its B10 life and its target.

        `group_by` is as in `group_life`. By default it is the first of `lot`, `protocol` and `fleet` that cells have.
        """
        from fadecast.jobs.api.plots.weibull_plot import plot_weibull

        return plot_weibull(self._tables, self._life, group_by, group_names)

    def report(self, path: "str | os.PathLike[str]" = "report.html", *, backtest: bool | None = None) -> Path:
        """Writes the report as one HTML file that opens offline. By default, a small lab's has a back-test."""
        from fadecast.jobs.api.replay import with_backtest
        from fadecast.jobs.report.page import render_report

        tables = with_backtest(self._tables, self._life, backtest)
        Path(path).write_text(render_report(tables, self._life), encoding="utf-8")
        return Path(path)

    def __repr__(self) -> str:
        columns = ["cell_id", "status", "soh", *life_columns(self._tables["cell_status"])]
        return str(self.cell_status[columns].dropna(axis="columns", how="all").round(3).to_string(max_rows=40))


def forecast(
    cycles: TableOrPath,
    cells: "TableOrPath | None" = None,
    *,
    curves: "pd.DataFrame | ArrowTable | None" = None,
    on: date | str | None = None,
    **settings: Any,
) -> Answer:
    """Forecasts every cell with the pretrained prior. The given cells are the whole fleet, and inform each other.

    `cycles` is a DataFrame with `cell_id`, `cycle` and `discharge_capacity_ah` (for cells in storage, `elapsed_days`
    in place of `cycle`), or the path of a file or folder of cycler logs. `cells` has a row for each `cell_id`, with any
    columns of `cells.csv`, such as `nominal_capacity_ah`, `protocol` and `lot`.

    Further numeric columns of `cycles` are signals of life, and so are the discharge curves. Raw logs hold their own;
    otherwise give `curves`, with the columns of the table `discharge_curves`.

    `on` is the day to forecast from, by default today; later cycles are not used. Other keywords are settings of
    [life] or [ingest], such as `eol_threshold=0.7` or `decimal_mark="comma"`. Tables may be pandas, Polars or Arrow.

    Raises `FadecastError` for input that cannot be used. A fault in one cell or row is in `findings` instead.
    """
    chosen, day = settings_from(settings), parse_forecast_day(on)
    logs = read_input_tables(cycles, cells, chosen, curves=curves)
    return Answer(forecast_tables(logs, day, chosen.life), chosen.life)


def backtest(
    cycles: TableOrPath,
    cells: "TableOrPath | None" = None,
    *,
    curves: "pd.DataFrame | ArrowTable | None" = None,
    on: date | str | None = None,
    **settings: Any,
) -> "pd.DataFrame":
    """Replays the lab's own past, and returns the error and coverage of `forecast` at each of seven ages.

    It takes what `forecast` takes. At each age, no later reading of any cell is used.
    """
    from fadecast.jobs.api.replay import replay

    answer = forecast(cycles, cells, curves=curves, on=on, **settings)
    return to_frame(replay(answer._tables, answer._life))
