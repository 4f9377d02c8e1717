"""Reads and checks the conditions of use that a caller asks about."""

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

ConditionRows: TypeAlias = "pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]"

# These settings are fixed once lives are forecast, so a question may repeat them but cannot change them.
FIXED_SETTINGS = ("eol_reference", "eol_energy", "eol_resistance", "unit")
# These columns are plainly not conditions, so they are ignored without a note.
IDENTIFIER_COLUMNS = ("cell_id",)
# A column whose name is at least this similar to a condition's, by difflib's ratio, is taken for a misspelling.
MIN_MISSPELLING_SIMILARITY = 0.7
# A life that ends within this many years is projected month by month.
MAX_YEARS_FOR_MONTHLY_ROWS = 2
MONTHS_PER_YEAR = 12


@dataclass(frozen=True)
class ParsedConditions:
    """The rows of conditions that a caller gave, checked.

    Attributes:
        frame: The rows as they were given.
        parts: The conditions in each row.
        ignored_columns: The columns of `frame` that are not conditions.
    """

    frame: "pd.DataFrame"
    parts: list[Use]
    ignored_columns: list[str]

    def extend_note(self, note: str | None) -> str | None:
        """Return a result's note, followed by a sentence that names the ignored columns if there are any."""
        if not self.ignored_columns:
            return note
        columns = join_with_and([f"`{name}`" for name in self.ignored_columns])
        sentence = f"It ignores {columns}, which `factors` does not name."
        return f"{note} {sentence}" if note else sentence


def parse_conditions(given: "ConditionRows | None", life: LifeSettings, cells: pa.Table) -> ParsedConditions:
    """Check the conditions in a table, a dictionary of values or of columns, or a list of dictionaries.

    A table may have other columns, which are ignored, but every key of a single dictionary must be a condition. With
    None, the conditions are those of the setting `use`.

    Raises:
        UsageError: If a name or a value is invalid, or one of `FIXED_SETTINGS` differs from that of the forecast.
    """
    if given is None:
        frame = _to_dataframe([part.model_dump(exclude_none=True) for part in life.use])
        return ParsedConditions(frame, list(life.use), [])
    frame = _to_dataframe(given)
    _require_same_settings(frame, life, cells)
    valid_names = [*Use.model_fields, *life.factors]
    columns = [name for name in frame if name in valid_names or str(name).lower() in SHORT_NAMES]
    ignored_columns = [str(name) for name in frame if name not in (*columns, *FIXED_SETTINGS, *IDENTIFIER_COLUMNS)]
    for name in ignored_columns:
        _refuse_misspelling(name, valid_names, frame)
        if _is_single_row(given):
            parse_use({name: True}, "the conditions", life.factors)  # This raises, and lists the valid names.
    if not columns:
        raise UsageError(f"No column names a condition. Use any of {', '.join(valid_names)}.")
    return ParsedConditions(frame, _parse_rows(frame[columns], life.factors), ignored_columns)


def parse_use(values: Mapping[Any, Any], where: str, factor_names: Collection[str]) -> Use:
    """Return one row of conditions as a `Use`.

    Raises:
        UsageError: If a name or a value is invalid. The message says that it is in `where`, such as "row 3".
    """
    try:
        part = Use(**values)
        part.check_factors(factor_names)
    except ValidationError as error:
        fault = error.errors()[0]
        subject = f"`{fault['loc'][0]}`" if fault["loc"] else "The use"
        hint = " Depth and SOC are shares of 1, or percentages." if "soc" in subject or "depth" in subject else ""
        cause = fault["msg"].removeprefix("Value error, ")
        raise UsageError(f"{subject} in {where} is wrong: {cause}.{hint}") from None
    except ValueError as error:
        raise UsageError(f"In {where}, {error}.") from None
    return part


