"""What `validate` and `check` have judged, and what people have confirmed."""

from fadecast.schemas.contract import Column, Table

VALIDATION_RESULTS = Table(
    "validation_results",
    "One row per run and expectation that `validate` or `check` judged.",
    (
        Column("run_id", "text", "The run that was judged.", required=True),
        Column("run_date", "date", "That run's date.", required=True),
        Column("step", "text", "`validate` or `check`.", required=True),
        Column("audited_step", "text", "Whose work was judged: `ingest`, `forecast`, `forecast_state`.", required=True),
        Column("suite", "text", "`built-in`, or the name of the site's file of expectations.", required=True),
        Column("name", "text", "A short, stable name for the expectation.", required=True),
        Column("expectation", "text", "What should hold.", required=True),
        Column(
            "outcome",
            "text",
            "`passed`, `warned`, `held_back` (some cells were), `failed`, or `accepted` by `gate.enforce = false`.",
            required=True,
        ),
        Column("observed", "real", "The figure that was judged, or else how many rows broke the expectation."),
        Column("detail", "text", "What was seen."),
        Column("action", "text", "What to do, unless it passed."),
        Column("checked_at", "timestamp", "When it was judged.", "UTC", required=True),
        Column("superseded", "boolean", "Whether the run has been judged again since this stopped it or held cells."),
    ),
    key=("run_id", "audited_step", "suite", "name", "checked_at"),
)

CONFIRMATIONS = Table(
    "confirmations",
    "One row per cell and doubt that someone has settled: a slip that was confirmed, or rows that were accepted.",
    (
        Column("cell_id", "text", "The cell.", required=True),
        Column("reason", "text", "Why it was held back, or the rule that its accepted rows break.", required=True),
        Column("run_id", "text", "The run that recorded the confirmation.", required=True),
        Column("confirmed_at", "timestamp", "When it was confirmed.", "UTC", required=True),
    ),
    key=("cell_id", "reason"),
)

TABLES = (VALIDATION_RESULTS, CONFIRMATIONS)


def not_met(expectation: str, detail: str | None, file: str | None = None) -> str:
    """A row of `validation_results` that did not pass, in words. `file` is where a site has written the rule."""
    source = f" ({file})" if file else ""
    return f'Not met: "{expectation.removesuffix(".")}"{source}. {detail or ""}'.rstrip()
