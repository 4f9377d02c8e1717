"""The tables and columns that turn forecasts into decisions."""

from fadecast.schemas.contract import Column, Kind, Table

PERCENTILES = (10, 50, 90)


def _quantiles(name: str, kind: Kind, meaning: str) -> tuple[Column, ...]:
    return tuple(Column(f"{name}_p{p}", kind, f"{meaning}, {p}th percentile.") for p in PERCENTILES)


# Columns of `cell_status`.
CELL_COLUMNS: tuple[Column, ...] = (
    Column("life_unit", "text", "The unit of `target_life` and `knee_onset`: `cycles`, or `days` in storage."),
    Column("target_life", "real", "The life that the cell should reach, from `cells.csv` or the [life] settings."),
    Column("target_probability", "real", "Probability that its life is at least `target_life`."),
    Column("advice", "text", "`stop` or `continue` its test. Null if it is retired, or has no life to judge."),
    Column("advice_reason", "text", "Why."),
    Column("has_knee", "boolean", "Whether its fade has sped up for good. Null with too few readings to tell."),
    Column("knee_onset", "real", "The age at which the knee began."),
    Column("is_outlier", "boolean", "Whether its life is far from its replicates'. Null with too few replicates."),
    Column("life_vs_replicates", "real", "Its life, measured or forecast, over the median of its replicates."),
)

OF_A_GROUPING = (
    Column("run_id", "text", "The run that made the row.", required=True),
    Column("run_date", "date", "That run's date.", required=True),
    Column("group_by", "text", "`fleet`, `lot`, `protocol`, `chemistry` or `temperature`.", required=True),
)
LIFE_UNIT = Column("life_unit", "text", "`cycles`, or `days` for cells in storage. They never mix.", required=True)

GROUP_LIFE = Table(
    "group_life",
    "How long each group of cells lasts, from its finished cells and its forecasts together: one row per group.",
    (
        *OF_A_GROUPING,
        Column("group_name", "text", "The label from `cells.csv`, a temperature in °C, or `all`.", required=True),
        LIFE_UNIT,
        Column("cells", "integer", "Cells in the group.", required=True),
        Column("finished_cells", "integer", "Those whose life has ended.", required=True),
        Column("forecast_cells", "integer", "Those whose life is forecast.", required=True),
        *_quantiles("b10_life", "real", "The age by which a tenth of these cells have ended"),
        *_quantiles("median_life", "real", "The age by which half of these cells have ended"),
        *_quantiles("last_eol_date", "date", "The day on which the last running cell with a known pace ends"),
        Column("weibull_shape", "real", "Shape of a censored Weibull fit, which uses no forecast. Needs 5 ended."),
        Column("weibull_scale", "real", "That fit's scale: the age by which 63 % have ended."),
        Column("weibull_median_life", "real", "That fit's median life."),
        *_quantiles("weibull_b10_life", "real", "That fit's B10 life for all cells of this kind"),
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
        *_quantiles("life_ratio", "real", "The median life of a's cells over that of b's"),
        Column(
            "probability_beyond_scatter",
            "real",
            "Probability that a outlasts b for all cells of their kinds: nearer 0.5, as these few may be lucky.",
        ),
    ),
    key=("group_by", "group_a", "group_b", "life_unit"),
)

TABLES: tuple[Table, ...] = (GROUP_LIFE, GROUP_COMPARISONS)
