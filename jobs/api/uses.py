"""Reads the conditions that a caller asks about, and the resources for which they ask a plan."""

import difflib
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import ValidationError

from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.decisions.next_tests import Resources
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.life import Use
from fadecast.schemas.tables.decisions import LABELS

if TYPE_CHECKING:
    import pandas as pd

Parts: TypeAlias = "pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]"


def parts_frame(parts: Parts) -> "pd.DataFrame":
    """Takes a table of any library, a dictionary of values or of columns, or a list of dictionaries."""
    import pandas as pd

    if isinstance(parts, pd.DataFrame):
        return parts
    if isinstance(parts, pd.Series) or (
        isinstance(parts, Mapping) and all(map(pd.api.types.is_scalar, parts.values()))
    ):
        return pd.DataFrame([dict(parts)])
    try:
        return pd.DataFrame.from_arrow(parts) if hasattr(parts, "__arrow_c_stream__") else pd.DataFrame(parts)
    except (TypeError, ValueError):
        raise UsageError("Give the conditions as a DataFrame, or as a dictionary like {'temperature_c': 25}.") from None


def uses_of(frame: "pd.DataFrame") -> list[Use]:
    """Returns a `Use` for each row. Other columns are the caller's own, unless one looks like a misspelt condition."""
    for name in (str(name) for name in frame if name not in Use.model_fields):
        close = difflib.get_close_matches(name.lower(), Use.model_fields, n=1, cutoff=0.7)
        if close and close[0] not in frame:
            raise UsageError(f"`{name}` is no condition. Did you mean `{close[0]}`?")
    known = frame.filter(Use.model_fields)
    if known.columns.empty:
        raise UsageError(f"No column names a condition. Use any of {', '.join(Use.model_fields)}.")
    rows = known.astype(dict.fromkeys(known.filter(["name", *LABELS]), "str")).iterrows()
    return [checked_use(row.dropna().to_dict(), f"row {label}") for label, row in rows]


def resources_from(channels: int, duration: float, allowed: object, candidates: Sequence[Use]) -> Resources:
    """Return what a caller says that the lab has to offer, or raise with the argument that is wrong."""
    if not (isinstance(channels, Real) and channels >= 1 and channels % 1 == 0):
        raise UsageError(f"`channels` is {channels!r}. Give the number of free channels, such as 8.")
    if not (isinstance(duration, Real) and 0 < duration < math.inf):
        raise UsageError(f"`duration` is {duration!r}. Give the cycles, or days in storage, that the tests may run.")
    return Resources(int(channels), float(duration), settings_from({"allowed": allowed}).life.allowed, candidates)


def refuse_another_threshold(frame: "pd.DataFrame", threshold: str) -> None:
    """Raise if the rows ask for an end of life other than the one that the lives run to."""
    for name in frame.filter(["eol_threshold", "eol_reference"]):
        for value in frame[name].dropna().unique():
            is_same = (
                threshold.startswith(f"{100 * value:.4g} %") if isinstance(value, Real) else f" {value} " in threshold
            )
            if not is_same:
                raise UsageError(
                    f"These lives end at {threshold}, so they cannot answer for an `{name}` of {value}. "
                    f"Forecast again with that `{name}`."
                )


def checked_use(values: Mapping[str, Any], where: str) -> Use:
    try:
        return Use(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = "".join(f"`{name}` in " for name in fault["loc"])
        if fault["type"] == "extra_forbidden":
            raise UsageError(f"{name}{where} is no condition. Use any of {', '.join(Use.model_fields)}.") from None
        hint = " Depth and SOC are shares of 1." if "soc" in name or "depth" in name else ""
        raise UsageError(
            f"{name or 'The use in '}{where} is wrong: {fault['msg'].removeprefix('Value error, ')}.{hint}"
        ) from None
