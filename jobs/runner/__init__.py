"""Runs the steps that `jobs/catalog.py` declares.

Every step is run by `night.run_steps`, which calls `run_step.run_step` in the run's transaction. Where a step is to be
a Spark application of its own, `submission` plans it, `supervisor` runs spark-submit, and the application's `driver`
calls the same `run_steps`.

Terms, as in `docs/glossary.md`:
    home: The folder with `fadecast.toml`, and by default the inbox, the lake and the models.
    run: One row of `runs`. A night is a run of every step from `ingest` to `report`, for one date.
    side branch: Steps that a night can do without. At present those are the state model's.
    audit: A step that tests another step's uncommitted changes, its draft, and commits them if they pass.
"""
