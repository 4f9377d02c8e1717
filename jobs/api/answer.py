"""`fadecast.forecast`, the `Answer` that it returns, and `fadecast.backtest`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import pyarrow as pa

from fadecast.jobs.api.in_memory_forecast import forecast_tables, life_columns_to_show
from fadecast.jobs.api.keywords import parse_forecast_day, settings_from
from fadecast.jobs.api.log_input import ArrowTable, TableOrPath, read_input_tables
from fadecast.jobs.api.output import to_frame
from fadecast.jobs.api.use_input import (
    ConditionRows,
    ParsedConditions,
    parse_conditions,
    parse_lab_resources,
    years_to_project,
)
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

LIFE_AT_COLUMNS: Final = ("life_p10", "life_p50", "life_p90", "life_unit", "test_kind", "threshold", "extrapolates")
MAX_ROWS_PRINTED = 40


@dataclass(frozen=True, repr=False)
class Answer:
    """The result of `fadecast.forecast`: tables of forecasts and decisions, with methods to estimate lives and plot.

    Each attribute is a pandas DataFrame. docs/tables.md explains its columns, under the table of the same name. Those
    that only a nightly run can fill are left out: `run_id`, `model_version`, `eol_change_cycles` and `change_cause`.

    Columns that end in `_p10`, `_p50` and `_p90` are percentiles: the truth should lie between P10 and P90 four times
    in five. `soh` is state of health, `rul` remaining useful life, and `eol` end of life. B10 life is the age by which
    a tenth of cells have reached end of life.

    Example:
        >>> answer = fadecast.forecast("logs/")
        >>> print(answer)
        >>> answer.cell_status[["cell_id", "soh", "rul_cycles_p50", "advice"]]
    """

    _tables: Mapping[str, pa.Table]
    _life_settings: LifeSettings

    @cached_property
    def cell_status(self) -> "pd.DataFrame":
        """A row for each cell: its state of health (SOH), its remaining life or why it has none, and advice."""
        return to_frame(self._tables["cell_status"])

    @cached_property
    def forecast(self) -> "pd.DataFrame":
        """P10, P50 and P90 of SOH for each cell that has not reached end of life, at up to 100 future cycles."""
        return to_frame(self._tables["forecast"])

    @cached_property
    def group_life(self) -> "pd.DataFrame":
        """B10 life and median life of all the cells, and of each lot, protocol, chemistry and temperature."""
        return to_frame(self._tables["group_life"])

    @cached_property
    def group_comparisons(self) -> "pd.DataFrame":
        """For pairs of groups: the probability that one outlasts the other, and the ratio of their lives."""
        return to_frame(self._tables["group_comparisons"])

    @cached_property
    def qualification(self) -> "pd.DataFrame":
        """For each group with a target life: the probability that its B10 life meets it, and a verdict."""
        return to_frame(self._tables["qualification"])

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """How life changes with each test condition that varies, and for temperature the activation energy."""
        return to_frame(self._tables["effects"])

    @cached_property
    def incremental_capacity(self) -> "pd.DataFrame":
        """The dQ/dV curves of a few discharges over the life of each cell that has raw logs."""
        return to_frame(self._tables["incremental_capacity"])

    @cached_property
    def findings(self) -> "pd.DataFrame":
        """Every fault found, and every repair or guess made, in reading the input, as in `quality_findings`."""
        return to_frame(self._tables["quality_findings"])

    @cached_property
    def _life_models(self) -> LifeModels:
        """The regressions of life on test conditions, fitted to these cells' measured and forecast lives."""
        lives = read_lives(self._tables["cell_status"], self._tables["cells"], self._life_settings)
        return LifeModels(lives)

    def life_at(self, conditions: ConditionRows) -> "pd.DataFrame":
        """Estimate the life of one new cell under each of the given sets of conditions.

        Args:
            conditions: A dictionary, a list of them, or a table. Its keys are columns of `cells.csv`, such as
                `temperature_c`, `charge_c_rate` or `lot`, or names in the setting `factors`.

        Returns:
            The given rows, with `life_p10`, `life_p50` and `life_p90` in `life_unit`. `test_kind` says whether that is
            a life of cycling or of storage, and `threshold` where it ends. `extrapolates` and `note` say whether, and
            how, the conditions lie outside those tested.

        Raises:
            FadecastError: If a condition is invalid, or the tested cells cannot answer for it, as with a lot or a
                threshold that none of them has.

        Example:
            >>> answer.life_at({"temperature_c": 25, "charge_c_rate": "C/2"})
        """
        parsed = self._parse_conditions(conditions)
        lives = lives_at(self._life_models, parsed.parts)
        columns = {name: [life[name] for life in lives] for name in LIFE_AT_COLUMNS}
        notes = [parsed.extend_note(life["note"]) for life in lives]
        return parsed.frame.assign(**columns, note=notes)

    def project(self, use: "ConditionRows | None" = None, *, years: Sequence[float] | None = None) -> "pd.DataFrame":
        """Project the SOH of one new cell over years of service that mix cycling and storage.

        Args:
            use: A row for each part of the service, in any form that `life_at` takes. A part has its conditions, and
                either `days_per_year` at rest or `cycles_per_year`. If lives are counted in another unit, give the
                cycling in that, as in `kwh_per_year`. The default is the setting `use`.
            years: The times in service at which to give SOH. The default is every year until nine cells in ten have
                reached end of life, or every month if that takes two years or less.

        Returns:
            A row for each `year`, with `soh_p10`, `soh_p50`, `soh_p90`, and `ended_probability`: the probability that
            life has ended by then. Every row also has the life in years, `life_years_p10` to `life_years_p90`.

        Raises:
            FadecastError: If `use` or `years` is invalid, or the tested cells cannot answer for that use.

        Example:
            >>> cycling = {"temperature_c": 25, "cycles_per_year": 250}
            >>> storage = {"temperature_c": 25, "days_per_year": 320}
            >>> answer.project([cycling, storage], years=[0.5, 8])
        """
        parsed = self._parse_conditions(use)
        projection = Projection(self._life_models, parsed.parts)
        rows = projection.rows(years_to_project(projection, years))
        rows = [row | {"note": parsed.extend_note(row["note"])} for row in rows]
        return to_frame(pa.Table.from_pylist(rows))

    def next_tests(
        self,
        use: "ConditionRows | None",
        channels: int,
        duration: float,
        *,
        allowed: Mapping[str, tuple[float, float]] | None = None,
        candidates: "ConditionRows | None" = None,
    ) -> "pd.DataFrame":
        """Propose the tests that would most reduce the uncertainty of the life in service.

        Args:
            use: The conditions of service, in any form that `project` takes. None means the setting `use`.
            channels: How many cells can be put on test.
            duration: How long the tests may run, in the unit of the cells' lives: `life_unit` in `cell_status`.
            allowed: The lowest and highest value that the lab can offer of any condition, such as
                `{"temperature_c": (15, 45)}`. Other conditions stay within the range already tested. The default is
                the setting `allowed`.
            candidates: A row of conditions for each test that can be run. If it is given, only those are proposed.

        Returns:
            A row for each proposed test, with its conditions and its number of `cells`. `narrowing` is the share by
            which that test, together with those in the rows above, should narrow the 80 % band of the median life in
            service. A condition that no proposed test sets has no column.

        Raises:
            FadecastError: If an argument is invalid, or the tested cells cannot answer for that use.

        Example:
            >>> answer.next_tests({"temperature_c": 25}, channels=8, duration=1000, allowed={"temperature_c": (15, 45)})
        """
        ranges = self._life_settings.allowed if allowed is None else allowed
        candidate_tests = () if candidates is None else self._parse_conditions(candidates).parts
        resources = parse_lab_resources(channels, duration, ranges, candidate_tests, self._life_settings)
        rows = plan_tests(self._life_models, self._parse_conditions(use).parts, resources)
        plan = pa.Table.from_pylist(rows, NEXT_TESTS.schema)
        unset_conditions = [name for name in (*CONDITION_NAMES, "factors") if plan[name].null_count == plan.num_rows]
        return to_frame(plan.drop_columns(["run_date", *unset_conditions]))

    def _parse_conditions(self, conditions: "ConditionRows | None") -> ParsedConditions:
        """Validate the conditions that the caller gave, or with None take those of the setting `use`."""
        return parse_conditions(conditions, self._life_settings, self._tables["cells"])

    def plot(
        self, *cell_ids: str, color_by: str | None = None, measure: str = "capacity", ax: "Axes | None" = None
    ) -> "Axes":
        """Plot cells' readings against age, with their median forecast and 80 % band.

        Args:
            *cell_ids: The cells to plot. The default is the first 12, or with `color_by` up to 120.
            color_by: A column of `cells.csv`, such as `lot`, or a name in the setting `factors`. Cells with the same
                value share a colour, and more than 12 cells are then drawn without bands.
            measure: `capacity`, which is drawn as SOH, `energy` or `resistance`. The last two have a forecast only if
                `eol_energy` or `eol_resistance` is set.
            ax: The Matplotlib axes to draw on. The default is a new figure.

        Returns:
            The Matplotlib axes.

        Raises:
            FadecastError: If there is no such cell, column or measure.

        Example:
            >>> answer.plot(color_by="temperature_c").figure.savefig("fade.png")
        """
        from fadecast.jobs.api.plots.fade_plot import plot_fade

        return plot_fade(self._tables, self._life_settings.factors, cell_ids, color_by, measure, ax)

    def plot_effects(self) -> "Figure":
        """Plot each cell's life, and the fitted median life, against each test condition that varies.

        Returns:
            A Matplotlib figure with one chart for each row of `effects`.

        Raises:
            FadecastError: If no condition varies among the cells that have a life.

        Example:
            >>> answer.plot_effects().savefig("effects.png")
        """
        from fadecast.jobs.api.plots.condition_plots import plot_effects

        return plot_effects(self._tables, self._life_models)

    def plot_arrhenius(self) -> "Figure":
        """Plot each cell's life, and the fitted median life, on a log scale against inverse temperature.

        Returns:
            A Matplotlib figure, with separate charts for cycled and for stored cells.

        Raises:
            FadecastError: If the cells that have a life were not tested at two temperatures or more.

        Example:
            >>> answer.plot_arrhenius().savefig("arrhenius.png")
        """
        from fadecast.jobs.api.plots.condition_plots import plot_arrhenius

        return plot_arrhenius(self._tables, self._life_models)

    def plot_projection(self, use: "ConditionRows | None" = None) -> "Figure":
        """Plot the SOH by year that `project` gives, beside the tested cells' readings scaled to years of service.

        Args:
            use: The parts of the service, as `project` takes them. The default is the setting `use`.

        Returns:
            A Matplotlib figure with one chart.

        Raises:
            FadecastError: If `use` is invalid, or the tested cells cannot answer for it.

        Example:
            >>> answer.plot_projection({"temperature_c": 25, "cycles_per_year": 250}).savefig("projection.png")
        """
        from fadecast.jobs.api.plots.condition_plots import plot_projection

        return plot_projection(self._tables, self._life_models, self._parse_conditions(use).parts)

    def plot_weibull(self, *group_names: str | float, group_by: str | None = None) -> "Figure":
        """Draw a Weibull probability plot of each group's lives, with its B10 life and its target.

        Args:
            *group_names: The groups to plot, as in `group_life.group_name`. The default is the first 12.
            group_by: How cells are grouped, as in `group_life.group_by`. The default is `lot` if the cells have lots,
                else `protocol` if they have protocols, else `fleet`.

        Returns:
            A Matplotlib figure with one chart for each group.

        Raises:
            FadecastError: If there is no such group or grouping, or no cell has a measured or forecast life.

        Example:
            >>> answer.plot_weibull(45, group_by="temperature").savefig("weibull.png")
        """
        from fadecast.jobs.api.plots.weibull_plot import plot_weibull

        return plot_weibull(self._tables, self._life_settings, group_by, group_names)

    def report(self, path: "str | os.PathLike[str]" = "report.html", *, backtest: bool | None = None) -> Path:
        """Write the report as one HTML file that opens offline.

        Args:
            path: The file to write. An existing file is replaced.
            backtest: Whether to include the scores of `fadecast.backtest`. The default is to include them for up to
                300 cells, which takes a few seconds.

        Returns:
            The path of the file.

        Raises:
            OSError: If the file cannot be written.

        Example:
            >>> answer.report("report.html", backtest=False)
        """
        from fadecast.jobs.api.backtest import with_backtest
        from fadecast.jobs.report.page import render_report

        tables = with_backtest(self._tables, self._life_settings, backtest)
        Path(path).write_text(render_report(tables, self._life_settings), encoding="utf-8")
        return Path(path)

    def __repr__(self) -> str:
        """Return a table of each cell's status, SOH and life."""
        columns = ["cell_id", "status", "soh", *life_columns_to_show(self._tables["cell_status"])]
        summary = self.cell_status[columns].dropna(axis="columns", how="all")
        return str(summary.round(3).to_string(max_rows=MAX_ROWS_PRINTED))


