"""`fadecast worker`: train both models as one of several workers that MPI or TF_CONFIG has started."""

import argparse
import os
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from fadecast.infra.launch.standalone import detect_launcher, run_standalone_worker
from fadecast.infra.storage import Location
from fadecast.jobs.cli.arguments import add_date
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.workers import WorkerGroup

if TYPE_CHECKING:
    from fadecast.lstm.training.job import TrainingJob


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_date(parser)
    parser.epilog = (
        "Load the inbox, start one worker per core with mpiexec or TF_CONFIG, then run the night of the same date. "
        "The workers train the fade model and then the state model, and the night resumes from their last checkpoints."
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Join the other workers, and train the models with them."""
    config = detect_launcher(os.environ)
    jobs = _training_jobs(args.date, settings)
    run_standalone_worker(config, partial(_train, jobs, args.date), settings, report_progress)


def _training_jobs(day: date, settings: Settings) -> dict[str, "TrainingJob"]:
    """Return the training jobs that the night of `day` would run, by the model's name.

    Raises:
        UsageError: If neither model has enough data.
    """
    from fadecast.jobs.fade import train as fade
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.state import train as state
    from fadecast.lstm.training.model_selection import MIN_CASES_TO_COMPARE

    lake = Lake.of(settings).require().snapshot()
    run_folder = Location(settings.storage_uri("runs")) / f"workers-{day}"
    candidates = {
        "fade": fade.job_without_spark(day, lake, settings, run_folder / "tensorboard"),
        "state": state.job_without_spark(day, lake, settings, run_folder / "tensorboard-state"),
    }
    jobs = {model: job for model, job in candidates.items() if job is not None}
    if not jobs:
        raise UsageError(
            f"There is nothing to train: the fade model needs {MIN_CASES_TO_COMPARE} cells with a history, and the "
            "state model needs raw logs and its [state] settings to allow training. Load more logs, or check --home."
        )
    return jobs


def _train(jobs: dict[str, "TrainingJob"], day: date, group: WorkerGroup) -> None:
    """Run the jobs one after another as a worker of `group`. Worker 0 prints the results and what to run next."""
    for model, job in jobs.items():
        if group.rank == 0:
            group.heartbeat(f"Training the {model} model for {job.settings.steps:,} steps.")
        result = job(group)
        if group.rank == 0:
            print(f"Trained the {model} model to step {result.steps} on {group.size} worker(s).", flush=True)
    if group.rank == 0:
        print(f"To test what was trained and forecast with it, run the night: fadecast run INBOX --date {day}")
