"""Reads the conditions that a caller asks about."""

import difflib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.decisions.next_tests import LabResources
from fadecast.jobs.decisions.projection import Projection
from fadecast.schemas.errors import UsageError
from fadecast.schemas.sentences import join_with_and
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import LABEL_NAMES, SHORT_NAMES, Use

if TYPE_CHECKING:
    import pandas as pd

Parts: TypeAlias = "pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]"

# These settings are fixed once lives are forecast, so a question may repeat them but cannot change them.
FIXED_SETTINGS = ("eol_reference", "eol_energy", "eol_resistance", "unit")
# Columns that plainly ask for nothing, so that a note need not say that they are ignored.
BOOKKEEPING_COLUMNS = ("cell_id",)
# A column at least this like a factor's name is taken for a misspelling of it.
MISSPELLING_LIKENESS = 0.7
# A life that is over within this many years is projected month by month.
MONTHLY_UP_TO_YEARS = 2
MONTHS_PER_YEAR = 12


@dataclass(frozen=True)
class AskedParts:
    """The parts of a use, or the rows of conditions, that a caller gave."""

    frame: "pd.DataFrame"
    parts: list[Use]
    """One for each row."""
    ignored_columns: list[str]

    def noted(self, note: str | None) -> str | None:
        """Return an answer's note, with a sentence on any columns that were ignored."""
        if not self.ignored_columns:
            return note
        columns = join_with_and([f"`{name}`" for name in self.ignored_columns])
        return " ".join(filter(None, [note, f"It ignores {columns}, which `factors` does not name."]))


def read_parts(given: "Parts | None", life: LifeSettings, cells: pa.Table) -> AskedParts:
    """Return the parts in a table of any library, a dictionary of values or of columns, or a list of dictionaries.

    A table may have columns of the caller's own, but every key of a lone dictionary must be a factor. With nothing
    given, the parts are those of the setting `use`.

    Raises `UsageError` for whatever cannot be answered as it is asked.
    """
    if given is None:
        frame = _as_frame([part.model_dump(exclude_none=True) for part in life.use])
        return AskedParts(frame, list(life.use), [])
    frame = _as_frame(given)
    _check_fixed_settings(frame, life, cells)
    known = [name for name in frame if name in (*Use.model_fields, *life.factors) or str(name).lower() in SHORT_NAMES]
    others = [str(name) for name in frame if name not in (*known, *FIXED_SETTINGS, *BOOKKEEPING_COLUMNS)]
    for name in others:
        _check_spelling(name, [*Use.model_fields, *life.factors], frame)
        if _is_one_row(given):
            checked_use({name: True}, "the conditions", life.factors)
    if not known:
        raise UsageError(f"No column names a condition. Use any of {', '.join([*Use.model_fields, *life.factors])}.")
    text_columns = {name: "str" for name in ("name", *LABEL_NAMES) if name in known}
    rows = frame[known].astype(text_columns).astype(object)
    rows = rows.where(rows.notna(), None)
    parts = [
        checked_use({name: value for name, value in row.items() if value is not None}, f"row {label}", life.factors)
        for label, row in zip(frame.index, rows.to_dict("records"), strict=True)
    ]
    return AskedParts(frame, parts, others)


def checked_use(values: Mapping[Any, Any], where: str, factor_names: Collection[str]) -> Use:
    """Return one part of a use. Raises `UsageError` with the value that is wrong, and `where` it was given."""
    try:
        part = Use(**values)
        part.check_factors(factor_names)
    except ValidationError as error:
        fault = error.errors()[0]
        subject = f"`{fault['loc'][0]}`" if fault["loc"] else "The use"
        hint = " Depth and SOC are shares of 1, or percentages." if "soc" in subject or "depth" in subject else ""
        raise UsageError(
            f"{subject} in {where} is wrong: {fault['msg'].removeprefix('Value error, ')}.{hint}"
        ) from None
    except ValueError as error:
        raise UsageError(f"In {where}, {error}.") from None
    return part


def projected_years(projection: Projection, years: object) -> Sequence[float]:
    """Return the times that a caller asks for. By default they are whole years, or months for a short life."""
    if years is None:
        longest_life = projection.life_columns["life_years_p90"]
        if longest_life > MONTHLY_UP_TO_YEARS:
            return projection.whole_years()
        return [month / MONTHS_PER_YEAR for month in range(projection.whole_years()[-1] * MONTHS_PER_YEAR + 1)]
    times = np.ravel(np.array(years, dtype=object)).tolist()
    if not times or not all(isinstance(time, Real) and 0 <= float(time) < math.inf for time in times):
        raise UsageError(f"`years` is {years!r}. Give the years in use as numbers from 0 up, such as [0.5, 1, 7.5].")
    return [float(time) for time in times]


def resources_from(
    channels: int, duration: float, allowed: object, candidates: Sequence[Use], life: LifeSettings
) -> LabResources:
    """Return what a caller says that the lab has to offer, or raise with the argument that is wrong."""
    if not (isinstance(channels, Real) and channels >= 1 and channels % 1 == 0):
        raise UsageError(f"`channels` is {channels!r}. Give the number of free channels, such as 8.")
    if not (isinstance(duration, Real) and 0 < duration < math.inf):
        raise UsageError(f"`duration` is {duration!r}. Give how long the tests may run, in the unit of the lives.")
    ranges = settings_from({"allowed": allowed, "factors": life.factors}).life.allowed
    return LabResources(int(channels), float(duration), ranges, candidates)


def _is_one_row(given: object) -> bool:
    import pandas as pd

    return isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values()))


def _as_frame(given: Any) -> "pd.DataFrame":
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, pd.Series) or _is_one_row(given):
        return pd.DataFrame([dict(given)])
    try:
        return pd.DataFrame.from_arrow(given) if hasattr(given, "__arrow_c_stream__") else pd.DataFrame(given)
    except (TypeError, ValueError):
        raise UsageError("Give the conditions as a DataFrame, or as a dictionary like {'temperature_c': 25}.") from None


def _check_spelling(name: str, factor_names: Sequence[str], frame: "pd.DataFrame") -> None:
    """Raise if a column looks like a factor that the table lacks."""
    close = difflib.get_close_matches(name.lower(), factor_names, n=1, cutoff=MISSPELLING_LIKENESS)
    if close and close[0] not in frame:
        raise UsageError(f"`{name}` is no condition. Did you mean `{close[0]}`?")


def _check_fixed_settings(frame: "pd.DataFrame", life: LifeSettings, cells: pa.Table) -> None:
    """Raise if the rows ask for an end of life, or a unit, other than the one that the lives were forecast with."""
    defaults = {"eol_reference": "nominal", "unit": "cycles"}
    for name in frame.filter(FIXED_SETTINGS):
        setting = getattr(life, name) or defaults.get(name)
        declared = cells[name].to_pylist() if name in cells.column_names else [None]
        in_force = {value or setting for value in declared}
        for value in frame[name].dropna().unique():
            if in_force != {value}:
                raise UsageError(
                    f"These lives were not all forecast with `{name}` set to {value}, so they cannot answer for it. "
                    f"Forecast again with that `{name}`."
                )
