"""`fadecast init`: write a new home's settings, and copies of the DAG files."""

import argparse
from pathlib import Path

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import SETTINGS_FILE, Settings
from fadecast.schemas.settings.template import settings_template


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("--dags", type=Path, metavar="DIR", help="also write editable copies of the DAG files here")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Write `fadecast.toml` and any DAG files asked for, and print their paths. Existing files are kept."""
    path = settings.home / SETTINGS_FILE
    if path.exists():
        report_progress(f"{path} exists already, and is left as it is.")
    else:
        (settings.home / "inbox").mkdir(parents=True, exist_ok=True)
        path.write_text(settings_template(), encoding="utf-8")
        print(path)
    if args.dags:
        from fadecast.infra.airflow.dag_files import copy_dags

        written = copy_dags(args.dags, settings.home)
        for copy in written:
            print(copy)
        if not written:
            report_progress(f"The DAG files in {args.dags} exist already, and are left as they are.")
