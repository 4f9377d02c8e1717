"""SOH by year under a mix of cycling and storage.

The parts of the use add up by Miner's rule. A part's *damage* is the share that one year of it takes of the life that
it would give alone, and life ends when the total damage reaches 1. SOH falls along the tested cells' own curve. Adding
the parts' losses of SOH instead would count calendar ageing twice, since every cycling test includes some.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from fadecast.jobs.decisions.bands import Band
from fadecast.jobs.decisions.conditions import CHARGE_RATE, DEPTH, DISCHARGE_RATE
from fadecast.jobs.decisions.life_model import BATCH_ROWS, LifeModel
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.use_query import UseQuery
from fadecast.schemas.arrays import Reals
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.use import MAX_DAYS_PER_YEAR, Use
from fadecast.schemas.units import HOURS_PER_DAY

# Each draw is one new cell.
SIMULATED_CELLS = 4000
MAX_YEARS = 30
DAYS_PER_YEAR = 365
# Parts that fill all but this share of a year, or overfill it by no more, count as filling it.
YEAR_TOLERANCE = 0.1
# The standard deviation of log life by which Miner's rule errs for a mix of cycling and storage. It was chosen on
# `benchmarks/decisions_projection.py`.
MIXING_DEVIATION = 0.15
# A note names at most this many limits, since each of an hourly year's parts may have its own.
MAX_SENTENCES = 6


class ProjectionRow(TypedDict):
    """One time in a projection, as columns of `projection`. `schemas/tables/decisions.py` describes them."""

    year: float
    soh_p10: float
    soh_p50: float
    soh_p90: float
    eol_soh: float
    ended_probability: float
    life_years_p10: float
    life_years_p50: float
    life_years_p90: float
    extrapolates: bool
    note: str | None


class FadeShape(NamedTuple):
    """Where the fade of some tested cells usually starts and ends, and how it is curved."""

    initial_soh: float
    eol_soh: float
    exponents: Reals
    """Each cell's `fade_exponent`."""

    @property
    def loss_at_end(self) -> float:
        """The SOH that is lost over a whole life."""
        return self.initial_soh - self.eol_soh


class DamageSource:
    """The parts of a usage profile whose ageing one life model predicts, such as all those of cycling."""

    def __init__(self, model: LifeModel, queries: Sequence[UseQuery]) -> None:
        """Sum the yearly amounts, such as cycles or days, of the queries that have the same factors."""
        self.model = model
        self._first_query = queries[0]
        # Parts with the same factors are merged, so that each is predicted once.
        amounts: dict[tuple[tuple[str, object], ...], float] = defaultdict(float)
        for query in queries:
            amounts[tuple(query.factors.items())] += yearly_amount(query)
        self._factors = [dict(factors) for factors in amounts]
        self._yearly_amounts = np.array(list(amounts.values()))

    def similar_cells(self) -> list[CellLife]:
        """Return the model's tested cells that have the end-of-life threshold of the first query.

        If any of them also has that query's chemistry, only those are returned.
        """
        threshold = self._first_query.factors_with_defaults["threshold"]
        cells = [cell for cell in self.model.experiment.cells if cell.threshold == threshold]
        return [cell for cell in cells if cell.chemistry == self._first_query.part.chemistry] or cells

    def fade_shape(self) -> FadeShape:
        """Return the median first and last SOH of the similar cells' lives, and their fade exponents."""
        fades = [cell.fade for cell in self.similar_cells()]
        initial_soh = float(np.median([fade.initial_soh for fade in fades if fade.initial_soh] or [1.0]))
        eol_soh = float(np.median([fade.eol_soh for fade in fades if fade.eol_soh is not None]))
        exponents = sorted(fade.exponent for fade in fades if fade.exponent)
        return FadeShape(initial_soh, eol_soh, np.array(exponents or [self.model.experiment.fade_exponent]))

    def draw_yearly_damage(self, random: np.random.Generator) -> Reals:
        """Return [draws] of the share of one cell's life that a year under these operating conditions uses up.

        A cell that is weak under one set of conditions is weak under all, so its scatter is common to them.
        """
        log_lives = np.hstack([batch.draws for batch in self.model.predict_in_batches(self._factors)])
        damage = self._yearly_amounts * np.exp(-log_lives)  # [posterior draws, parts]
        variance = self._error_variance(np.median(damage, axis=0)) + self.model.experiment.scatter
        # The posterior draws are repeated until there is one for each cell.
        median_damage = np.resize(damage.sum(axis=1), SIMULATED_CELLS)
        total: Reals = median_damage * random.lognormal(0, variance**0.5, SIMULATED_CELLS)
        return total

    def _error_variance(self, damage: Reals) -> float:
        """Return the variance of the log of the total damage that is due to the posterior's `error_covariance`.

        `damage` has the share of life that is used in a year under each set of operating conditions. Of more than
        `BATCH_ROWS` sets, a systematic sample is taken in proportion to it.
        """
        indices = np.arange(len(damage))
        shares = damage / damage.sum()
        if len(damage) > BATCH_ROWS:
            sampled = np.searchsorted(np.cumsum(shares), (np.arange(BATCH_ROWS) + 0.5) / BATCH_ROWS)
            indices, counts = np.unique(sampled, return_counts=True)
            shares = counts / BATCH_ROWS
        posterior = self.model.predict([self._factors[index] for index in indices])
        return max(float(shares @ posterior.error_covariance @ shares), 0.0)


