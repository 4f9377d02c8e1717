"""Rebuilds the rows of the lake's damaged files.

`plan_repair` only reads the lake, and finds out what can be restored and what would be lost. `apply_repair` then makes
all changes in one commit, so that a repair that is interrupted has changed nothing.

A *source* is the part of one version of a file that belongs to one cell, and its *readings* are the samples or
per-cycle rows that the lake stores under its `source_id`. `copies` knows where lost rows may survive. Each
`restore_` module adds some tables' rows to the plan.
"""

from fadecast.jobs.maintain.repair.apply import apply_repair
from fadecast.jobs.maintain.repair.make_plan import plan_repair

__all__ = ["apply_repair", "plan_repair"]
