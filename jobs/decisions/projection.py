"""SOH by year under a mix of cycling and storage.

The parts add up by Miner's rule: each year, each uses up its share of the life that it would give alone. SOH then falls
along the cells' own curve. To add up losses instead would count twice the calendar ageing in every cycling test.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fadecast.jobs.decisions.cell_groups import percentile_columns
from fadecast.jobs.decisions.conditions import CHARGE_RATE, DEPTH, DISCHARGE_RATE
from fadecast.jobs.decisions.life_model import BATCH_ROWS, LifeModel
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.use_query import Question
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.use import MAX_DAYS_PER_YEAR, Use

DRAWS = 4000
MAX_YEARS = 30
DAYS_PER_YEAR = 365
HOURS_PER_DAY = 24
# Parts that fill all but this share of a year, or overfill it by no more, count as filling it.
YEAR_TOLERANCE = 0.1
# The standard deviation of log life by which Miner's rule errs for a mix of cycling and storage.
MIXING_DEVIATION = 0.15
# A note names at most this many limits, since each of an hourly year's parts may have its own.
MAX_SENTENCES = 6
NO_REST = "No time at rest is counted."


class FadeShapes(NamedTuple):
    """How the cells like the projected one fade."""

    initial_soh: float
    eol_soh: float
    exponents: Reals
    """Each cell's `fade_exponent`."""


class Wear:
    """The parts of a use that one model answers for, such as all those of cycling."""

    def __init__(self, model: LifeModel, questions: Sequence[Question]) -> None:
        self.model = model
        self._first = questions[0]
        amounts: dict[tuple[tuple[str, object], ...], float] = defaultdict(float)
        for question in questions:
            amounts[tuple(question.factors.items())] += yearly_amount(question)
        self._rows = [dict(factors) for factors in amounts]
        self._amounts = np.array(list(amounts.values()))

    def similar_cells(self) -> list[CellLife]:
        """Return the tested cells of the use's threshold, and of its chemistry if there are any."""
        threshold, chemistry = self._first.completed["threshold"], self._first.part.chemistry
        cells = [cell for cell in self.model.experiment.cells if cell.declared["threshold"] == threshold]
        return [cell for cell in cells if cell.declared.get("chemistry") == chemistry] or cells

    def shapes(self) -> FadeShapes:
        """Return the usual start and end of the similar cells' fade, and their exponents."""
        rows = [cell.row for cell in self.similar_cells()]
        initial_soh = float(np.median([row["initial_soh"] for row in rows if row["initial_soh"]] or [1.0]))
        eol_soh = float(np.median([row["eol_soh"] for row in rows]))
        exponents = sorted(row["fade_exponent"] for row in rows if row["fade_exponent"])
        return FadeShapes(initial_soh, eol_soh, np.array(exponents or [self.model.experiment.fade_exponent]))

    def draw_lives_per_year(self, random: np.random.Generator) -> Reals:
        """Return draws of the share of one cell's life that a year of these parts uses up.

        A cell that is weak in one part is weak in all, so its scatter is common to them.
        """
        log_lives = np.hstack([batch.draws for batch in self.model.predict_in_batches(self._rows)])
        wear = self._amounts * np.exp(-log_lives)  # [the model's draws, parts]
        variance = self._error_variance(np.median(wear, axis=0)) + self.model.experiment.scatter
        lives_per_year: Reals = np.resize(wear.sum(axis=1), DRAWS) * random.lognormal(0, variance**0.5, DRAWS)
        return lives_per_year

    def _error_variance(self, wear: Reals) -> float:
        """Return the variance that the model's normal error gives the log of the parts' total wear.

        Of very many parts, a sample is taken in proportion to their wear.
        """
        indices, shares = np.arange(len(wear)), wear / wear.sum()
        if len(wear) > BATCH_ROWS:
            sampled = np.searchsorted(np.cumsum(shares), (np.arange(BATCH_ROWS) + 0.5) / BATCH_ROWS)
            indices, counts = np.unique(sampled, return_counts=True)
            shares = counts / BATCH_ROWS
        prediction = self.model.predict([self._rows[index] for index in indices])
        return max(float(shares @ prediction.error_covariance @ shares), 0.0)


