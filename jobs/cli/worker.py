"""`fadecast worker`"""

import argparse
import os

from fadecast.infra.launch.standalone import detect_launcher, work_and_exit
from fadecast.infra.storage import Location
from fadecast.jobs.cli.arguments import add_date
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings
from fadecast.schemas.workers import WorkerGroup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_date(parser)
    parser.epilog = (
        "Load the inbox, start one worker per core with mpiexec or TF_CONFIG, then run the night of the same date. "
        "It takes up the finished training instead of training on Spark."
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.fade.train import job_without_spark
    from fadecast.jobs.lake import Lake

    config = detect_launcher(os.environ)
    events = Location(settings.stored("runs")) / f"workers-{args.date}" / "tensorboard"
    job = job_without_spark(args.date, Lake.of(settings).require().snapshot(), settings, events)

    def work(group: WorkerGroup) -> None:
        trained = job(group)
        if group.rank == 0:
            print(
                f"Trained to step {trained.steps} on {group.size} worker(s). To test the model and forecast with it, "
                f"run the night: fadecast run INBOX --date {args.date}"
            )

    work_and_exit(config, work, settings, report_progress)
