"""The life of a new cell under conditions that need not be on test, and the rows of `life_in_use` and `projection`."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fadecast.jobs.decisions.life_model import LifeModel, band_columns
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import Projection
from fadecast.jobs.decisions.use_query import Question
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.use import Use


def lives_at(models: LifeModels, parts: Sequence[Use]) -> list[Row]:
    """Return for each part the life of one new cell that spent all of it so, and in `note` what limits that answer."""
    questions = [Question.of(part, models) for part in parts]
    indices_by_model: dict[LifeModel, list[int]] = defaultdict(list)
    for index, question in enumerate(questions):
        indices_by_model[question.model].append(index)
    lives = np.empty((len(questions), 3))
    for model, indices in indices_by_model.items():
        batches = model.predict_in_batches([questions[index].factors for index in indices])
        lives[indices] = np.exp(np.hstack([batch.percentiles(model.experiment.scatter) for batch in batches])).T
    return [band_columns("life", life) | _limits(question) for question, life in zip(questions, lives, strict=True)]


def use_tables(models: LifeModels, parts: Sequence[Use]) -> tuple[list[Row], list[Row]]:
    """Return the rows of `life_in_use` and of `projection`, for each chemistry.

    What cannot be answered gets a row that says why.
    """
    life_rows: list[Row] = []
    projection_rows: list[Row] = []
    named_chemistries = {part.chemistry for part in parts} - {None}
    for chemistry in sorted(named_chemistries or models.chemistries or {None}, key=str):
        numbered_parts = {
            number: part.model_copy(update={"chemistry": chemistry})
            for number, part in enumerate(parts, 1)
            if part.chemistry in (None, chemistry)
        }
        life_rows += [{"part": number} | _life_row(models, part) for number, part in numbered_parts.items()]
        if yearly_parts := [part for part in numbered_parts.values() if part.per_year]:
            projection_rows += [row | {"chemistry": chemistry} for row in _projection_rows(models, yearly_parts)]
    return life_rows, projection_rows


def part_of(row: Row) -> Use:
    """Return the part of a use that a row of `life_in_use` is about."""
    standard = {name: row[name] for name in Use.model_fields}
    # It was checked when the row was made, perhaps by an earlier release that took more.
    return Use.model_construct(**standard, **json.loads(row["factors"] or "{}"))


def factors_json(lab_factors: Row) -> str | None:
    """Return the column `factors`, which holds the values of the lab's own factors."""
    return json.dumps(lab_factors, ensure_ascii=False, default=str) if lab_factors else None


def _limits(question: Question) -> Row:
    """Return the columns that say what a life is counted in, and how far to trust it."""
    experiment, extrapolations = question.model.experiment, question.extrapolations()
    return {
        "life_unit": experiment.unit,
        "test_kind": experiment.test_kind,
        "threshold": question.completed["threshold"],
        "extrapolates": bool(extrapolations),
        "note": " ".join([*extrapolations, *question.assumptions()]) or None,
    }


def _life_row(models: LifeModels, part: Use) -> Row:
    asked = part.model_dump(include=set(Use.model_fields)) | {"factors": factors_json(part.lab_factors)}
    try:
        return asked | lives_at(models, [part])[0]
    except UsageError as error:
        return asked | {"note": str(error)}


def _projection_rows(models: LifeModels, parts: Sequence[Use]) -> list[Row]:
    try:
        projection = Projection(models, parts)
    except UsageError as error:
        return [{"year": 0, "note": str(error)}]
    return projection.rows(projection.whole_years())