def forecast(
    cycles: TableOrPath,
    cells: "TableOrPath | None" = None,
    *,
    curves: "pd.DataFrame | ArrowTable | None" = None,
    on: date | str | None = None,
    **settings: Any,
) -> Answer:
    """Forecast each cell's fade and end of life with the pretrained model.

    By default, life ends when a cell's state of health (SOH) falls to 80 % of its nominal capacity. Each cell's
    forecast draws on the other cells given, so include any that have reached end of life, and give `protocol` and `lot`
    where you have them. Nothing is trained or written to disk.

    A table may be a pandas, Polars or Arrow one. It is read as a file would be, so a cycler's own column names work.

    Args:
        cycles: The path of a file or folder of cycler logs, or a table with `cell_id`, `cycle` and
            `discharge_capacity_ah`. A log with no id column is named after its sub-folder, or else its file. Another
            measure of age may replace `cycle`, such as `equivalent_cycles`, or `elapsed_days` for cells in storage.
            Any other numeric columns, such as resistance, are used as early predictors of life.
        cells: A table with a row for each cell, or the path of one. It has `cell_id`, and optional columns such as
            `nominal_capacity_ah`, `protocol`, `lot` and `temperature_c`; docs/input.md lists them. The default is a
            file `cells.csv` among the logs. Without a nominal capacity, SOH is relative to each cell's early capacity.
        curves: Discharge curves Q(V), as more predictors of life. Raw logs already contain them. A row has `cell_id`,
            `cycle`, `voltage_high_v`, `voltage_low_v` and `capacity_ah`. The last is a list of the charge discharged
            so far at evenly spaced voltages, from `voltage_high_v` down to `voltage_low_v`.
        on: The day to forecast from, as a date or as text such as `"2026-04-01"`. Later cycles are not used. The
            default is today, in UTC. It matters only for logs with dates, or with the setting `cycles_per_day`.
        **settings: For example, `eol_threshold=0.7` ends life at 70 % SOH, `target_cycles=1000` asks whether the cells
            will reach that life, and `unit="kwh"` counts life in energy delivered. docs/fadecast.toml lists them all,
            in its sections [life] and [ingest].

    Returns:
        An `Answer`. Print it for each cell's SOH and remaining useful life (RUL), or call its `plot` or `report`.

    Raises:
        FadecastError: If the input cannot be used, or a setting is wrong. A fault in one file, cell or row does not
            raise: it is a row of the answer's `findings`.

    Example:
        >>> answer = fadecast.forecast("logs/", eol_threshold=0.7)
        >>> answer.cell_status[["cell_id", "rul_cycles_p10", "rul_cycles_p50", "rul_cycles_p90"]]
    """
    parsed_settings = settings_from(settings)
    day = parse_forecast_day(on)
    logs = read_input_tables(cycles, cells, parsed_settings, curves=curves)
    return Answer(forecast_tables(logs, day, parsed_settings.life), parsed_settings.life)


