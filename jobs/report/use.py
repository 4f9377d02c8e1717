"""What the report says of life in use, and of how life changes with the test's conditions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fadecast.jobs.decisions.conditions import CONDITIONS, TEMPERATURE
from fadecast.jobs.decisions.use import Lab
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.report.charts.chart import Chart
from fadecast.jobs.report.charts.effects import arrhenius_chart, effect_chart
from fadecast.jobs.report.charts.projection import projection_chart, projection_title, yearly_amount
from fadecast.jobs.report.source import ReportSource
from fadecast.jobs.report.wording import counted, number, with_range

CYCLES_OF_CELLS = """
    select cell_id, kind, cycle, elapsed_days, discharge_capacity_ah from cycles where list_contains($cell_ids, cell_id)
"""


@dataclass(frozen=True)
class LifeInUse:
    title: str
    life: str | None
    """None if it could not be worked out, for the reason in `note`."""
    extrapolates: bool
    note: str | None


@dataclass(frozen=True)
class NextTest:
    conditions: str
    cells: int
    duration: str
    expected_life: str
    narrowing: float


@dataclass(frozen=True)
class NextTests:
    tests: list[NextTest]
    summary: str | None
    notes: list[str]


@dataclass(frozen=True)
class UseSection:
    lives: list[LifeInUse]
    projections: list[Chart]
    effects: list[Chart]
    next_tests: NextTests | None
    """None unless a plan was asked for."""


def use_section(source: ReportSource, decided: Mapping[str, list[Row]], lab: Lab) -> UseSection:
    """Returns the section Use, from the rows of the tables of decisions."""
    parts = sorted(decided["life_in_use"], key=lambda row: (row["chemistry"] or "", row["part"]))
    lives, projections = [_life_in_use(part) for part in parts], []
    years_by_chemistry = defaultdict(list)
    for row in sorted(decided["projection"], key=lambda row: (row["chemistry"] or "", row["year"])):
        years_by_chemistry[row["chemistry"]].append(row)
    for chemistry, years in years_by_chemistry.items():
        if years[0]["soh_p50"] is None:
            lives.append(LifeInUse(projection_title(chemistry), None, False, years[0]["note"]))
            continue
        own_parts = [part for part in parts if part["chemistry"] == chemistry]
        chart = projection_chart(years, own_parts, lab, lambda ids: source.table(CYCLES_OF_CELLS, cell_ids=ids))
        projections.append(chart)
    return UseSection(lives, projections, list(_effect_charts(decided, lab)), _next_tests(decided["next_tests"]))


def _conditions_text(row: Row) -> list[str]:
    """Returns the words for each condition that a row gives, such as "temperature 25 °C"."""
    return [f"{each.words} {each.describe(row[each.name])}" for each in CONDITIONS if row[each.name] is not None]


def _life_in_use(part: Row) -> LifeInUse:
    labels = [part["name"], part["chemistry"], part["protocol"], part["lot"]]
    title = ", ".join(filter(None, [*labels, *_conditions_text(part), yearly_amount(part)]))
    life = f"{with_range(part, 'life', part['life_unit'])}, to {part['threshold']}" if part["life_p50"] else None
    return LifeInUse(title or f"Part {part['part']}", life, bool(part["extrapolates"]), part["note"])


def _next_tests(rows: Sequence[Row]) -> NextTests | None:
    if not rows:
        return None
    planned = sorted((row for row in rows if row["cells"]), key=lambda row: row["test"])
    tests = [
        NextTest(
            conditions=", ".join(filter(None, [row["chemistry"], *_conditions_text(row)])),
            cells=row["cells"],
            duration=f"{number(row['duration'])} {row['life_unit']}",
            expected_life=f"{number(row['expected_life'])} {row['life_unit']}",
            narrowing=row["narrowing"],
        )
        for row in planned
    ]
    summary = None
    if planned:
        cells, last = counted(sum(test.cells for test in tests), "cell"), planned[-1]
        summary = (
            f"The range of the median life in use spans a factor of {last['band_now']:.2f} today. "
            f"Testing {cells} as below should bring that down to {last['band_after']:.2f}."
        )
    return NextTests(tests, summary, list(dict.fromkeys(row["note"] for row in rows if row["note"])))


def _effect_charts(decided: Mapping[str, list[Row]], lab: Lab) -> Iterator[Chart]:
    for effect in decided["effects"]:
        model = lab.model(effect["life_unit"])
        yield effect_chart(effect, decided["life_by_condition"], model)
        if effect["condition"] == TEMPERATURE.name:
            yield arrhenius_chart(effect, decided["life_by_condition"], model)
