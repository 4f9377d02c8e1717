"""The factors that may explain life: the standard conditions and labels, and the lab's own columns of `cells.csv`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fadecast.jobs.decisions.conditions import CONDITIONS, Condition
from fadecast.schemas.arrays import Reals
from fadecast.schemas.errors import UsageError
from fadecast.schemas.sentences import join_with_and
from fadecast.schemas.settings.use import LABEL_NAMES, column_key

FactorValues = dict[str, Any]
"""Conditions (numbers) and labels (text), by the name of the factor. The names differ between labs."""

# `threshold` holds the words for where a cell's life ends.
STANDARD_LABELS = (*LABEL_NAMES, "threshold")
# The columns of `cells` that are factors only if `life.factors` names them.
OPTIONAL_COLUMNS = ("cycler", "channel", "nominal_capacity_ah")
# The stress of a lab's own condition spans 1 over its tested range. Values within this share of it count as the same.
LAB_RESOLUTION = 0.04
# The standard deviation of values that are spread evenly over that range.
LAB_SPREAD = 0.3
# On a log scale, a value below this share of the lowest tested one is taken as that share.
MIN_SHARE_OF_LOWEST = 0.1


@dataclass(frozen=True)
class Factors:
    """The factors of one lab. A factor of numbers is a condition, and a factor of names is a label."""

    lab_conditions: tuple[Condition, ...] = ()
    lab_labels: tuple[str, ...] = ()

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The standard conditions, and then the lab's."""
        return CONDITIONS + self.lab_conditions

    @property
    def labels(self) -> tuple[str, ...]:
        """The standard labels, and then the lab's."""
        return STANDARD_LABELS + self.lab_labels

    @cached_property
    def words(self) -> dict[str, str]:
        """What a sentence calls each factor, by its name."""
        condition_words = {condition.name: condition.words for condition in self.conditions}
        return condition_words | {label: label for label in self.labels}

    def levels(self, declared: Mapping[str, Any]) -> dict[str, str | int | None]:
        """Return a cell's labels and the levels of its conditions. Replicates agree in all of them."""
        labels = {label: declared.get(label) for label in self.labels}
        levels = {condition.name: condition.level(declared.get(condition.name)) for condition in self.conditions}
        return labels | levels

    def describe(self, name: str, value: Any) -> str:
        """Return a factor with its value, in words such as "temperature 25 °C" or "supplier Acme"."""
        condition = next((each for each in self.conditions if each.name == name), None)
        return f"{self.words[name]} {condition.describe(value) if condition else value}"


def read_factors(cells: Sequence[FactorValues], names: Sequence[str]) -> Factors:
    """Return the factors that `life.factors` names, and add each one's value to every row of `cells`.

    Raises `UsageError` for a factor that no cell declares.
    """
    if not names or not cells:
        return Factors()
    columns_by_cell = [_possible_factors(cell) for cell in cells]
    by_key = []
    for columns in columns_by_cell:
        by_key.append({column_key(header): value for header, value in columns.items()})
    conditions = []
    labels = []
    for name in names:
        values = [columns.get(column_key(name)) for columns in by_key]
        given = [value for value in values if value is not None]
        if not given:
            raise UsageError(_unknown_factor_message(name, sorted(set().union(*columns_by_cell))))
        if all(map(_is_number, given)):
            conditions.append(_lab_condition(name, [float(value) for value in given]))
            convert: type = float
        else:
            labels.append(name)
            convert = str
        for cell, value in zip(cells, values, strict=True):
            cell[name] = None if value is None else convert(value)
    return Factors(tuple(conditions), tuple(labels))


def _possible_factors(cell: Mapping[str, Any]) -> dict[str, Any]:
    """Return by header the values that a row of `cells` declares and that could be a lab's factors."""
    optional = {name: cell[name] for name in OPTIONAL_COLUMNS if cell.get(name) is not None}
    extras: dict[str, Any] = json.loads(cell.get("extras") or "{}")
    return optional | extras


def _is_number(value: object) -> bool:
    """Return whether a value is a finite number."""
    return isinstance(value, int | float) and math.isfinite(value)


def _unknown_factor_message(name: str, headers: Sequence[str]) -> str:
    """Return the error message for a factor that no cell declares, offering the `headers` that exist."""
    quoted_headers = join_with_and([f"`{header}`" for header in headers])
    choices = f", or name one that it has: {quoted_headers}" if headers else ""
    return f"`factors` names `{name}`, which no cell declares. Add that column to `cells.csv`{choices}."


def _lab_condition(name: str, values: Sequence[float]) -> Condition:
    """Return a condition whose stress runs from 0 to 1 over these values, on a log scale if all are positive."""
    lowest = min(values)
    highest = max(values)

    def scaled(value: Any) -> Any:
        """Return values on a log scale if all tested values are positive, and otherwise unchanged."""
        return np.log(np.maximum(value, MIN_SHARE_OF_LOWEST * lowest)) if lowest > 0 else value

    span = (scaled(highest) - scaled(lowest)) or 1.0

    def stress(value: Reals) -> Any:
        """Return values on the scale where the lowest tested one is 0 and the highest is 1."""
        return (scaled(value) - scaled(lowest)) / span

    return Condition(name, name, "", stress, LAB_RESOLUTION, LAB_SPREAD)