def backtest(
    cycles: TableOrPath,
    cells: "TableOrPath | None" = None,
    *,
    curves: "pd.DataFrame | ArrowTable | None" = None,
    on: date | str | None = None,
    **settings: Any,
) -> "pd.DataFrame":
    """Measure how well `forecast` would have done on these cells earlier in their test.

    The cells are forecast again from seven earlier ages: 1/8, 2/8, ... 7/8 of the age that the oldest quarter of them
    have reached. Each time, all cells' records are cut at that age, as if their tests had begun together. So the scores
    give no credit for what older cells tell about younger ones.

    Args:
        cycles: The logs or the per-cycle table, as for `forecast`.
        cells: The table with a row for each cell, as for `forecast`.
        curves: Discharge curves, as for `forecast`.
        on: The last day whose cycles are used, as for `forecast`.
        **settings: Settings of [life] and [ingest], as for `forecast`.

    Returns:
        A row for each `age` at which the records were cut, unless no cell can be scored there. SOH is scored at
        `horizon` past that age: `cells` counts the cells scored, `soh_error_points` is the mean error of P50 in
        percentage points, and `soh_coverage` the share between P10 and P90. `ended_cells`, `life_error_pct` and
        `life_coverage` are the same for the lives of cells that have ended since.

    Raises:
        FadecastError: If the input cannot be used, or a setting is wrong.

    Example:
        >>> fadecast.backtest("logs/")[["age", "soh_error_points", "life_error_pct"]]
    """
    from fadecast.jobs.api.backtest import run_backtest

    answer = forecast(cycles, cells, curves=curves, on=on, **settings)
    return to_frame(run_backtest(answer._tables, answer._life_settings))
