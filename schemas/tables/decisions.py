"""The tables and columns that turn forecasts into decisions."""

from dataclasses import replace

from fadecast.schemas.contract import PERCENTILES, Column, ColumnType, Table
from fadecast.schemas.settings.use import CONDITION_NAMES, LABEL_NAMES, Use


def percentile_columns(name: str, kind: ColumnType, meaning: str, unit: str = "") -> tuple[Column, ...]:
    """Declare the three columns `<name>_p10`, `<name>_p50` and `<name>_p90`."""
    return tuple(Column(f"{name}_p{p}", kind, f"{meaning}, {p}th percentile.", unit) for p in PERCENTILES)


# Columns of `cell_status`.
CELL_COLUMNS: tuple[Column, ...] = (
    Column("life_unit", "text", "The unit of `age`, `life_p50`, `target_life` and `knee_onset`. See `life.unit`."),
    Column("target_life", "real", "The life that the cell should reach, from `cells.csv` or the [life] settings."),
    Column("target_probability", "real", "Probability that its life is at least `target_life`."),
    Column("advice", "text", "`stop` or `continue` its test. Null if it is retired, or has no life to judge."),
    Column("advice_reason", "text", "The reason for the advice."),
    Column("has_knee", "boolean", "Whether its fade has accelerated permanently. Null with too few readings to tell."),
    Column("knee_onset", "real", "The age at which the knee began."),
    Column("is_outlier", "boolean", "Whether its life is far from its replicates'. Null with too few replicates."),
    Column("life_vs_replicates", "real", "Its life, measured or forecast, divided by the median of its replicates."),
    *(Column(label, "text", "From `cells.csv`.") for label in LABEL_NAMES),
    *percentile_columns("life", "real", "Its whole life, measured or forecast"),
    Column("initial_soh", "real", "Its SOH when new."),
    Column(
        "fade_exponent",
        "real",
        "Its capacity loss grows as age to this power: 0.5 is square-root fade, and over 1 a knee.",
    ),
)

RUN_COLUMNS = (
    Column("run_id", "text", "The run that made the row.", required=True),
    Column("run_date", "date", "That run's date.", required=True),
)
GROUPING_COLUMNS = (
    *RUN_COLUMNS,
    Column(
        "group_by",
        "text",
        "`fleet`, `lot`, `protocol`, `chemistry`, `temperature`, or one of `life.factors`.",
        required=True,
    ),
)
LIFE_UNIT = Column(
    "life_unit", "text", "The unit of these cells' lives. Cells with different units are never pooled.", required=True
)
TEST_KIND = Column("test_kind", "text", "`cycled` or `stored`. The two kinds are never pooled.")
GROUP_NAME = Column(
    "group_name",
    "text",
    "A label of `cells.csv`, a temperature in °C, or `all`; ` (stored)` is added for stored cells if cycled cells "
    "also count in days.",
    required=True,
)
THRESHOLD = Column("threshold", "text", "The end-of-life criterion, such as `80 % of nominal capacity`.")
CONDITION = Column("condition", "text", "A column of `cells.csv`, such as `temperature_c`.", required=True)
LAB_FACTORS = Column("factors", "text", "Its values of the custom `life.factors`, as a JSON object.")
CAVEAT_COLUMNS = (
    Column("extrapolates", "boolean", "Whether the conditions lie outside those tested."),
    Column("note", "text", "Which conditions are untested, what was assumed, or why there is no answer."),
)