class Projection:
    """The fade of one new cell under a usage profile, such as driving and parking, that repeats every year.

    Attributes:
        main_source: The cycling parts if there are any, or else the storage ones. They set the first and last SOH.
        life_years: The band of the cell's life in years.
        year_note: Sentences on parts that do not fill a year or overfill it, or None if they fit.

    Raises:
        UsageError: If the parts do not describe a year, or the lab's cells cannot answer for them.
    """

    def __init__(self, models: LifeModels, parts: Sequence[Use]) -> None:
        """Draw the lives and fade exponents of many new cells under the use."""
        _check_year(parts)
        self.parts = parts
        queries = [UseQuery.for_part(part, models) for part in parts]
        sources = []
        for experiment in models.experiments:
            if answered := [query for query in queries if query.model.experiment is experiment]:
                sources.append(DamageSource(models.fitted(experiment), answered))
        self.main_source = sources[0]
        self._shape = self.main_source.fade_shape()
        self._drawn_life_years, self._drawn_exponents = self._draw_cells(sources)
        self.life_years = Band.of_draws(self._drawn_life_years)
        self.year_note = _year_note(queries)
        extrapolations = [sentence for query in queries for sentence in query.extrapolation_notes()]
        assumptions = [sentence for query in queries for sentence in query.assumption_notes()]
        self._extrapolates = bool(extrapolations)
        self._note = _combine_notes(extrapolations, assumptions, self.year_note)

    def whole_years(self) -> list[int]:
        """Return the years from 0 until nine cells in ten have ended, or up to `MAX_YEARS`."""
        last_year = min(int(self.life_years.p90) + 1, MAX_YEARS)
        return list(range(last_year + 1))

    def rows(self, years: Iterable[float]) -> list[ProjectionRow]:
        """Return a row of `projection` for each of these years in service, with the percentiles of SOH by then."""
        return [self._row(year) for year in years]

    def _row(self, year: float) -> ProjectionRow:
        """Return the band of SOH after this many years, with the probability that life has ended by then."""
        damage = year / self._drawn_life_years
        drawn_soh = self._shape.initial_soh - self._shape.loss_at_end * damage**self._drawn_exponents
        soh = Band.of_draws(np.maximum(drawn_soh, 0))
        return {
            "year": year,
            "soh_p10": soh.p10,
            "soh_p50": soh.p50,
            "soh_p90": soh.p90,
            "eol_soh": self._shape.eol_soh,
            "ended_probability": float(np.mean(self._drawn_life_years <= year)),
            "life_years_p10": self.life_years.p10,
            "life_years_p50": self.life_years.p50,
            "life_years_p90": self.life_years.p90,
            "extrapolates": self._extrapolates,
            "note": self._note,
        }

    def _draw_cells(self, sources: Sequence[DamageSource]) -> tuple[Reals, Reals]:
        """Return [draws] of a new cell's life in years, and [draws] of the exponent of its fade."""
        random = np.random.default_rng(0)
        yearly_damages = []
        exponents = []
        for source in sources:
            shape = source.fade_shape()
            # Storage tests often end at a higher SOH, so their lives are carried on along their curve to the same loss.
            share_of_loss = shape.loss_at_end / self._shape.loss_at_end
            share_of_life = share_of_loss ** (1 / np.median(shape.exponents))
            yearly_damages.append(random.permutation(source.draw_yearly_damage(random)) * share_of_life)
            exponents.append(random.choice(shape.exponents, SIMULATED_CELLS))
        life_years = 1 / np.sum(yearly_damages, axis=0)
        if len(sources) > 1:
            life_years *= random.lognormal(0, MIXING_DEVIATION, SIMULATED_CELLS)
        return life_years, np.average(exponents, axis=0, weights=yearly_damages)


