"""Life under conditions that need not be on test: the rows of `life_in_use`, and the parts of a projection."""

import difflib
from collections.abc import Sequence

import numpy as np

from fadecast.jobs.decisions.conditions import CONDITIONS, listed, stresses_of, values_of
from fadecast.jobs.decisions.life_model import LifeModel, band_columns
from fadecast.jobs.decisions.lives import CellLife, Row
from fadecast.jobs.decisions.projection import Wear, projection_rows
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.life import Use
from fadecast.schemas.tables.decisions import LABELS

# A mix of conditions is untested if its leverage is over this many times the largest of any test point.
UNTESTED_LEVERAGE = 1.5
MOST_LABELS_NAMED = 3
NO_REST = "No time at rest is counted."


class Lab:
    """The cells that have a life, measured or forecast, and their models, each fitted when it is first needed."""

    def __init__(self, cells: Sequence[CellLife]) -> None:
        known = [cell for cell in cells if cell.life]
        self._cells = {unit: [c for c in known if c.unit == unit] for unit in sorted({c.unit for c in known})}
        self._models: dict[str, LifeModel] = {}

    def model(self, unit: str) -> LifeModel:
        if unit not in self._cells:
            cells = {"cycles": "cycling cell", "days": "cell in storage"}[unit]
            raise UsageError(f"No {cells} has a life yet, measured or forecast, so nothing tells life in {unit}.")
        if unit not in self._models:
            self._models[unit] = LifeModel(self._cells[unit])
        return self._models[unit]

    def units_with_varied_conditions(self) -> list[str]:
        def varies(cells: list[CellLife]) -> bool:
            return len({tuple(cell.declared.get(each.name) for each in CONDITIONS) for cell in cells}) > 1

        return [unit for unit, cells in self._cells.items() if varies(cells)]

    def life_at(self, use: Use) -> Row:
        """Returns the life of one new cell, and in `note` whatever limits that answer."""
        model, asked = self.model_for(use), use.model_dump(exclude_none=True)
        mean, covariance = model.predict([asked])
        beyond, assumed = _beyond_the_test(model, asked), _assumptions(model, asked)
        return {
            **band_columns("life", mean[0], (covariance[0, 0] + model.scatter) ** 0.5),
            "life_unit": model.unit,
            "threshold": model.threshold,
            "extrapolates": bool(beyond),
            "note": " ".join([*beyond, *assumed]) or None,
        }

    def project(self, parts: Sequence[Use], years: Sequence[float] = ()) -> list[Row]:
        """Return a row for each whole year, or each of `years`, of a use that repeats these parts every year."""
        if not parts or not all(part.per_year for part in parts):
            raise UsageError("Give each part of the use its `cycles_per_year`, or its `days_per_year` at rest.")
        if (days := sum(part.days_per_year or 0 for part in parts)) > 366:
            raise UsageError(f"The parts of the use have {days:g} `days_per_year` in all. Make them fit in a year.")
        models = [self.model_for(part) for part in parts]
        kinds = [
            Wear(model, [part for part, its in zip(parts, models, strict=True) if its is model])
            for model in sorted(set(models), key=lambda model: model.unit)
        ]
        lives = [self.life_at(part) for part in parts]
        notes = [life["note"] for life in lives if life["note"]]
        if all(part.cycles_per_year for part in parts):
            notes.append(f"{NO_REST} Add a part with `days_per_year` for that.")
        note = " ".join(dict.fromkeys(notes)) or None
        extrapolates = any(life["extrapolates"] for life in lives)
        return [row | {"extrapolates": extrapolates, "note": note} for row in projection_rows(kinds, years)]

    def nightly_rows(self, parts: Sequence[Use]) -> tuple[list[Row], list[Row]]:
        """Returns the rows of `life_in_use` and `projection`. What cannot be answered gets a row that says why."""
        lives: list[Row] = []
        years: list[Row] = []
        chemistries = {cell.declared.get("chemistry") for cells in self._cells.values() for cell in cells}
        named = {part.chemistry for part in parts} - {None}
        for chemistry in sorted(named or chemistries or {None}, key=str):
            own = {
                number: part.model_copy(update={"chemistry": chemistry})
                for number, part in enumerate(parts, 1)
                if part.chemistry in (None, chemistry)
            }
            for number, part in own.items():
                try:
                    answer = self.life_at(part)
                except UsageError as error:
                    answer = {"note": str(error)}
                lives.append({"part": number} | part.model_dump() | answer)
            if timed := [part for part in own.values() if part.per_year]:
                try:
                    rows = self.project(timed)
                except UsageError as error:
                    rows = [{"year": 0, "note": str(error)}]
                years += [row | {"chemistry": chemistry} for row in rows]
        return lives, years

    def model_for(self, use: Use) -> LifeModel:
        """Return the model that answers for this part of a use. Raise if no cell has a label that it names."""
        if use.per_year:
            unit = "cycles" if use.cycles_per_year else "days"
        else:
            unit = "cycles" if use.storage_soc is None and "cycles" in self._cells else "days"
        model = self.model(unit)
        for label in LABELS:
            tested = {name for cell in model.cells if (name := cell.declared.get(label))}
            # A lab that declares no chemistry has only one, which the use may well name.
            if (name := getattr(use, label)) and name not in tested and (tested or label != "chemistry"):
                nearest = difflib.get_close_matches(name, sorted(tested), MOST_LABELS_NAMED, cutoff=0)
                choices = f"Name one that has, such as {listed(nearest)}, or leave" if tested else "Leave"
                raise UsageError(f"No cell with a life in {unit} has the {label} {name!r}. {choices} it out.")
        return model


