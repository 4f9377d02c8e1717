"""`fadecast airflow`: start Airflow with fadecast's DAGs."""

import argparse
import contextlib
import signal
import time
from pathlib import Path

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("--port", type=int, default=8080, help="the web page's port (default: %(default)s)")
    parser.add_argument(
        "--dags", type=Path, metavar="DIR", help="your copies from `init --dags` (default: the built-in DAGs)"
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Start Airflow's processes, and watch over them until Ctrl-C or SIGTERM."""
    from fadecast.infra.airflow.dag_files import PACKAGED_DAGS, installed_program
    from fadecast.infra.airflow.server import AirflowServer

    if args.dags and not args.dags.is_dir():
        raise UsageError(f"{args.dags} is not a folder. `fadecast init --dags {args.dags}` writes the DAG files there.")
    dags = (args.dags or PACKAGED_DAGS).absolute()
    server = AirflowServer(installed_program("airflow"), settings.home, dags, args.port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report_progress("Starting Airflow.")
    with contextlib.suppress(KeyboardInterrupt), server.running() as components:
        print(f"Airflow is at {server.url}. Sign in as admin, with the password in {server.password_file}.", flush=True)
        report_progress("The DAGs start paused; switch on those you want. Ctrl-C stops Airflow.")
        while True:
            server.require_alive(components)
            time.sleep(1)
