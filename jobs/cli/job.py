"""`fadecast job NAME`: run one step of the pipeline."""

import argparse

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.cli.arguments import add_run_arguments, run_from_arguments
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("name", choices=STEPS, help="the step")
    add_run_arguments(parser)
    parser.add_argument("--begins-night", action="store_true", help="mark the report as outdated until it is rewritten")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Run the named step, and print a line with its result to stderr."""
    from fadecast.jobs.runner.night import run_steps
    from fadecast.jobs.runner.result_lines import log_audit_failure, result_line

    this_run = run_from_arguments(args, settings)
    if args.begins_night:
        from fadecast.jobs.runner import reporting

        reporting.mark_report_outdated(this_run)
    with log_audit_failure(report_progress):
        run_steps(this_run, [args.name])
    report_progress(result_line(settings, this_run.run_id, args.name))
