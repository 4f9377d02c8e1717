"""The tables and columns that turn forecasts into decisions."""

from dataclasses import replace

from fadecast.schemas.contract import PERCENTILES, Column, Kind, Table
from fadecast.schemas.settings.use import CONDITION_NAMES, LABEL_NAMES, Use

LABELS = LABEL_NAMES


def quantiles(name: str, kind: Kind, meaning: str, unit: str = "") -> tuple[Column, ...]:
    return tuple(Column(f"{name}_p{p}", kind, f"{meaning}, {p}th percentile.", unit) for p in PERCENTILES)


# Columns of `cell_status`.
CELL_COLUMNS: tuple[Column, ...] = (
    Column("life_unit", "text", "The unit of `age`, `life_p50`, `target_life` and `knee_onset`. See `life.unit`."),
    Column("target_life", "real", "The life that the cell should reach, from `cells.csv` or the [life] settings."),
    Column("target_probability", "real", "Probability that its life is at least `target_life`."),
    Column("advice", "text", "`stop` or `continue` its test. Null if it is retired, or has no life to judge."),
    Column("advice_reason", "text", "Why."),
    Column("has_knee", "boolean", "Whether its fade has sped up for good. Null with too few readings to tell."),
    Column("knee_onset", "real", "The age at which the knee began."),
    Column("is_outlier", "boolean", "Whether its life is far from its replicates'. Null with too few replicates."),
    Column("life_vs_replicates", "real", "Its life, measured or forecast, over the median of its replicates."),
    *(Column(label, "text", "From `cells.csv`.") for label in LABELS),
    *quantiles("life", "real", "Its whole life, measured or forecast"),
    Column("initial_soh", "real", "Its SOH when new."),
    Column("fade_exponent", "real", "Its loss grows as age to this power: 0.5 is a square root, and over 1 a knee."),
)

OF_A_RUN = (
    Column("run_id", "text", "The run that made the row.", required=True),
    Column("run_date", "date", "That run's date.", required=True),
)
OF_A_GROUPING = (
    *OF_A_RUN,
    Column(
        "group_by",
        "text",
        "`fleet`, `lot`, `protocol`, `chemistry`, `temperature`, or one of `life.factors`.",
        required=True,
    ),
)
LIFE_UNIT = Column("life_unit", "text", "The unit of these cells' lives. Cells of two units never mix.", required=True)
TEST_KIND = Column("test_kind", "text", "`cycled` or `stored`. Cells of the two kinds never mix.")
GROUP_NAME = Column(
    "group_name",
    "text",
    "A label of `cells.csv`, a temperature in °C, or `all`; with ` (stored)` if cycled cells also count in days.",
    required=True,
)
THRESHOLD = Column("threshold", "text", "Where these lives end, such as `80 % of nominal capacity`.")
CONDITION = Column("condition", "text", "A column of `cells.csv`, such as `temperature_c`.", required=True)
LAB_FACTORS = Column("factors", "text", "Its values of the lab's own `life.factors`, as a JSON object.")
LIMITS = (
    Column("extrapolates", "boolean", "Whether the conditions lie outside those tested."),
    Column("note", "text", "How they do, what was assumed, or why there is no answer."),
)

GROUP_LIFE = Table(
    "group_life",
    "How long each group of cells lasts, from its finished cells and its forecasts together: one row per group.",
    (
        *OF_A_GROUPING,
        GROUP_NAME,
        LIFE_UNIT,
        Column("cells", "integer", "Cells in the group.", required=True),
        Column("finished_cells", "integer", "Those whose life has ended.", required=True),
        Column("forecast_cells", "integer", "Those whose life is forecast.", required=True),
        *quantiles("b10_life", "real", "The age by which a tenth of all cells of this kind have ended"),
        *quantiles("median_life", "real", "The age by which half of these cells have ended"),
        *quantiles("last_eol_date", "date", "The day on which the last running cell with a known pace ends"),
        Column("weibull_shape", "real", "Shape of a censored Weibull fit, which uses no forecast. Needs 5 ended."),
        Column("weibull_scale", "real", "That fit's scale: the age by which 63 % have ended."),
        Column("weibull_median_life", "real", "That fit's median life."),
        *quantiles("weibull_b10_life", "real", "That fit's B10 life for all cells of this kind"),
        Column("failed_cells", "integer", "Of the finished cells, those that `cells.csv` marks as failed."),
        THRESHOLD,
        Column("censored_cells", "integer", "Cells with no forecast that are known to have outlived an age."),
        Column("b10_basis", "text", "What B10 is read from, such as `a count of 5 measured and 15 forecast lives`."),
        TEST_KIND,
    ),
    key=("group_by", "group_name", "life_unit"),
)

