"""Runs the steps that `jobs/catalog.py` declares.

Every step is run by `night.run_steps`, which calls `run_step.run_step` in the run's transaction. Where a step is to be
a Spark application of its own, `submission` plans it, `supervisor` runs spark-submit, and the application's `driver`
calls the same `run_steps`.
"""