def _beyond_the_test(model: LifeModel, asked: Row) -> list[str]:
    """Returns a sentence for each way in which the conditions asked for lie outside those tested."""
    sentences = []
    for place, condition in enumerate(CONDITIONS):
        if (value := asked.get(condition.name)) is None:
            continue
        low, high = model.lowest[place], model.highest[place]
        gap = abs(condition.stress(value) - condition.stress(np.clip(value, low, high)))
        wanted, lowest, highest = map(condition.describe, (value, low, high))
        if np.isnan(low):
            sentences.append(f"No cell declares its `{condition.name}`, so the {condition.words} asked for is ignored.")
        elif gap > condition.resolution / 2 and model.is_varied[place]:
            sentences.append(f"A {condition.words} of {wanted} is outside the tested {lowest} to {highest}.")
        elif gap > condition.resolution / 2:
            sentences.append(
                f"The lab never varied {condition.words}: the step from {lowest} to {wanted} rests on what is "
                "usual for lithium-ion cells, and on no measurement of these."
            )
    if not sentences and _is_untested_mix(model, asked):
        sentences.append("Each condition is within its tested range, but no test is near this mix of them.")
    return sentences


def _is_untested_mix(model: LifeModel, asked: Row) -> bool:
    values = values_of([asked])
    stresses = np.vstack([model.stresses, stresses_of(np.where(np.isnan(values), model.usual, values))])
    steps = (stresses - model.stresses.mean(axis=0)) / [condition.resolution for condition in CONDITIONS]
    steps = steps[:, model.is_varied]
    spread = steps[:-1].T @ steps[:-1] / len(model.points) + np.eye(steps.shape[1])
    leverages = np.sum(steps * np.linalg.solve(spread, steps.T).T, axis=1)
    return bool(leverages[-1] > UNTESTED_LEVERAGE * leverages[:-1].max())


def _assumptions(model: LifeModel, asked: Row) -> list[str]:
    left_out = [
        f"{condition.words} {condition.describe(model.usual[place])}"
        for place, condition in enumerate(CONDITIONS)
        if model.is_varied[place] and condition.name not in asked
    ]
    sentences = [f"It takes the lab's usual {listed(left_out)}."] if left_out else []
    if "chemistry" in model.varied_labels and "chemistry" not in asked:
        sentences.append("The lab has several chemistries, and the band spans them. Give `chemistry` to choose one.")
    if all(cell.measured_life is None for cell in model.cells):
        sentences.append("No cell has ended yet, so it rests on forecast lives alone.")
    return sentences