GROUP_COMPARISONS = Table(
    "group_comparisons",
    "Which of two groups lasts longer: one row per pair. Past 50 groups, each meets the best and its nearest rivals.",
    (
        *OF_A_GROUPING,
        Column("group_a", "text", "The group whose name sorts first.", required=True),
        Column("group_b", "text", "The other group.", required=True),
        LIFE_UNIT,
        Column("probability_a_outlasts_b", "real", "Probability that a's cells end with the longer median life."),
        *quantiles("life_ratio", "real", "The median life of a's cells over that of b's"),
        Column(
            "probability_beyond_scatter",
            "real",
            "Probability that a outlasts b for all cells of their kinds: nearer 0.5, as these few may be lucky.",
        ),
        Column("verdict", "text", "`a` or `b`, whichever lasts longer, `equivalent` or `open`. Null if confounded."),
        Column("adjusted_for", "text", "What else varies. Only cells that agree in it are set against each other."),
        Column("confounded_with", "text", "What else differs, if no cells agree. The figures then include its effect."),
        Column("cells_a", "integer", "The cells of a that are compared."),
        Column("cells_b", "integer", "The cells of b that are compared."),
        Column("probability_equivalent", "real", "Probability that the two kinds' median lives are within `margin`."),
        Column("margin", "real", "The share of the longer life that counts as no difference: `life.margin`."),
        Column("compared_at", "text", "The values of `adjusted_for` that the compared cells have."),
        Column("cell_ids_a", "text", "The compared cells of a, as a JSON list. Null if none is left out, or past 100."),
        Column("cell_ids_b", "text", "The same for b."),
        TEST_KIND,
    ),
    key=("group_by", "group_a", "group_b", "life_unit"),
)

QUALIFICATION = Table(
    "qualification",
    "Whether a group's B10 life meets its target: one row per group that has a target.",
    (
        *OF_A_GROUPING,
        GROUP_NAME,
        LIFE_UNIT,
        Column("cells", "integer", "The cells judged: ended, forecast, or past the target.", required=True),
        Column("target_life", "real", "Their target, or the lowest if each has its own.", required=True),
        Column("b10_probability", "real", "Probability that nine in ten of all such cells reach it.", required=True),
        Column("verdict", "text", "`pass` or `fail` at 90 % confidence, or `not yet`.", required=True),
        Column("reason", "text", "The evidence so far, or what is missing."),
        Column("known_at_age", "real", "For `not yet`: the age by which the running cells should settle it."),
        Column("known_on", "date", "The day on which the last of them gets there, if their pace is known."),
        Column("more_cells", "integer", "Or else how many more cells would settle it, if they fare as these did."),
        Column("short_cells", "integer", "Cells that have ended short of the target, or were dead on arrival."),
        Column("rests_on", "text", "`measured` if the verdict stands without forecasts, and otherwise `forecast`."),
        Column("distribution", "text", "`Weibull` if the verdict needs that assumption, and otherwise `none`."),
        Column("mixed_in", "text", "The conditions and labels in which the cells differ."),
        Column("basis", "text", "What the verdict rests on, in sentences."),
        TEST_KIND,
    ),
    key=("group_by", "group_name", "life_unit"),
)

