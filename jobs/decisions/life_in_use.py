"""The life of a new cell under conditions that need not be on test, and the rows of `life_in_use` and `projection`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from fadecast.jobs.decisions.bands import Band
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import Projection
from fadecast.jobs.decisions.use_query import UseQuery
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.use import Use


class LifeColumns(TypedDict):
    """The predicted life of one new cell under one set of operating conditions, as columns of `life_in_use`."""

    life_p10: float
    life_p50: float
    life_p90: float
    life_unit: str
    test_kind: str
    threshold: str
    extrapolates: bool
    note: str | None
    """How the part lies beyond the tested conditions, and what was assumed."""


def lives_at(models: LifeModels, parts: Sequence[Use]) -> list[LifeColumns]:
    """Predict the life of a new cell under each set of operating conditions in `parts`, if it met no others.

    Raises `UsageError` if the tested cells give no basis for predicting one of them.
    """
    queries = [UseQuery.for_part(part, models) for part in parts]
    indices_by_model: dict[LifeModel, list[int]] = defaultdict(list)
    for index, query in enumerate(queries):
        indices_by_model[query.model].append(index)
    lives = np.empty((len(queries), len(PERCENTILES)))
    for model, indices in indices_by_model.items():
        batches = model.predict_in_batches([queries[index].factors for index in indices])
        log_lives = np.hstack([batch.percentiles(model.experiment.scatter) for batch in batches])
        lives[indices] = np.exp(log_lives).T
    return [_life_columns(query, Band.of_fit(life)) for query, life in zip(queries, lives, strict=True)]


def use_tables(models: LifeModels, parts: Sequence[Use]) -> tuple[list[Row], list[Row]]:
    """Predict life and SOH by year under a usage profile, and return the rows of `life_in_use` and `projection`.

    Each chemistry gets its own rows. Where no prediction is possible, a row says why.
    """
    life_rows: list[Row] = []
    projection_rows: list[Row] = []
    named_chemistries = {part.chemistry for part in parts} - {None}
    for chemistry in sorted(named_chemistries or models.chemistries or {None}, key=str):
        parts_by_number = {
            number: part.model_copy(update={"chemistry": chemistry})
            for number, part in enumerate(parts, 1)
            if part.chemistry in (None, chemistry)
        }
        life_rows += [{"part": number} | _life_row(models, part) for number, part in parts_by_number.items()]
        if yearly_parts := [part for part in parts_by_number.values() if part.per_year]:
            projection_rows += [row | {"chemistry": chemistry} for row in _projection_rows(models, yearly_parts)]
    return life_rows, projection_rows


def use_part_from_row(row: Row) -> Use:
    """Rebuild from a row of `life_in_use` the operating conditions for which its life was predicted."""
    standard = {name: row[name] for name in Use.model_fields}
    # It was validated when the row was made, perhaps by an earlier release that accepted more.
    return Use.model_construct(**standard, **json.loads(row["factors"] or "{}"))


def factors_json(lab_factors: FactorValues) -> str | None:
    """Return the values of the lab's own factors as JSON for the column `factors`, or None if there are none."""
    return json.dumps(lab_factors, ensure_ascii=False, default=str) if lab_factors else None


def _life_columns(query: UseQuery, life: Band) -> LifeColumns:
    """Return a predicted life, with what it is counted in and the notes on how far to trust it."""
    extrapolations = query.extrapolation_notes()
    return {
        "life_p10": life.p10,
        "life_p50": life.p50,
        "life_p90": life.p90,
        "life_unit": query.model.experiment.unit,
        "test_kind": query.model.experiment.test_kind,
        "threshold": query.factors_with_defaults["threshold"],
        "extrapolates": bool(extrapolations),
        "note": " ".join([*extrapolations, *query.assumption_notes()]) or None,
    }


def _life_row(models: LifeModels, part: Use) -> Row:
    """Return the row of `life_in_use` with the predicted life under one set of operating conditions.

    If no prediction is possible, the row has no life and its note says why.
    """
    asked = part.model_dump(include=set(Use.model_fields)) | {"factors": factors_json(part.lab_factors)}
    try:
        return {**asked, **lives_at(models, [part])[0]}
    except UsageError as error:
        return asked | {"note": str(error)}


def _projection_rows(models: LifeModels, parts: Sequence[Use]) -> list[Row]:
    """Return the rows of `projection` with SOH after each whole year, or one row that says why there are none."""
    try:
        projection = Projection(models, parts)
    except UsageError as error:
        return [{"year": 0, "note": str(error)}]
    return [dict(row) for row in projection.rows(projection.whole_years())]
