"""What the report says of life in use, and of how life changes with the test's conditions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from fadecast.jobs.decisions.conditions import CONDITIONS, TEMPERATURE
from fadecast.jobs.decisions.effects import EffectRow, LifeByConditionRow
from fadecast.jobs.decisions.life_in_use import use_part_from_row
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import Projection
from fadecast.jobs.report.charts.chart import Chart
from fadecast.jobs.report.charts.effect_charts import arrhenius_chart, effect_chart, pair_with_models
from fadecast.jobs.report.charts.projection_chart import projection_chart, projection_title, yearly_amount_text
from fadecast.jobs.report.report_source import ReportSource
from fadecast.jobs.report.wording import counted
from fadecast.schemas.ages import OTHER_AGE_COLUMNS, age_number, age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError

CYCLES_OF_CELLS = f"""
    select cell_id, kind, cycle, elapsed_days, {", ".join(OTHER_AGE_COLUMNS)}, discharge_capacity_ah
    from cycles where list_contains($cell_ids, cell_id)
"""


@dataclass(frozen=True)
class LifeInUseText:
    """The life under one part of a use, as the page writes it."""

    title: str
    life: str | None
    """None if it could not be worked out, for the reason in `note`."""
    extrapolates: bool
    note: str | None


@dataclass(frozen=True)
class NextTestText:
    """One proposed test, as a row of the page's table."""

    conditions: str
    cells: int
    duration: str
    expected_life: str
    narrowing: float


@dataclass(frozen=True)
class NextTestsText:
    """The plan of tests to run next, as the page writes it."""

    tests: list[NextTestText]
    summary: str | None
    notes: list[str]


@dataclass(frozen=True)
class UseSection:
    """Everything in the report's section Use."""

    lives: list[LifeInUseText]
    projections: list[Chart]
    effects: list[Chart]
    next_tests: NextTestsText | None
    """None unless a plan was asked for."""


def use_section(source: ReportSource, decided: Mapping[str, list[Row]], models: LifeModels) -> UseSection:
    """Build the section Use from the rows of the tables of decisions, given by table name."""
    part_rows = sorted(decided["life_in_use"], key=lambda row: (row["chemistry"] or "", row["part"]))
    lives = [_life_in_use(row) for row in part_rows]
    charts = []
    for chemistry in sorted({row["chemistry"] for row in decided["projection"]}, key=lambda name: name or ""):
        try:
            parts = [use_part_from_row(row) for row in part_rows if row["chemistry"] == chemistry]
            projection = Projection(models, [part for part in parts if part.per_year])
        except UsageError as error:
            lives.append(LifeInUseText(projection_title(chemistry), None, False, str(error)))
            continue
        charts.append(projection_chart(projection, lambda ids: source.table(CYCLES_OF_CELLS, cell_ids=ids)))
    return UseSection(lives, charts, list(_effect_charts(decided, models)), _next_tests(decided["next_tests"]))


def _condition_phrases(row: Row) -> list[str]:
    """Return a phrase such as "temperature 25 °C" for each condition and lab's factor that a row gives."""
    standard = [f"{each.words} {each.describe(row[each.name])}" for each in CONDITIONS if row[each.name] is not None]
    return standard + [f"{name} {value}" for name, value in json.loads(row["factors"] or "{}").items()]


def _life_in_use(row: Row) -> LifeInUseText:
    """Put a row of `life_in_use` into words."""
    labels = [row["name"], row["chemistry"], row["protocol"], row["lot"]]
    title = ", ".join(filter(None, [*labels, *_condition_phrases(row), yearly_amount_text(use_part_from_row(row))]))
    life = None
    if row["life_p50"]:
        low, high = (age_number(row[name], row["life_unit"]) for name in ("life_p10", "life_p90"))
        life = f"{age_text(row['life_p50'], row['life_unit'])} ({low} to {high}), to {row['threshold']}"
    return LifeInUseText(title or f"Part {row['part']}", life, bool(row["extrapolates"]), row["note"])


def _next_tests(rows: Sequence[Row]) -> NextTestsText | None:
    """Put the rows of `next_tests` into words, or return None if no plan was asked for."""
    if not rows:
        return None
    planned = sorted((row for row in rows if row["cells"]), key=lambda row: row["test"])
    tests = [
        NextTestText(
            conditions=", ".join(filter(None, [row["chemistry"], *_condition_phrases(row)])),
            cells=row["cells"],
            duration=age_text(row["duration"], row["life_unit"]),
            expected_life=age_text(row["expected_life"], row["life_unit"]),
            narrowing=row["narrowing"],
        )
        for row in planned
    ]
    summary = None
    if planned:
        cells = counted(sum(test.cells for test in tests), "cell")
        last = planned[-1]
        summary = (
            f"The range of the median life in use spans a factor of {last['band_now']:.2f} today. "
            f"Testing {cells} as below should bring that down to {last['band_after']:.2f}."
        )
    return NextTestsText(tests, summary, list(dict.fromkeys(row["note"] for row in rows if row["note"])))


def _effect_charts(decided: Mapping[str, list[Row]], models: LifeModels) -> Iterator[Chart]:
    """Yield a chart for each row of `effects`, and an Arrhenius plot too for each of temperature."""
    effects = cast(list[EffectRow], decided["effects"])
    curves = cast(list[LifeByConditionRow], decided["life_by_condition"])
    for effect, model in pair_with_models(effects, models):
        yield effect_chart(effect, curves, model)
        if effect["condition"] == TEMPERATURE.name:
            yield arrhenius_chart(effect, curves, model)