EFFECTS = Table(
    "effects",
    "How life changes with each condition that the lab varies: one row per condition, unit and kind of test.",
    (
        *OF_A_RUN,
        LIFE_UNIT,
        CONDITION,
        Column("lowest", "real", "Its lowest tested value."),
        Column("highest", "real", "Its highest tested value."),
        *quantiles("life_ratio", "real", "Life at the highest value over life at the lowest"),
        Column("longest_life_at", "real", "The tested value at which life is longest."),
        *quantiles("activation_energy_ev", "real", "The Arrhenius slope of life, from there to the hottest", "eV"),
        Column("held_at", "text", "The values at which the other conditions are held."),
        Column("confounded_with", "text", "What changed in step with it, so that their effects cannot be told apart."),
        TEST_KIND,
    ),
)

LIFE_BY_CONDITION = Table(
    "life_by_condition",
    "The curves behind `effects`: one row per condition and value across its tested range.",
    (
        *OF_A_RUN,
        LIFE_UNIT,
        CONDITION,
        Column("value", "real", "The condition's value.", required=True),
        *quantiles("median_life", "real", "The median life of cells at that value"),
        TEST_KIND,
    ),
)

LIFE_IN_USE = Table(
    "life_in_use",
    "The life of one new cell under each part of `life.use`: one row per part and chemistry.",
    (
        *OF_A_RUN,
        Column("part", "integer", "The part's place in `life.use`, from 1.", required=True),
        *(Column(name, "text" if name in ("name", *LABELS) else "real", "The part's.") for name in Use.model_fields),
        *quantiles("life", "real", "The life of one new cell, if it spent all of it so"),
        replace(LIFE_UNIT, required=False),
        THRESHOLD,
        *LIMITS,
        TEST_KIND,
        LAB_FACTORS,
    ),
)

PROJECTION = Table(
    "projection",
    "One new cell under all parts of `life.use` together: one row per chemistry and year, for up to 30 years.",
    (
        *OF_A_RUN,
        Column("chemistry", "text", "From `cells.csv`."),
        Column("year", "integer", "Years in use.", required=True),
        *quantiles("soh", "real", "SOH by then"),
        Column("eol_soh", "real", "The SOH at which life ends. Below it, the curves go on untested."),
        Column("ended_probability", "real", "Probability that life has ended by then."),
        *quantiles("life_years", "real", "Years until life ends, the same in each row"),
        *LIMITS,
    ),
)

NEXT_TESTS = Table(
    "next_tests",
    "The tests that would most narrow the life in `life.use`: one row per test, the most useful first.",
    (
        *OF_A_RUN,
        Column("test", "integer", "Its place in the plan, from 1.", required=True),
        Column("chemistry", "text", "The chemistry to test."),
        *(Column(name, "real", "The value to test at, as in `cells.csv`.") for name in CONDITION_NAMES),
        Column("cells", "integer", "How many cells to start."),
        Column("duration", "real", "How long they run at most."),
        replace(LIFE_UNIT, required=False),
        Column("expected_life", "real", "The median life expected in this test."),
        Column("band_now", "real", "P90 over P10 of the median life in use, today."),
        Column("band_after", "real", "The same, as expected after this test and those above it."),
        Column("narrowing", "real", "The share by which they narrow that band, on a log scale."),
        Column("note", "text", "What limits the plan, or why there is none."),
        LAB_FACTORS,
    ),
)

# It is worked out on request. A night keeps its own scores in `accuracy`.
BACKTEST = Table(
    "backtest",
    "A lab's own past replayed: one row per age at which its cells are forecast again.",
    (
        LIFE_UNIT,
        Column("age", "real", "No later reading of any cell was used."),
        Column("horizon", "real", "How far past that age SOH is scored."),
        Column("cells", "integer", "Cells whose SOH is scored."),
        Column("soh_error_points", "real", "Mean absolute error of P50."),
        Column("soh_coverage", "real", "Share of outcomes between P10 and P90."),
        Column("ended_cells", "integer", "Cells that were alive then and have ended since, whose life is scored."),
        Column("life_error_pct", "real", "Mean absolute error of P50, in per cent of the life."),
        Column("life_coverage", "real", "Share of lives between P10 and P90."),
    ),
)

TABLES = (GROUP_LIFE, GROUP_COMPARISONS, QUALIFICATION, EFFECTS, LIFE_BY_CONDITION, LIFE_IN_USE, PROJECTION, NEXT_TESTS)
