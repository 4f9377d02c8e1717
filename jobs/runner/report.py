"""Writes the run's report. It only reads the lake, so it takes no claim, and works after a failed night too."""

from fadecast.jobs.lake import Lake
from fadecast.jobs.report import write_report
from fadecast.jobs.runner.step import Run


def write(run: Run) -> None:
    run.say(f"report: {write_report(Lake.of(run.settings).snapshot(), run.settings, run.run_id)}")
