"""Tells, without starting Spark, whether a step has anything to do.

How much work is worth Spark is not decided here, but in `jobs/workers.py`.
"""

import pkgutil

from fadecast.jobs.catalog import STEPS, steps_audited_by
from fadecast.jobs.lake import Draft, Lake, Snapshot
from fadecast.jobs.lake.nights import is_backfill, published_days
from fadecast.jobs.runner.run import Run


def reason_to_skip(run: Run, name: str, lake: Snapshot | None = None) -> str | None:
    """Return why the step is not to run at all, or None if it is. By default it reads the lake's newest commit."""
    step = STEPS[name]
    if not step.backfills and step.skip_if is None:
        return None
    lake = lake or Lake.of(run.settings).snapshot()
    if step.backfills and is_backfill(lake, run.run_date) and run.run_date in published_days(lake):
        return f"{run.run_date} has been published, and a backfill replaces a published night only once it is voided"
    if step.skip_if is None:
        return None
    reason: str | None = pkgutil.resolve_name(step.skip_if)(run.settings, lake)
    return reason


def has_work(run: Run, name: str) -> bool:
    """Return whether the step has any data to process, however little.

    A Spark step that has none gets no application of its own. It runs in this process, only to record that.
    Where it cannot be known beforehand, the answer is True.
    """
    step = STEPS[name]
    lake = Lake.of(run.settings).snapshot()
    if reason_to_skip(run, name, lake):
        return False
    if audited_steps := steps_audited_by(name):
        drafts = (Draft.find(lake.root, run.run_id, audited.name) for audited in audited_steps)
        return any(draft.tables or draft.is_rejected for draft in drafts if draft)
    # On YARN the inbox that a step reads is a mirror on HDFS, which only a submitted step is pointed to.
    if step.has_work is None or run.settings.spark.on_yarn:
        return True
    return bool(pkgutil.resolve_name(step.has_work)(run.settings, run.inbox, lake))
