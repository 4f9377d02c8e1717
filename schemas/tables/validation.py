"""The tables of audit results, and of the confirmations that release held-back cells."""

from fadecast.schemas.contract import Column, Table

VALIDATION_RESULTS = Table(
    "validation_results",
    "One row per run and expectation that `validate` or `check` evaluated.",
    (
        Column("run_id", "text", "The run that was audited.", required=True),
        Column("run_date", "date", "That run's date.", required=True),
        Column("step", "text", "`validate` or `check`.", required=True),
        Column(
            "audited_step",
            "text",
            "The step whose output was audited: `ingest`, `forecast` or `forecast_state`.",
            required=True,
        ),
        Column("suite", "text", "`built-in`, or the name of the site's file of expectations.", required=True),
        Column("name", "text", "A short, stable name for the expectation.", required=True),
        Column("expectation", "text", "What should hold.", required=True),
        Column(
            "outcome",
            "text",
            "`passed`, `warned`, `held_back` (some cells were), `failed`, or `accepted` by `gate.enforce = false`.",
            required=True,
        ),
        Column("observed", "real", "The value that was tested, or else how many rows broke the expectation."),
        Column("detail", "text", "What was found."),
        Column("action", "text", "What to do, unless it passed."),
        Column("checked_at", "timestamp", "When it was evaluated.", "UTC", required=True),
        Column(
            "superseded",
            "boolean",
            "Whether the run has been audited again since this result stopped it or held cells back.",
        ),
    ),
    key=("run_id", "audited_step", "suite", "name", "checked_at"),
)

CONFIRMATIONS = Table(
    "confirmations",
    "One row per cell and reason for holding it back that a user has cleared, by confirming a change or accepting "
    "rows.",
    (
        Column("cell_id", "text", "The cell.", required=True),
        Column("reason", "text", "Why it was held back, or the rule that its accepted rows break.", required=True),
        Column("run_id", "text", "The run that recorded the confirmation.", required=True),
        Column("confirmed_at", "timestamp", "When it was confirmed.", "UTC", required=True),
    ),
    key=("cell_id", "reason"),
)

TABLES = (VALIDATION_RESULTS, CONFIRMATIONS)


def describe_unmet_expectation(expectation: str, detail: str | None, file: str | None = None) -> str:
    """Return the message for an expectation that did not pass. `file` is the site's file that defines it, if any."""
    source = f" ({file})" if file else ""
    return f'Not met: "{expectation.removesuffix(".")}"{source}. {detail or ""}'.rstrip()