def years_to_project(projection: Projection, years: object) -> Sequence[float]:
    """Return the times in service, in years, at which to give SOH: the caller's `years`, checked.

    With None, they are every year up to the P90 of life, or every month if that is within `MAX_YEARS_FOR_MONTHLY_ROWS`.
    """
    if years is None:
        whole_years = projection.whole_years()
        if projection.life_years.p90 > MAX_YEARS_FOR_MONTHLY_ROWS:
            return whole_years
        last_month = whole_years[-1] * MONTHS_PER_YEAR
        return [month / MONTHS_PER_YEAR for month in range(last_month + 1)]
    times = np.ravel(np.array(years, dtype=object)).tolist()
    if not times or not all(isinstance(time, Real) and 0 <= float(time) < math.inf for time in times):
        raise UsageError(f"`years` is {years!r}. Give the years in use as numbers from 0 up, such as [0.5, 1, 7.5].")
    return [float(time) for time in times]


def parse_lab_resources(
    channels: int, duration: float, allowed: object, candidates: Sequence[Use], life: LifeSettings
) -> LabResources:
    """Check and return what the lab can offer for new tests: its free channels, their time, and their conditions.

    `Answer.next_tests` describes the arguments.

    Raises:
        UsageError: If `channels`, `duration` or `allowed` is invalid.
    """
    if not (isinstance(channels, Real) and channels >= 1 and channels % 1 == 0):
        raise UsageError(f"`channels` is {channels!r}. Give the number of free channels, such as 8.")
    if not (isinstance(duration, Real) and 0 < duration < math.inf):
        raise UsageError(f"`duration` is {duration!r}. Give how long the tests may run, in the unit of the lives.")
    ranges = settings_from({"allowed": allowed, "factors": life.factors}).life.allowed
    return LabResources(int(channels), float(duration), ranges, candidates)


def _parse_rows(conditions: "pd.DataFrame", factor_names: Collection[str]) -> list[Use]:
    """Return a `Use` for each row of a frame whose columns are all conditions. An empty value is left unset."""
    text_types = {name: "str" for name in ("name", *LABEL_NAMES) if name in conditions}
    conditions = conditions.astype(text_types).astype(object)
    conditions = conditions.where(conditions.notna(), None)
    parts = []
    for label, row in zip(conditions.index, conditions.to_dict("records"), strict=True):
        values = {name: value for name, value in row.items() if value is not None}
        parts.append(parse_use(values, f"row {label}", factor_names))
    return parts


def _is_single_row(given: object) -> bool:
    """Return whether this is a dictionary of single values, and not of columns."""
    import pandas as pd

    return isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values()))


def _to_dataframe(given: Any) -> "pd.DataFrame":
    """Return a table, a Series, a dictionary or a list of dictionaries as a DataFrame, or raise `UsageError`."""
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, pd.Series) or _is_single_row(given):
        return pd.DataFrame([dict(given)])
    try:
        return pd.DataFrame.from_arrow(given) if hasattr(given, "__arrow_c_stream__") else pd.DataFrame(given)
    except (TypeError, ValueError):
        raise UsageError("Give the conditions as a DataFrame, or as a dictionary like {'temperature_c': 25}.") from None


def _refuse_misspelling(name: str, valid_names: Sequence[str], frame: "pd.DataFrame") -> None:
    """Raise `UsageError` if a column's name resembles a valid name that the frame does not have."""
    matches = difflib.get_close_matches(name.lower(), valid_names, n=1, cutoff=MIN_MISSPELLING_SIMILARITY)
    if matches and matches[0] not in frame:
        raise UsageError(f"`{name}` is not a condition. Did you mean `{matches[0]}`?")


def _require_same_settings(frame: "pd.DataFrame", life: LifeSettings, cells: pa.Table) -> None:
    """Raise `UsageError` if a row gives one of `FIXED_SETTINGS` a value that some cell was not forecast with."""
    defaults = {"eol_reference": "nominal", "unit": "cycles"}
    for name in frame.filter(FIXED_SETTINGS):
        setting = getattr(life, name) or defaults.get(name)
        declared = cells[name].to_pylist() if name in cells.column_names else [None]
        values_used = {value or setting for value in declared}
        for value in frame[name].dropna().unique():
            if values_used != {value}:
                raise UsageError(
                    f"These lives were not all forecast with `{name}` set to {value}, so they cannot answer for it. "
                    f"Forecast again with that `{name}`."
                )
