"""`fadecast.forecast`"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import ValidationError

from fadecast.jobs.api.sources import Source, read_source, to_frame
from fadecast.jobs.api.tables import forecast_tables
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.life import LifeSettings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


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
    def findings(self) -> "pd.DataFrame":
        """Every fault, repair and guess made in reading, as in `quality_findings`."""
        return to_frame(self._tables["quality_findings"])

    def plot(self, *cell_ids: str, ax: "Axes | None" = None) -> "Axes":
        """Draws the readings, median and 80 % band of these cells, or of the first twelve, with Matplotlib."""
        from fadecast.jobs.api.plot import plot_fade

        return plot_fade(self._tables, cell_ids, ax)

    def report(self, path: "str | os.PathLike[str]" = "report.html") -> Path:
        """Writes the report as one HTML file that opens offline."""
        from fadecast.jobs.report.page import report_of

        Path(path).write_text(report_of(self._tables, self._life), encoding="utf-8")
        return Path(path)

    def __repr__(self) -> str:
        shown = ("cell_id", "status", "soh", "rul_")
        columns = [name for name in self.cell_status if name.startswith(shown) and name != "soh_basis"]
        return str(self.cell_status[columns].dropna(axis="columns", how="all").round(3).to_string(max_rows=40))


def forecast(cycles: Source, cells: "Source | None" = None, *, on: date | None = None, **life: Any) -> Answer:
    """Forecasts every cell with the pretrained prior. The given cells are the whole fleet, and inform each other.

    `cycles` is a DataFrame with `cell_id`, `cycle` and `discharge_capacity_ah` (for cells in storage, `elapsed_days`
    in place of `cycle`), or the path of a file or folder of cycler logs. `cells` has a row for each `cell_id`, with any
    columns of `cells.csv`, such as `nominal_capacity_ah`, `protocol` and `lot`.

    `on` is the day to forecast from, by default today; later cycles are not used. Other keywords are settings of
    [life], such as `eol_threshold=0.7` or `target_cycles=1000`.

    Raises `FadecastError` for input that cannot be used. A fault in one cell or row is in `findings` instead.
    """
    settings = Settings(home=Path(), life=life_settings(life))
    logs = read_source(cycles, cells, settings)
    return Answer(forecast_tables(logs, on or datetime.now(UTC).date(), settings.life), settings.life)


def life_settings(values: Mapping[str, Any]) -> LifeSettings:
    try:
        return LifeSettings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "extra_forbidden":
            raise UsageError(
                f"There is no setting `{fault['loc'][0]}`. Use {', '.join(LifeSettings.model_fields)}."
            ) from None
        raise UsageError(f"`{fault['loc'][0]}` is wrong: {fault['msg']}.") from None
