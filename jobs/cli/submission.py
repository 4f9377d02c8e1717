"""`fadecast submission STEP`: plan a Spark step, and print how the DAG should submit it."""

import argparse
import re
from pathlib import Path

from fadecast.jobs.catalog import SPARK_STEPS, STEPS
from fadecast.jobs.cli.arguments import add_run_arguments, run_from_arguments
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("name", help=f"the step ({', '.join(SPARK_STEPS)}), or a name for your own job")
    add_run_arguments(parser)
    parser.add_argument("--application", type=Path, metavar="FILE", help="your own PySpark script, to run instead")
    parser.add_argument("--argument", action="append", default=[], help="an argument for that script; repeat it")
    # Sites keep their own copies of the DAG files, and those of 0.2 use the second name.
    parser.add_argument("--unless-idle", "--unless-small", action="store_true", help="print null if it has no work")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Print as JSON what Airflow needs to start the step, or the user's own script, with `spark-submit`.

    With `--unless-idle`, print `null` instead if the step has no work.
    """
    from fadecast.jobs.runner.idle import has_work
    from fadecast.jobs.runner.submission import prepare_step, prepare_user_job

    _check_name(args.name, args.application)
    this_run = run_from_arguments(args, settings)
    if args.application:
        _, submission = prepare_user_job(this_run, args.name, args.application, args.argument)
    elif args.unless_idle and not has_work(this_run, args.name):
        print("null")  # The operator then runs `fadecast job`.
        return
    else:
        _, submission = prepare_step(this_run, args.name)
    print(submission.model_dump_json(indent=2))


def _check_name(name: str, application: Path | None) -> None:
    """Raise `UsageError` if the job cannot have this name.

    Without `application`, it must be the name of a Spark step. With one, which is a user's own PySpark script, it must
    be a simple name that no step has.
    """
    if application is None and name not in SPARK_STEPS:
        raise UsageError(f"`{name}` is not a Spark step. Name one of {', '.join(SPARK_STEPS)}, or give an application.")
    if application and (name in STEPS or not re.fullmatch(r"\w[\w.-]*", name)):
        raise UsageError(f"`{name}` cannot name your own job. Use letters, digits and '_', and no name of a step.")
