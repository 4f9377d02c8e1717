"""Which kind of work a run did, for the column `runs.kind`."""

from enum import StrEnum

from fadecast.jobs.lake.run_rows import RunRow


class RunKind(StrEnum):
    """The values of `runs.kind`."""

    NIGHT = "night"
    BACKFILL = "backfill"
    LOAD = "load"
    MAINTENANCE = "maintenance"
    MANUAL = "manual"


MANUAL_COMMANDS = ("confirm", "forget", "promote", "unpin", "repair", "void")
# The commands and the DAGs begin a run's id with their own name.
KIND_BY_ID_PREFIX = {
    "night": RunKind.NIGHT,
    "nightly": RunKind.NIGHT,
    "backfill": RunKind.BACKFILL,
    "load": RunKind.LOAD,
    "ingest": RunKind.LOAD,
    "maintenance": RunKind.MAINTENANCE,
    **dict.fromkeys(MANUAL_COMMANDS, RunKind.MANUAL),
}
LOAD_STEPS = ("stage", "ingest", "validate")


def kind_of(run: RunRow) -> RunKind:
    """Return the run's kind, judged by what it has written, then by the prefix of its id, then by its last step."""
    if run["backfill"]:
        return RunKind.BACKFILL
    if run["forecast_at"]:
        return RunKind.NIGHT
    if run["step"] == "maintain":
        return RunKind.MAINTENANCE
    prefix = run["run_id"].partition("-")[0]
    if prefix in KIND_BY_ID_PREFIX:
        return KIND_BY_ID_PREFIX[prefix]
    return RunKind.LOAD if run["step"] in LOAD_STEPS else RunKind.NIGHT
