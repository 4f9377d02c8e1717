"""Tells which kind of work a run did, for `runs.kind`."""

from fadecast.schemas.contract import Row

NIGHT, BACKFILL, LOAD, MAINTENANCE, MANUAL = "night", "backfill", "load", "maintenance", "manual"

# The commands and the DAGs begin a run's id with their own name.
KIND_BY_PREFIX = {
    "night": NIGHT,
    "nightly": NIGHT,
    "backfill": BACKFILL,
    "load": LOAD,
    "ingest": LOAD,
    "maintenance": MAINTENANCE,
} | dict.fromkeys(("confirm", "forget", "promote", "unpin", "repair", "void"), MANUAL)
KIND_BY_STEP = {"stage": LOAD, "ingest": LOAD, "validate": LOAD, "maintain": MAINTENANCE}


def kind_of(run: Row) -> str:
    """Returns the run's kind. A run whose id a user chose is known by its last step."""
    if run["backfill"]:
        return BACKFILL
    if run["forecast_at"]:
        return NIGHT
    if run["step"] == "maintain":
        return MAINTENANCE
    prefix = run["run_id"].partition("-")[0]
    return KIND_BY_PREFIX.get(prefix) or KIND_BY_STEP.get(run["step"], NIGHT)