class Projection:
    """One new cell under a use that repeats its parts every year. Raises `UsageError` if that cannot be worked out."""

    def __init__(self, models: LifeModels, parts: Sequence[Use]) -> None:
        _check_year(parts)
        self.parts = parts
        questions = [Question.of(part, models) for part in parts]
        by_experiment = defaultdict(list)
        for question in questions:
            by_experiment[question.model.experiment].append(question)
        wears = [Wear(models.fitted(each), by_experiment[each]) for each in models.experiments if each in by_experiment]
        self.leading_wear = wears[0]
        """The cycling parts if there are any, or else the storage ones. They give the initial SOH and threshold."""
        self._shapes = self.leading_wear.shapes()
        self._life_years, self._exponents = self._draw_cells(wears)
        self.life_columns = percentile_columns("life_years", self._life_years)
        self.year_note = _year_note(questions)
        """Says how much of the year the parts leave uncounted, if any."""
        self._limits = _limits(questions, self.year_note)

    def whole_years(self) -> list[int]:
        """Return the years from 0 until nine cells in ten have ended."""
        return list(range(min(int(self.life_columns["life_years_p90"]) + 1, MAX_YEARS) + 1))

    def rows(self, years: Iterable[float]) -> list[Row]:
        """Return the row of `projection` for each of these times."""
        initial_soh, eol_soh, _ = self._shapes
        rows = []
        for year in years:
            soh = initial_soh - (initial_soh - eol_soh) * (year / self._life_years) ** self._exponents
            ended_probability = float(np.mean(self._life_years <= year))
            row = {"year": year} | percentile_columns("soh", np.maximum(soh, 0))
            rows.append(row | {"eol_soh": eol_soh, "ended_probability": ended_probability})
        return [row | self.life_columns | self._limits for row in rows]

    def _draw_cells(self, wears: Sequence[Wear]) -> tuple[Reals, Reals]:
        """Return draws of a cell's life in years, and of the exponent of its fade."""
        random = np.random.default_rng(0)
        loss_at_end = self._shapes.initial_soh - self._shapes.eol_soh
        paces, exponents = [], []
        for wear in wears:
            shapes = wear.shapes()
            # Storage tests often end at a higher SOH, so their lives are carried on along their curve to the same loss.
            share_of_loss = (shapes.initial_soh - shapes.eol_soh) / loss_at_end
            share_of_life = share_of_loss ** (1 / np.median(shapes.exponents))
            paces.append(random.permutation(wear.draw_lives_per_year(random)) * share_of_life)
            exponents.append(random.choice(shapes.exponents, DRAWS))
        life_years = 1 / np.sum(paces, axis=0)
        if len(wears) > 1:
            life_years *= random.lognormal(0, MIXING_DEVIATION, DRAWS)
        return life_years, np.average(exponents, axis=0, weights=paces)


def yearly_amount(question: Question) -> float:
    """Return how much of a part a year holds, in the unit of its model's lives. It is 0 if the part does not say."""
    if question.part.per_year is None:
        return 0.0
    amount, unit = question.part.per_year
    if unit == question.model.experiment.unit:
        return amount
    return amount * _depth(question) if unit == "cycles" else amount / _depth(question)


def _depth(question: Question) -> float:
    """Return the depth of a part's cycles: as it says, or else the lab's usual one, or else full."""
    return float(question.factors.get(DEPTH.name) or question.completed.get(DEPTH.name) or 1)


def _check_year(parts: Sequence[Use]) -> None:
    """Raise `UsageError` unless all parts have yearly amounts, fit in a year and agree on the end of life."""
    if not parts or not all(part.per_year for part in parts):
        raise UsageError(
            "Give each part of the use its `cycles_per_year`, or the same in the unit of its lives, such as "
            "`kwh_per_year`, or its `days_per_year` at rest."
        )
    if round(days := sum(part.days_per_year or 0 for part in parts), 6) > MAX_DAYS_PER_YEAR:
        raise UsageError(f"The parts of the use have {days:g} `days_per_year` in all. Make them fit in a year.")
    if len({part.eol_threshold for part in parts if not part.days_per_year} - {None}) > 1:
        raise UsageError("The cycling parts of the use ask for different values of `eol_threshold`. Give them one.")


def _days_taken(question: Question) -> float | None:
    """Return the days of a year that a part takes up, or None if its cycles or their rates are not known."""
    part, factors = question.part, question.completed | question.factors
    if part.days_per_year:
        return part.days_per_year
    equivalent_cycles = part.equivalent_cycles_per_year or (part.cycles_per_year or 0) * _depth(question)
    charge_rate, discharge_rate = factors.get(CHARGE_RATE.name), factors.get(DISCHARGE_RATE.name)
    if not (equivalent_cycles and charge_rate and discharge_rate):
        return None
    return float(equivalent_cycles * (1 / charge_rate + 1 / discharge_rate) / HOURS_PER_DAY)


def _year_note(questions: Sequence[Question]) -> str | None:
    """Return the sentences for parts that do not fill a year, or more than fill it."""
    days_by_part = [_days_taken(question) for question in questions]
    known_days = sum(days for days in days_by_part if days)
    days_left = DAYS_PER_YEAR - known_days
    if days_left < -YEAR_TOLERANCE * DAYS_PER_YEAR:
        return f"At these rates the parts take {known_days:,.0f} days, which is more than a year holds."
    if days_left <= YEAR_TOLERANCE * DAYS_PER_YEAR:
        return None
    sentences = [] if any(question.model.experiment.is_stored for question in questions) else [NO_REST]
    if None not in days_by_part:
        sentences.append(
            f"The parts take {known_days:,.0f} days a year, and the other {days_left:,.0f} are not counted."
        )
    elif known_days:
        sentences.append(f"Unless cycling fills the other {days_left:,.0f} days of a year, some are not counted.")
    return " ".join([*sentences, "Add a part with `days_per_year` for the time at rest."])


def _limits(questions: Sequence[Question], year_note: str | None) -> Row:
    """Return the columns `extrapolates` and `note` for all parts together."""
    extrapolations = [sentence for question in questions for sentence in question.extrapolations()]
    assumptions = [sentence for question in questions for sentence in question.assumptions()]
    distinct = list(dict.fromkeys(extrapolations))
    sentences = distinct[:MAX_SENTENCES]
    if len(distinct) > MAX_SENTENCES:
        sentences.append(f"The parts go beyond the test in {len(distinct) - MAX_SENTENCES:,} more ways.")
    sentences += list(dict.fromkeys(assumptions))[:MAX_SENTENCES]
    return {"extrapolates": bool(extrapolations), "note": " ".join(filter(None, [*sentences, year_note])) or None}