def yearly_amount(query: UseQuery) -> float:
    """Return the yearly usage under one set of operating conditions, such as 250 cycles, or 0 if none is given.

    The amount is converted to the unit in which the query's model counts lives.
    """
    if query.part.per_year is None:
        return 0.0
    amount, unit = query.part.per_year
    if unit == query.model.experiment.unit:
        return amount
    # The only units that can differ here are cycles and equivalent full cycles.
    return amount * _depth(query) if unit == "cycles" else amount / _depth(query)


def _depth(query: UseQuery) -> float:
    """Return the query's depth of discharge: the one that it gives, or else the lab's median, or else 1."""
    return float(query.factors.get(DEPTH.name) or query.factors_with_defaults.get(DEPTH.name) or 1)


def _check_year(parts: Sequence[Use]) -> None:
    """Raise `UsageError` unless the parts of a usage profile, such as driving and parking, describe one year.

    Each must have a yearly amount, their days must fit in a year, and those not given in days must agree on
    `eol_threshold`.
    """
    if not parts or not all(part.per_year for part in parts):
        raise UsageError(
            "Give each part of the use its `cycles_per_year`, or the same in the unit of its lives, such as "
            "`kwh_per_year`, or its `days_per_year` at rest."
        )
    days = sum(part.days_per_year or 0 for part in parts)
    # Rounded, since the sum of many fractions of a day may exceed a full year by rounding error alone.
    if round(days, 6) > MAX_DAYS_PER_YEAR:
        raise UsageError(f"The parts of the use have {days:g} `days_per_year` in all. Make them fit in a year.")
    cycling_thresholds = {part.eol_threshold for part in parts if not part.days_per_year} - {None}
    if len(cycling_thresholds) > 1:
        raise UsageError("The cycling parts of the use ask for different values of `eol_threshold`. Give them one.")


def _days_taken(query: UseQuery) -> float | None:
    """Return the days a year that are spent under the query's conditions, or None if they cannot be computed.

    For cycling, they follow from the number of cycles and the charge and discharge rates.
    """
    part = query.part
    if part.days_per_year:
        return part.days_per_year
    equivalent_cycles = part.equivalent_cycles_per_year or (part.cycles_per_year or 0) * _depth(query)
    factors = query.factors_with_defaults | query.factors
    charge_rate = factors.get(CHARGE_RATE.name)
    discharge_rate = factors.get(DISCHARGE_RATE.name)
    if not (equivalent_cycles and charge_rate and discharge_rate):
        return None
    hours_per_equivalent_cycle = 1 / charge_rate + 1 / discharge_rate
    return float(equivalent_cycles * hours_per_equivalent_cycle / HOURS_PER_DAY)


def _year_note(queries: Sequence[UseQuery]) -> str | None:
    """Return a warning if the parts of a usage profile add up to clearly more or less than a year, or else None."""
    days_by_part = [_days_taken(query) for query in queries]
    known_days = sum(days for days in days_by_part if days)
    days_left = DAYS_PER_YEAR - known_days
    if days_left < -YEAR_TOLERANCE * DAYS_PER_YEAR:
        return f"At these rates the parts take {known_days:,.0f} days, which is more than a year holds."
    if days_left <= YEAR_TOLERANCE * DAYS_PER_YEAR:
        return None
    sentences = []
    if not any(query.model.experiment.is_stored for query in queries):
        sentences.append("No time at rest is counted.")
    if None not in days_by_part:
        sentences.append(
            f"The parts take {known_days:,.0f} days a year, and the other {days_left:,.0f} are not counted."
        )
    elif known_days:
        sentences.append(f"Unless cycling fills the other {days_left:,.0f} days of a year, some are not counted.")
    return " ".join([*sentences, "Add a part with `days_per_year` for the time at rest."])


def _combine_notes(extrapolations: Sequence[str], assumptions: Sequence[str], year_note: str | None) -> str | None:
    """Join the sentences of all parts into one note, without repeats and with only the first few of each kind."""
    distinct = list(dict.fromkeys(extrapolations))
    sentences = distinct[:MAX_SENTENCES]
    if len(distinct) > MAX_SENTENCES:
        sentences.append(f"The parts go beyond the test in {len(distinct) - MAX_SENTENCES:,} more ways.")
    sentences += list(dict.fromkeys(assumptions))[:MAX_SENTENCES]
    return " ".join(filter(None, [*sentences, year_note])) or None