GROUP_LIFE = Table(
    "group_life",
    "How long each group of cells lasts, from its finished cells and its forecasts together: one row per group.",
    (
        *GROUPING_COLUMNS,
        GROUP_NAME,
        LIFE_UNIT,
        Column("cells", "integer", "Cells in the group.", required=True),
        Column("finished_cells", "integer", "Those whose life has ended.", required=True),
        Column("forecast_cells", "integer", "Those whose life is forecast.", required=True),
        *percentile_columns("b10_life", "real", "The age by which a tenth of all cells of this kind have ended"),
        *percentile_columns("median_life", "real", "The age by which half of these cells have ended"),
        *percentile_columns(
            "last_eol_date", "date", "The day on which the last running cell with a known cycling rate ends"
        ),
        Column(
            "weibull_shape",
            "real",
            "Shape of a censored Weibull fit, which uses no forecast. It needs 5 finished cells.",
        ),
        Column("weibull_scale", "real", "That fit's scale: the age by which 63 % have ended."),
        Column("weibull_median_life", "real", "That fit's median life."),
        *percentile_columns("weibull_b10_life", "real", "That fit's B10 life for all cells of this kind"),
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
    "Which of two groups lasts longer: one row per pair. With over 50 groups, each is compared only with the best and "
    "with those nearest to it.",
    (
        *GROUPING_COLUMNS,
        Column("group_a", "text", "The group whose name sorts first.", required=True),
        Column("group_b", "text", "The other group.", required=True),
        LIFE_UNIT,
        Column("probability_a_outlasts_b", "real", "Probability that a's cells end with the longer median life."),
        *percentile_columns("life_ratio", "real", "The median life of a's cells divided by that of b's"),
        Column(
            "probability_beyond_scatter",
            "real",
            "Probability that a outlasts b in the whole population of such cells. It is nearer 0.5, since it allows "
            "for cell-to-cell scatter.",
        ),
        Column("verdict", "text", "`a` or `b`, whichever lasts longer, `equivalent` or `open`. Null if confounded."),
        Column("adjusted_for", "text", "Other factors that vary. Only cells that match in these are compared."),
        Column(
            "confounded_with",
            "text",
            "Other factors that differ, if no cells match. The figures then include their effect.",
        ),
        Column("cells_a", "integer", "The cells of a that are compared."),
        Column("cells_b", "integer", "The cells of b that are compared."),
        Column("probability_equivalent", "real", "Probability that the two kinds' median lives are within `margin`."),
        Column("margin", "real", "The share of the longer life that counts as no difference: `life.margin`."),
        Column("compared_at", "text", "The values of `adjusted_for` that the compared cells have."),
        Column(
            "cell_ids_a",
            "text",
            "The compared cells of a, as a JSON list. Null if none is left out, or there are over 100.",
        ),
        Column("cell_ids_b", "text", "The same for b."),
        TEST_KIND,
    ),
    key=("group_by", "group_a", "group_b", "life_unit"),
)

QUALIFICATION = Table(
    "qualification",
    "Whether a group's B10 life meets its target: one row per group that has a target.",
    (
        *GROUPING_COLUMNS,
        GROUP_NAME,
        LIFE_UNIT,
        Column("cells", "integer", "The cells that count: finished, forecast, or past the target.", required=True),
        Column("target_life", "real", "Their target, or the lowest if each has its own.", required=True),
        Column("b10_probability", "real", "Probability that nine in ten of all such cells reach it.", required=True),
        Column("verdict", "text", "`pass` or `fail` at 90 % confidence, or `not yet`.", required=True),
        Column("reason", "text", "The evidence so far, or what is missing."),
        Column("known_at_age", "real", "For `not yet`: the age by which the running cells should decide the verdict."),
        Column(
            "known_on", "date", "The day on which the last of them reaches that age, if their cycling rate is known."
        ),
        Column(
            "more_cells",
            "integer",
            "If the running cells cannot decide it: how many more cells would, given similar results.",
        ),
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
        *RUN_COLUMNS,
        LIFE_UNIT,
        CONDITION,
        Column("lowest", "real", "Its lowest tested value."),
        Column("highest", "real", "Its highest tested value."),
        *percentile_columns("life_ratio", "real", "Life at the highest value divided by life at the lowest"),
        Column("longest_life_at", "real", "The tested value at which life is longest."),
        *percentile_columns(
            "activation_energy_ev",
            "real",
            "The Arrhenius slope of life, from `longest_life_at` to the highest temperature",
            "eV",
        ),
        Column("held_at", "text", "The values at which the other conditions are held."),
        Column(
            "confounded_with",
            "text",
            "Other factors that changed together with it, so that their effects cannot be separated.",
        ),
        TEST_KIND,
    ),
)

LIFE_BY_CONDITION = Table(
    "life_by_condition",
    "The curves behind `effects`: one row per condition and value across its tested range.",
    (
        *RUN_COLUMNS,
        LIFE_UNIT,
        CONDITION,
        Column("value", "real", "The condition's value.", required=True),
        *percentile_columns("median_life", "real", "The median life of cells at that value"),
        TEST_KIND,
    ),
)

LIFE_IN_USE = Table(
    "life_in_use",
    "The life of one new cell under each part of `life.use`: one row per part and chemistry.",
    (
        *RUN_COLUMNS,
        Column("part", "integer", "The part's position in `life.use`, from 1.", required=True),
        *(
            Column(name, "text" if name in ("name", *LABEL_NAMES) else "real", "As given in `life.use`.")
            for name in Use.model_fields
        ),
        *percentile_columns("life", "real", "The life of one new cell, if it were used only in this way"),
        replace(LIFE_UNIT, required=False),
        THRESHOLD,
        *CAVEAT_COLUMNS,
        TEST_KIND,
        LAB_FACTORS,
    ),
)

PROJECTION = Table(
    "projection",
    "One new cell under all parts of `life.use` together: one row per chemistry and year, for up to 30 years.",
    (
        *RUN_COLUMNS,
        Column("chemistry", "text", "From `cells.csv`."),
        Column("year", "integer", "Years in use.", required=True),
        *percentile_columns("soh", "real", "SOH by then"),
        Column("eol_soh", "real", "The SOH at which life ends. Below it, the curves are extrapolated."),
        Column("ended_probability", "real", "Probability that life has ended by then."),
        *percentile_columns("life_years", "real", "Years until life ends, the same in each row"),
        *CAVEAT_COLUMNS,
    ),
)

NEXT_TESTS = Table(
    "next_tests",
    "The tests that would most reduce the uncertainty of the life in `life.use`: one row per test, the most useful "
    "first.",
    (
        *RUN_COLUMNS,
        Column("test", "integer", "The test's position in the plan, from 1.", required=True),
        Column("chemistry", "text", "The chemistry to test."),
        *(Column(name, "real", "The value to test at, as in `cells.csv`.") for name in CONDITION_NAMES),
        Column("cells", "integer", "How many cells to start."),
        Column("duration", "real", "How long they run at most."),
        replace(LIFE_UNIT, required=False),
        Column("expected_life", "real", "The median life expected in this test."),
        Column("band_now", "real", "The uncertainty of the median life in use today: P90 divided by P10."),
        Column("band_after", "real", "The same, as expected after this test and those above it."),
        Column("narrowing", "real", "The share by which they narrow that band, on a log scale."),
        Column("note", "text", "What limits the plan, or why there is none."),
        LAB_FACTORS,
    ),
)

# This table is computed on request, and not stored. A night stores its scores in `accuracy`.
BACKTEST = Table(
    "backtest",
    "Forecasts of the fleet's known past: one row per age from which its cells are forecast.",
    (
        LIFE_UNIT,
        Column("age", "real", "No later reading of any cell was used."),
        Column("horizon", "real", "How far past that age SOH is scored."),
        Column("cells", "integer", "Cells whose SOH is scored."),
        Column("soh_error_points", "real", "Mean absolute error of P50."),
        Column("soh_coverage", "real", "Share of outcomes between P10 and P90."),
        Column(
            "ended_cells", "integer", "Cells whose life is scored: those running at that age that have ended since."
        ),
        Column("life_error_pct", "real", "Mean absolute error of P50, in per cent of the life."),
        Column("life_coverage", "real", "Share of lives between P10 and P90."),
    ),
)

TABLES = (GROUP_LIFE, GROUP_COMPARISONS, QUALIFICATION, EFFECTS, LIFE_BY_CONDITION, LIFE_IN_USE, PROJECTION, NEXT_TESTS)
